"""The indexer's record of each asset."""

from __future__ import annotations

from arknode.devnet.operator.context import Routes, Service
from arknode.devnet.operator.errors import Status
from arknode.devnet.operator.fields import Call, Json
from arknode.protocol.assets import encode_metadata, issuance_of


class AssetIndex(Service):
    def routes(self) -> Routes:
        return {"GET /v1/indexer/asset/*": self._asset}

    def _asset(self, call: Call) -> Json:
        records, (name,) = self.context.records, call.path
        if name not in records.assets:
            raise Status.INTERNAL(f"asset {name} not found")
        is_issued = name[:64] in records.txs  # One that came with a grant never was.
        issued = issuance_of(records.psbt(name[:64]).tx, name) if is_issued else None
        unspent = (vtxo for vtxo in records.vtxos.values() if not vtxo.spent)
        return {
            "assetId": name,
            "supply": str(sum(vtxo.assets.get(name, 0) for vtxo in unspent)),
            "metadata": encode_metadata(issued.metadata).hex()
            if issued and issued.metadata
            else "",
            "controlAsset": records.assets[name],
        }
