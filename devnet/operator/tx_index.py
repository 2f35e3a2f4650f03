"""The indexer's ancestries and virtual transactions, and who may see them."""

from __future__ import annotations

import base64
from collections import deque
from collections.abc import Iterable, Iterator

from arknode.devnet.operator.context import Context, Routes, Service
from arknode.devnet.operator.errors import Refusal, Status, refusing
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.paging import paged, parse_outpoint
from arknode.devnet.operator.proofs import Proof
from arknode.devnet.operator.records import Vtxo
from arknode.protocol.intent import IntentKind
from arknode.protocol.outpoint import Outpoint, parse_txid

TOKEN_SECONDS = 300


class TxIndex(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tokens: dict[str, tuple[float, frozenset[str]]] = {}  # Expiry, and txids allowed.
        self._last_chain: tuple[Outpoint | None, list[Json]] = (None, [])

    def routes(self) -> Routes:
        return {
            "GET /v1/indexer/vtxo/*/*/chain": self._chain,
            "GET /v1/indexer/virtualTx/*": self._virtual_txs,
        }

    def reset(self) -> None:
        self._tokens.clear()

    def _chain(self, call: Call) -> Json:
        body = {"page": None, "authToken": "", "nextPageToken": ""}
        if "intent" in call.fields:
            outpoint, *others = self._proven(call)
            if others:
                raise Status.INTERNAL("only one outpoint expected in intent proof")
            chain = self._ancestry(outpoint)
            return body | {"chain": chain, "authToken": self._issue(e["txid"] for e in chain)}
        outpoint = parse_outpoint(":".join(call.path))
        if not self._is_allowed(call, [outpoint.txid]) and call.fields.text("token"):
            raise Status.INTERNAL(f"auth token is not for outpoint {outpoint}")
        entries, page = paged(self._ancestry(outpoint), call, self.context.faults.page_cap)
        return body | {"chain": entries, "page": page}

    def _virtual_txs(self, call: Call) -> Json:
        if "intent" in call.fields:
            txids, signed = [outpoint.txid for outpoint in self._proven(call)], True
        else:
            with refusing(Status.INVALID_ARGUMENT):
                txids = [parse_txid(text) for text in call.path[0].split(",")]
            signed = self._is_allowed(call, txids)
        known = sorted({txid for txid in txids if txid in self.context.records.txs})
        chosen, page = paged(known, call, self.context.faults.page_cap)
        txs = (self.context.serving.tx(txid, signed=signed) for txid in chosen)
        return {"txs": [tx for tx in txs if tx], "page": page, "authToken": ""}

    def _proven(self, call: Call) -> list[Outpoint]:
        proof = Proof.read(self.context, call.fields, IntentKind.GET_DATA)
        if self.context.settings.indexer != "public":
            try:
                proof.verify(self.context)
            except Refusal as refusal:
                raise Status.INTERNAL(str(refusal)) from refusal
        return proof.outpoints

    def _issue(self, txids: Iterable[str]) -> str:
        if self.context.settings.indexer == "public":
            return ""
        now = self.context.now()
        while self._tokens and self._tokens[oldest := next(iter(self._tokens))][0] < now:
            del self._tokens[oldest]
        token = base64.b64encode(self.context.rng.randbytes(104)).decode()
        self._tokens[token] = now + TOKEN_SECONDS, frozenset(txids)
        return token

    def _is_allowed(self, call: Call, txids: Iterable[str]) -> bool:
        """Whether the caller may see signatures. A private indexer refuses one who may not."""
        exposure, token = self.context.settings.indexer, call.fields.text("token")
        if exposure == "public":
            return True
        if not token:
            if exposure == "private":
                raise Status.INTERNAL("missing auth")
            return False
        expiry, allowed = self._tokens.get(token, (0, frozenset()))
        if expiry < self.context.now():
            raise Status.INTERNAL("auth token expired")
        foreign = next((txid for txid in txids if txid not in allowed), None)
        if foreign and exposure == "private":
            raise Status.INTERNAL(f"auth token is not for txid {foreign}")
        return foreign is None

    def _ancestry(self, outpoint: Outpoint) -> list[Json]:
        if outpoint not in self.context.records.vtxos:
            raise Status.INTERNAL(f"vtxo not found for outpoint: [{outpoint}]")
        if self._last_chain[0] != outpoint:
            self._last_chain = outpoint, list(self._walk(outpoint))
        return self._last_chain[1]

    def _walk(self, outpoint: Outpoint) -> Iterator[Json]:
        """Newest first. As in arkd, a transaction repeats for each VTXO that leads through it."""
        records, queue, seen = self.context.records, deque([outpoint]), {outpoint}
        while queue:
            vtxo = records.vtxos[queue.popleft()]
            txid = vtxo.outpoint.txid
            if (payment := records.offchain_txs.get(txid)) is None:
                while (node := records.nodes.get(txid)) is not None:
                    yield _entry(vtxo, txid, "TREE", [node.spends.txid])
                    txid = node.spends.txid
                yield _entry(vtxo, txid, "COMMITMENT", [])
                continue
            yield _entry(vtxo, txid, "ARK", payment.checkpoints.values())
            for spent, checkpoint in payment.checkpoints.items():
                yield _entry(vtxo, checkpoint, "CHECKPOINT", [spent])
                if spent not in seen:
                    seen.add(spent)
                    queue.append(spent)


def _entry(vtxo: Vtxo, txid: str, kind: str, spends: Iterable[str]) -> Json:
    return {
        "txid": txid,
        "expiresAt": str(vtxo.expires_at),
        "type": "INDEXER_CHAINED_TX_TYPE_" + kind,
        "spends": list(spends),
    }
