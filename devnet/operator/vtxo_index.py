"""The indexer's list of VTXOs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from arknode.devnet.operator.context import Context, Routes, Service
from arknode.devnet.operator.errors import Status
from arknode.devnet.operator.fields import Call, Fields, Json
from arknode.devnet.operator.paging import paged, parse_outpoint, parse_script
from arknode.devnet.operator.records import Vtxo
from arknode.protocol.outpoint import Outpoint

_UNSPENT_FILTERS = ("spendableOnly", "recoverableOnly", "renewableOnly")
_FILTERS = (*_UNSPENT_FILTERS, "spentOnly", "pendingOnly")


class VtxoIndex(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        context.records.on_vtxo_change = self._changing
        # While the index lags: what is shown for an outpoint, and since when it is out of date.
        self._stale: dict[Outpoint, tuple[Vtxo | None, float]] = {}
        # The last answer, so that reading its pages costs no more than reading it whole.
        self._last: tuple[object, Sequence[Vtxo]] = (None, ())

    def routes(self) -> Routes:
        return {"GET /v1/indexer/vtxos": self._vtxos}

    def _changing(self, outpoint: Outpoint, old: Vtxo | None) -> None:
        self._last = (None, ())
        if self.context.faults.indexer_lag:
            self._catch_up()
            self._stale.setdefault(outpoint, (old, self.context.now()))

    def _catch_up(self) -> None:
        horizon = self.context.now() - self.context.faults.indexer_lag
        while self._stale and self._stale[oldest := next(iter(self._stale))][1] <= horizon:
            del self._stale[oldest]
            self._last = (None, ())

    def _shown(self, outpoints: Iterable[Outpoint]) -> list[Vtxo]:
        known, stale = self.context.records.vtxos, self._stale
        found = (stale[each][0] if each in stale else known.get(each) for each in outpoints)
        return [vtxo for vtxo in found if vtxo is not None]

    def _vtxos(self, call: Call) -> Json:
        scripts = tuple(dict.fromkeys(map(parse_script, call.fields.texts("scripts"))))
        outpoints = dict.fromkeys(map(parse_outpoint, call.fields.texts("outpoints")))
        if not scripts and not outpoints:
            raise Status.INVALID_ARGUMENT("missing outpoints or scripts filter")
        if scripts and outpoints:
            raise Status.INVALID_ARGUMENT("outpoints and scripts filters are mutually exclusive")
        self._catch_up()
        found = self._of_scripts(scripts, call.fields) if scripts else self._shown(outpoints)
        if scripts and self.context.faults.shuffled_pages:
            draw = self.context.rng.random
            found = sorted(found, key=lambda vtxo: (vtxo.created_at, draw()))
        vtxos, page = paged(found, call, self.context.faults.page_cap)
        return {"vtxos": [self.context.serving.vtxo(vtxo) for vtxo in vtxos], "page": page}

    def _of_scripts(self, scripts: Sequence[bytes], fields: Fields) -> Sequence[Vtxo]:
        only, *others = [name for name in _FILTERS if fields.flag(name)] or [""]
        if others:
            raise Status.INVALID_ARGUMENT(
                "spendable, spent, recoverable, pending and renewable filters "
                "are mutually exclusive"
            )
        after, before = fields.integer("after"), fields.integer("before")
        if after < 0 or before < 0 or 0 < before <= after:
            raise Status.INVALID_ARGUMENT("before must be greater than after, and neither negative")
        query = (scripts, only, after, before, only == "recoverableOnly" and self.context.now())
        if self._last[0] != query:
            wanted = self._filter(only)
            found = [
                vtxo
                for vtxo in self._shown(self._candidates(scripts, only, after))
                if wanted(vtxo) and after <= vtxo.updated_ms <= (before or vtxo.updated_ms)
            ]
            self._last = query, found
        return self._last[1]

    def _candidates(self, scripts: Sequence[bytes], only: str, after: int) -> list[Outpoint]:
        """All that may match, from the narrowest index."""
        records, exact = self.context.records, not self._stale
        if exact and only == "pendingOnly":
            payments = (records.offchain_txs[txid] for txid in records.unfinished)
            inputs = (outpoint for payment in payments for outpoint in payment.checkpoints)
            wanted = set(scripts)
            return [outpoint for outpoint in inputs if records.vtxos[outpoint].script in wanted]
        if exact and only in _UNSPENT_FILTERS and not after:
            return [outpoint for script in scripts for outpoint in records.unspent_of(script)]
        return [outpoint for script in scripts for outpoint in records.outpoints_of(script, after)]

    def _filter(self, only: str) -> Callable[[Vtxo], bool]:
        now = self.context.now()
        filters: dict[str, Callable[[Vtxo], bool]] = {
            "": lambda vtxo: True,
            "spendableOnly": lambda vtxo: not (vtxo.spent or vtxo.swept or vtxo.unrolled),
            "spentOnly": lambda vtxo: vtxo.spent or vtxo.swept or vtxo.unrolled,
            "renewableOnly": lambda vtxo: not (vtxo.spent or vtxo.unrolled),
            "recoverableOnly": lambda v: v.is_recoverable(now) and not (v.spent or v.unrolled),
            "pendingOnly": self.context.records.is_pending,
        }
        return filters[only]
