"""The part of Esplora's API that wallets use, answered from bitcoind."""

import hashlib
import json

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse, Response

from tests.interop.stack.bitcoind import FEE_RATE, RpcError
from tests.interop.stack.routing import NotFound, found, route

PAGE = 25


def esplora_app(bitcoind, index):
    api = Esplora(bitcoind, index)
    routes = [
        route("GET", "/blocks", api.recent_blocks),
        route("GET", "/blocks/tip/height", lambda: str(bitcoind.call("getblockcount"))),
        route("GET", "/blocks/tip/hash", lambda: bitcoind.call("getbestblockhash")),
        route("GET", "/block-height/{height:int}", api.block_hash),
        route("GET", "/block/{hash}", api.block),
        route("GET", "/block/{hash}/raw", api.raw_block),
        route("GET", "/fee-estimates", lambda: dict.fromkeys(("1", "3", "6", "144"), FEE_RATE)),
        route("GET", "/tx/{txid}", api.tx),
        route("GET", "/tx/{txid}/hex", lambda txid: api.find(txid).decoded["hex"]),
        route("GET", "/tx/{txid}/status", lambda txid: status(api.find(txid))),
        route("GET", "/tx/{txid}/outspends", api.outspends),
        route("GET", "/tx/{txid}/outspend/{vout:int}", api.outspend),
        route("POST", "/tx", api.broadcast),
        route("POST", "/txs/package?maxburnamount", api.broadcast_package),
    ]
    for kind in ("address", "scripthash"):
        routes += [
            route("GET", f"/{kind}/{{name}}", lambda name: stats(api.first_page(name))),
            route("GET", f"/{kind}/{{name}}/utxo", api.utxos),
            route("GET", f"/{kind}/{{name}}/txs", api.first_page),
            route("GET", f"/{kind}/{{name}}/txs/chain/{{after}}", api.next_page),
        ]
    return Starlette(routes=routes, exception_handlers={RpcError: refusal})


def refusal(request, error):
    reason = json.dumps({"code": error.code, "message": error.message}, separators=(",", ":"))
    return PlainTextResponse(f"sendrawtransaction RPC error: {reason}", 400)


def stats(txs):
    mined = sum(tx["status"]["confirmed"] for tx in txs)
    return {"chain_stats": {"tx_count": mined}, "mempool_stats": {"tx_count": len(txs) - mined}}


def status(tx):
    if tx.height is None:
        return {"confirmed": False}
    return {
        "confirmed": True,
        "block_height": tx.height,
        "block_hash": tx.block_hash,
        "block_time": tx.time,
    }


def pays(output, name):
    """Whether `name` is the output's address or the hash of its script."""
    return name in (output.address, hashlib.sha256(bytes.fromhex(output.script)).hexdigest())


def describe_output(output):
    address = {"scriptpubkey_address": output.address} if output.address else {}
    return {"scriptpubkey": output.script, "value": output.sats, **address}


def describe_input(chain, vin):
    spent = chain.outputs.get((vin.get("txid"), vin.get("vout")))
    return {
        "txid": vin.get("txid", "00" * 32),
        "vout": vin.get("vout", 0xFFFFFFFF),
        "prevout": spent and describe_output(spent),
        "scriptsig": vin["scriptSig"]["hex"] if spent else vin["coinbase"],
        "witness": vin.get("txinwitness", []),
        "sequence": vin["sequence"],
        "is_coinbase": not spent,
    }


def describe(chain, tx):
    spent = sum(chain.outputs[outpoint].sats for outpoint in tx.spends)
    return {
        **{name: tx.decoded[name] for name in ("txid", "version", "locktime", "size", "weight")},
        "vin": [describe_input(chain, vin) for vin in tx.decoded["vin"]],
        "vout": [describe_output(output) for output in tx.outputs],
        "fee": spent - sum(output.sats for output in tx.outputs) if tx.spends else 0,
        "status": status(tx),
    }


class Esplora:
    def __init__(self, bitcoind, index):
        self._bitcoind = bitcoind
        self._snapshot = index.snapshot

    def block_hash(self, height):
        return self._look_up("getblockhash", height)

    def block(self, block_hash):
        header = self._look_up("getblockheader", block_hash)
        return {
            "id": block_hash,
            "height": header["height"],
            "timestamp": header["time"],
            "mediantime": header["mediantime"],
            "previousblockhash": header.get("previousblockhash"),
        }

    def raw_block(self, block_hash):
        return Response(bytes.fromhex(self._look_up("getblock", block_hash, 0)))

    def recent_blocks(self):
        blocks = [self.block(self._bitcoind.call("getbestblockhash"))]
        while len(blocks) < 10 and (parent := blocks[-1]["previousblockhash"]):
            blocks.append(self.block(parent))
        return blocks

    def find(self, txid):
        return found(self._snapshot().txs, txid, "Transaction")

    def tx(self, txid):
        return describe(self._snapshot(), self.find(txid))

    def outspends(self, txid):
        return [self.outspend(txid, vout) for vout in range(len(self.find(txid).outputs))]

    def outspend(self, txid, vout):
        """As on a real Esplora, an output that does not exist is unspent."""
        tx = self._snapshot().spenders.get((txid, vout))
        if tx is None:
            return {"spent": False}
        vin = tx.spends.index((txid, vout))
        return {"spent": True, "txid": tx.txid, "vin": vin, "status": status(tx)}

    def utxos(self, name):
        chain = self._snapshot()
        return [
            {"txid": txid, "vout": vout, "value": output.sats, "status": status(chain.txs[txid])}
            for (txid, vout), output in chain.outputs.items()
            if pays(output, name) and (txid, vout) not in chain.spenders
        ]

    def first_page(self, name):
        history = self._history(name)
        unconfirmed = sum(not tx["status"]["confirmed"] for tx in history)
        return history[: unconfirmed + PAGE]

    def next_page(self, name, after):
        history = self._history(name)
        start = found({tx["txid"]: place for place, tx in enumerate(history)}, after) + 1
        return history[start : start + PAGE]

    def broadcast(self, body):
        return self._bitcoind.call("sendrawtransaction", body.decode().strip())

    def broadcast_package(self, body, maxburnamount="0"):
        result = self._bitcoind.call("submitpackage", json.loads(body), None, maxburnamount)
        return Response(json.dumps(result, default=float), media_type="application/json")

    def _history(self, name):
        chain = self._snapshot()
        ours = {outpoint for outpoint, output in chain.outputs.items() if pays(output, name)}
        return [
            describe(chain, tx)
            for tx in reversed(chain.txs.values())
            if ours & {*tx.spends, *(output.outpoint for output in tx.outputs)}
        ]

    def _look_up(self, method, *keys):
        try:
            return self._bitcoind.call(method, *keys)
        except RpcError as error:
            raise NotFound("Block not found") from error
