"""VTXOs and virtual transactions as clients are shown them."""

from __future__ import annotations

from arknode.devnet.operator.faults import Faults, spoiled
from arknode.devnet.operator.fields import Json
from arknode.devnet.operator.keys import Keys
from arknode.devnet.operator.records import Records, Vtxo
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt


def outpoint_json(outpoint: Outpoint) -> Json:
    return {"txid": outpoint.txid, "vout": outpoint.vout}


class Serving:
    def __init__(self, records: Records, keys: Keys, faults: Faults) -> None:
        self._records, self._keys, self._faults = records, keys, faults

    def vtxo(self, vtxo: Vtxo) -> Json:
        return {
            "outpoint": outpoint_json(vtxo.outpoint),
            "createdAt": str(vtxo.created_at),
            "expiresAt": str(vtxo.expires_at),
            "amount": str(vtxo.amount + (1_000 if self._faults.serve_wrong_amount else 0)),
            "script": vtxo.script.hex(),
            "isPreconfirmed": vtxo.preconfirmed,
            "isSwept": vtxo.swept,
            "isUnrolled": vtxo.unrolled,
            "isSpent": vtxo.spent,
            "spentBy": vtxo.spent_by,
            "commitmentTxids": vtxo.commitment_txids,
            "settledBy": vtxo.settled_by,
            "arkTxid": vtxo.ark_txid,
            "assets": [{"assetId": name, "amount": str(n)} for name, n in vtxo.assets.items()],
            "depth": vtxo.depth,
        }

    def tx(self, txid: str, *, signed: bool = True) -> str | None:
        """The base64 PSBT, with or without the operator's signatures."""
        text = self._records.txs.get(txid)
        if text is None or (self._faults.serve_missing_ancestor and self._is_hidden(txid)):
            return None
        if signed and not self._faults.serve_bad_signature:
            return text
        psbt = Psbt.from_base64(text)
        return self._keys.tampered(psbt, spoiled if signed else lambda _: None).to_base64()

    def _is_hidden(self, txid: str) -> bool:
        if (node := self._records.nodes.get(txid)) is not None:
            return node.spends.txid == node.commitment_txid
        return txid not in self._records.offchain_txs
