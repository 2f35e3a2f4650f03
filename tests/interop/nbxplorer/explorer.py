"""NBXplorer's answers, with only the fields that arkd-wallet reads."""

import json
import uuid

from starlette.responses import Response

from tests.interop.nbxplorer.account import Account
from tests.interop.stack.bitcoind import RpcError
from tests.interop.stack.routing import found


def utxo_changes(chain, is_ours):
    """Coins as the chain has them, and what the mempool adds and spends."""
    confirmed = {"utxOs": [], "spentOutpoints": []}
    unconfirmed = {"utxOs": [], "spentOutpoints": []}
    for output in filter(is_ours, chain.outputs.values()):
        tx, spender = chain.txs[output.txid], chain.spenders.get(output.outpoint)
        if spender and spender.height is not None:
            continue
        outpoint = f"{output.txid}-{output.vout}"
        if spender:
            unconfirmed["spentOutpoints"].append(outpoint)
        (unconfirmed if tx.height is None else confirmed)["utxOs"].append(
            {
                "outpoint": outpoint,
                "transactionHash": output.txid,
                "index": output.vout,
                "scriptPubKey": output.script,
                "address": output.address,
                "value": output.sats,
                "confirmations": chain.confirmations(tx),
            }
        )
    return {"confirmed": confirmed, "unconfirmed": unconfirmed}


class Explorer:
    def __init__(self, bitcoind, index):
        self._bitcoind = bitcoind
        self._snapshot = index.snapshot
        self._accounts = {}
        self._groups = {}

    def status(self):
        btc_per_kvb = self._bitcoind.call("getmempoolinfo")["minrelaytxfee"]
        return {
            "bitcoinStatus": {
                "blocks": self._bitcoind.call("getblockcount"),
                "isSynched": True,
                "minRelayTxFee": float(btc_per_kvb * 10**5),
            }
        }

    def rpc(self, body):
        return Response(self._bitcoind.forward(body).content, media_type="application/json")

    def transaction(self, txid):
        chain = self._snapshot()
        tx = found(chain.txs, txid)
        return {
            "transactionId": txid,
            "transaction": tx.decoded["hex"],
            "confirmations": chain.confirmations(tx),
            "height": tx.height,
            "timestamp": tx.time,
        }

    def broadcast(self, body):
        try:
            self._bitcoind.call("sendrawtransaction", body.hex())
        except RpcError as error:
            return {"success": False, "rpcCode": error.code, "rpcMessage": error.message}
        return {"success": True}

    def track(self, scheme, _body):
        self._accounts.setdefault(scheme, Account(scheme))
        return {}

    def account_utxos(self, scheme):
        chain = self._snapshot()
        keys = found(self._accounts, scheme).keys(chain)
        return utxo_changes(chain, lambda output: output.script in keys)

    def key_path(self, scheme, script):
        keys = found(self._accounts, scheme).keys(self._snapshot())
        return {"keyPath": found(keys, script).path}

    def unused_address(self, scheme, feature, skip="0"):
        key = found(self._accounts, scheme).unused(self._snapshot(), feature, int(skip))
        return {"address": key.address}

    def create_group(self, _body):
        group = uuid.uuid4().hex
        self._groups[group] = set()
        return {"groupId": group}

    def delete_group(self, group, _body):
        self._groups.pop(group, None)
        return {}

    def watch(self, group, body):
        found(self._groups, group).update(json.loads(body))
        return {}

    def unwatch(self, group, body):
        addresses = {child["trackedSource"].removeprefix("ADDRESS:") for child in json.loads(body)}
        found(self._groups, group).difference_update(addresses)
        return {}

    def group_utxos(self, group):
        addresses = found(self._groups, group)
        return utxo_changes(self._snapshot(), lambda output: output.address in addresses)

    def watched_payments(self):
        """(txid, block hash) of each transaction that pays a watched address, oldest first."""
        watched = set().union(*self._groups.values())
        return [
            (tx.txid, tx.block_hash)
            for tx in self._snapshot().txs.values()
            if any(output.address in watched for output in tx.outputs)
        ]
