"""Every transaction of a small regtest chain and its mempool, for look-ups Core does not offer."""

import threading
import time
from dataclasses import dataclass

from tests.interop.stack.bitcoind import RpcError


@dataclass(frozen=True)
class Output:
    txid: str
    vout: int
    sats: int
    script: str
    address: str | None

    @property
    def outpoint(self):
        return self.txid, self.vout


@dataclass(frozen=True)
class Tx:
    decoded: dict  # As Core describes it.
    outputs: tuple[Output, ...]
    time: int  # Of its block, or when we first saw it in the mempool.
    height: int | None = None
    block_hash: str | None = None

    @classmethod
    def from_core(cls, decoded, *place):
        outputs = tuple(
            Output(
                decoded["txid"],
                output["n"],
                int(output["value"] * 10**8),
                output["scriptPubKey"]["hex"],
                output["scriptPubKey"].get("address"),
            )
            for output in decoded["vout"]
        )
        return cls(decoded, outputs, *place)

    @property
    def txid(self):
        return self.decoded["txid"]

    @property
    def spends(self):
        return [(vin["txid"], vin["vout"]) for vin in self.decoded["vin"] if "txid" in vin]


class Snapshot:
    """The chain and mempool at one moment. `txs` runs from oldest to newest."""

    def __init__(self, height, txs):
        self.height = height
        self.txs = {tx.txid: tx for tx in txs}
        self.outputs = {output.outpoint: output for tx in txs for output in tx.outputs}
        self.spenders = {outpoint: tx for tx in txs for outpoint in tx.spends}

    def confirmations(self, tx):
        return 0 if tx.height is None else self.height - tx.height + 1


class ChainIndex:
    def __init__(self, bitcoind):
        self._call = bitcoind.call
        self._lock = threading.Lock()
        self._blocks = {}  # Hash to (parent hash, transactions). Stale blocks do no harm.
        self._unconfirmed = {}

    def snapshot(self):
        """Catch up with Core first, so that a test never sees the index lag."""
        with self._lock:
            while True:
                tip = self._call("getbestblockhash")
                mempool = self._mempool()
                if mempool is not None and tip == self._call("getbestblockhash"):
                    blocks = self._chain(tip)
                    confirmed = [tx for txs in blocks for tx in txs]
                    return Snapshot(len(blocks) - 1, confirmed + mempool)

    def _chain(self, block_hash):
        blocks = []
        while block_hash:
            if block_hash not in self._blocks:
                block = self._call("getblock", block_hash, 2)
                place = block["time"], block["height"], block_hash
                txs = [Tx.from_core(decoded, *place) for decoded in block["tx"]]
                self._blocks[block_hash] = block.get("previousblockhash"), txs
            block_hash, txs = self._blocks[block_hash]
            blocks.append(txs)
        return blocks[::-1]

    def _mempool(self):
        """None if a transaction left the mempool while it was being read."""
        txids = self._call("getrawmempool")
        for txid in set(txids) - set(self._unconfirmed):
            try:
                decoded = self._call("getrawtransaction", txid, 1)
            except RpcError:
                return None
            self._unconfirmed[txid] = Tx.from_core(decoded, int(time.time()))
        return [self._unconfirmed[txid] for txid in txids]
