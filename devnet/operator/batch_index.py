"""The indexer's view of finished batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from arknode.devnet.operator.context import Routes, Service
from arknode.devnet.operator.errors import Status, refusing
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.paging import paged
from arknode.devnet.operator.records import Batch
from arknode.devnet.operator.serving import outpoint_json
from arknode.protocol.outpoint import parse_txid

T = TypeVar("T")


class BatchIndex(Service):
    def routes(self) -> Routes:
        def listing(
            name: str, items: Callable[[Batch], Sequence[T]], show: Callable[[T], object]
        ) -> Callable[[Call], Json]:
            def answer(call: Call) -> Json:
                batch = self._batch(call)
                found = items(batch) if batch else ()
                chosen, page = paged(found, call, self.context.faults.page_cap)
                return {name: [show(item) for item in chosen], "page": page}

            return answer

        commitment, batch = "GET /v1/indexer/commitmentTx/*", "GET /v1/indexer/batch/*/*"
        return {
            commitment: self._summary,
            f"{commitment}/connectors": listing("connectors", lambda b: b.connectors, self._node),
            f"{commitment}/forfeitTxs": listing("txids", lambda b: [*b.forfeits.values()], str),
            f"{batch}/tree": listing("vtxoTree", lambda b: b.tree, self._node),
            f"{batch}/tree/leaves": listing("leaves", lambda b: b.vtxos, outpoint_json),
            f"{batch}/sweepTxs": self._sweeps,
        }

    def _batch(self, call: Call) -> Batch | None:
        with refusing(Status.INVALID_ARGUMENT):
            return self.context.records.batch_of(parse_txid(call.path[0]))

    def _node(self, txid: str) -> Json:
        children = self.context.records.nodes[txid].children
        return {"txid": txid, "children": {str(vout): child for vout, child in children.items()}}

    def _sweeps(self, call: Call) -> Json:
        return {"sweptBy": batch.sweeps if (batch := self._batch(call)) else []}

    def _summary(self, call: Call) -> Json:
        if (batch := self._batch(call)) is None:
            raise Status.INTERNAL("batch not found")
        vtxos = self.context.records.vtxos
        inputs = [vtxos[outpoint].amount for intent in batch.intents for outpoint in intent.vtxos]
        amount = batch.commitment.outputs[0].amount if batch.commitment and batch.tree else 0
        outputs = {"totalOutputAmount": str(amount), "totalOutputVtxos": len(batch.vtxos)}
        state = {"expiresAt": str(batch.expires_at), "swept": bool(batch.sweeps)}
        return {
            "startedAt": str(batch.started_at),
            "endedAt": str(batch.ended_at),
            "batches": {"0": outputs | state},
            "totalInputAmount": str(sum(inputs)),
            "totalInputVtxos": len(inputs),
            **outputs,
        }
