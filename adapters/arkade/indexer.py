"""Indexer queries, whole or not at all, however they must be cut into URLs and pages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from arknode.actors.ports import Keep, Proof
from arknode.adapters.arkade import errors, parse
from arknode.adapters.arkade.session import Session, intent_json
from arknode.adapters.fields import MAX_ITEMS, Value
from arknode.adapters.transport import Query
from arknode.messages.operator import IndexedVtxo
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt

K = TypeVar("K")
T = TypeVar("T")

PAGE_SIZES = (2_000, 3_001, 4_507, 6_761, MAX_ITEMS)
MAX_RESULTS = 1_000_000
MAX_LISTED = 5_000_000
"""A listing of VTXOs holds every spent one too."""
MAX_PAGES = 10_000
_SEPARATOR = len("&outpoints=")
_VTXOS = "/v1/indexer/vtxos"


class Indexer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.may_withhold = True
        """False once a proof has earned no token, which is how a public indexer answers."""

    def vtxos_at(self, outpoints: Sequence[Outpoint]) -> tuple[IndexedVtxo, ...]:
        found = self._vtxos("outpoints", outpoints, (), lambda _: True)
        return tuple(found[outpoint] for outpoint in dict.fromkeys(outpoints) if outpoint in found)

    def vtxos_on(
        self, scripts: Sequence[bytes], changed_since: int, keep: Keep | None
    ) -> tuple[IndexedVtxo, ...]:
        def is_wanted(vtxo: IndexedVtxo) -> bool:
            return vtxo.script in ours and (keep is None or keep(vtxo))

        ours = set(scripts)
        # arkd's stores differ on whether the bound, in milliseconds, is itself included.
        since = (("after", str(changed_since * 1000 - 1)),) if changed_since > 0 else ()
        found = self._vtxos("scripts", [script.hex() for script in scripts], since, is_wanted)
        return tuple(found.values())

    def _vtxos(
        self, name: str, keys: Iterable[str], more: Query, keep: Keep
    ) -> dict[str, IndexedVtxo]:
        kept: dict[str, IndexedVtxo] = {}

        def read(page: Value) -> dict[int, None]:
            """Of a row that is not kept, only enough remains to tell if it is listed twice."""
            rows = parse.vtxos(page)
            kept.update((outpoint, vtxo) for outpoint, vtxo in rows.items() if keep(vtxo))
            if len(kept) > MAX_RESULTS:
                raise errors.unreachable("its pages do not end")
            return dict.fromkeys(map(hash, rows))

        def fetch(chunk: Sequence[str]) -> dict[str, IndexedVtxo]:
            self._paged(_VTXOS, (*((name, key) for key in chunk), *more), read, MAX_LISTED)
            return {}

        self._chunked(keys, fetch)
        return kept

    def virtual_txs(self, txids: Sequence[str], token: str) -> dict[str, Psbt]:
        def fetch(chunk: Sequence[str]) -> dict[str, Psbt]:
            path = f"/v1/indexer/virtualTx/{','.join(chunk)}"
            return self._paged(path, (("token", token),) if token else (), parse.virtual_txs)

        found = self._chunked(txids, fetch)
        return {txid: found[txid] for txid in txids if txid in found}

    def ancestors(
        self, outpoint: Outpoint, proof: Proof | None, limit: int
    ) -> tuple[list[str], str]:
        path = f"/v1/indexer/vtxo/{outpoint.txid}/{outpoint.vout}/chain"

        def is_enough(links: dict[str, bool]) -> bool:
            return sum(links.values()) >= limit

        if proof is None:
            # The chain lists a shared ancestor once for each way to it, so repeats mean nothing.
            links, _ = self._read_pages(path, (), parse.chain, MAX_ITEMS, is_enough)
            token = ""
        else:
            links, token = self._chain_by_proof(path, proof, is_enough)
            self.may_withhold = bool(token)
        return [txid for txid, offchain in links.items() if offchain][:limit], token

    def _chain_by_proof(
        self, path: str, proof: Proof, is_enough: Callable[[dict[str, bool]], bool]
    ) -> tuple[dict[str, bool], str]:
        """A proof is taken once. Later pages go by the token that it earns, and a cursor."""
        query = tuple((f"intent.{name}", value) for name, value in intent_json(proof).items())
        links: dict[str, bool] = {}
        token = ""
        for _ in range(MAX_PAGES):
            page, granted, cursor = self._session.get(path, query, _chain_page)
            known, token = len(links), token or granted
            links |= page
            if not cursor or is_enough(links):
                return links, token
            if len(links) == known or len(links) > MAX_RESULTS:
                break
            query = (("pageToken", cursor), *((("token", token),) if token else ()))
        raise errors.unreachable("its pages do not end")

    def _chunked(
        self, keys: Iterable[str], fetch: Callable[[Sequence[str]], dict[str, T]]
    ) -> dict[str, T]:
        unique = list(dict.fromkeys(keys))
        width = max(map(len, unique), default=0) + _SEPARATOR
        found: dict[str, T] = {}
        done = 0
        while done < len(unique):
            chunk = unique[done : done + max(1, self._session.url_budget // width)]
            try:
                found |= fetch(chunk)
            except errors.UrlTooLong:
                if len(chunk) == 1:
                    raise
                self._session.url_budget = len(chunk) // 2 * width
            else:
                done += len(chunk)
        return found

    def _paged(
        self, path: str, query: Query, read: Callable[[Value], dict[K, T]], most: int = MAX_RESULTS
    ) -> dict[K, T]:
        """arkd cuts each page from a fresh query, and shuffles rows made in the same second.

        So a row can show on two pages and push another off both. Rows are never removed, which
        makes the answer whole once it holds as many as the pages listed. Until then they are read
        again, cut in other places.
        """
        found: dict[K, T] = {}
        for size in PAGE_SIZES:
            seen, listed = self._read_pages(path, query, read, size, most=most)
            found = found | seen if found else seen
            if len(found) >= listed:
                return found
        raise errors.unreachable("its pages overlap, so they may leave something out")

    def _read_pages(
        self,
        path: str,
        query: Query,
        read: Callable[[Value], dict[K, T]],
        size: int,
        is_enough: Callable[[dict[K, T]], bool] = lambda _: False,
        most: int = MAX_RESULTS,
    ) -> tuple[dict[K, T], int]:
        """The distinct rows, and how many the pages listed between them."""
        found: dict[K, T] = {}
        listed = 0
        for index in range(1, MAX_PAGES + 1):
            paging = (("page.size", str(size)), ("page.index", str(index)))
            items, last = self._session.get(path, query + paging, partial(_page, read, index))
            found |= items
            listed += len(items)
            if not items and (index > 1 or not last):
                raise errors.unreachable(f"page {index} of its answer is empty")
            if last or is_enough(found):
                return found, listed
            if listed > most:
                break
        raise errors.unreachable("its pages do not end")


def _page(read: Callable[[Value], T], index: int, reply: Value) -> tuple[T, bool]:
    return read(reply), parse.is_last_page(reply, index)


def _chain_page(reply: Value) -> tuple[dict[str, bool], str, str]:
    return parse.chain(reply), parse.token(reply["authToken"]), parse.token(reply["nextPageToken"])
