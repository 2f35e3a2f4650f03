"""Which actors there are, in what states, and one page of them."""

from __future__ import annotations

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.turn import MAX_ADDRESS
from arknode.dump import foreign
from arknode.dump.model import KindInfo
from arknode.dump.queues import Queues
from arknode.dump.records import UNREADABLE, Foreign, Rows, unknown
from arknode.messages.codec import CodecError, Record, decode
from arknode.messages.coins import Expired, Live, PendingForfeit, UnilateralExit
from arknode.messages.errors import InvalidInput
from arknode.messages.runtime import ROOT, Lineage
from arknode.storage import runtime as tables
from arknode.storage.balance import BY_CATEGORY, Category
from arknode.storage.coins import OUTSIDE_BALANCE, outpoints_in

VTXO = "vtxo"
STATELESS = "Ready"
"""A singleton that keeps no state of its own."""
ABSENT = "Absent"
"""An address that has mail, an effect or a timer, and no state: not yet begun, or ended."""

_NAME = re.compile("[ -~]*")
_CATEGORY_STATES = {
    Category.SPENDABLE: Live.__name__,
    Category.HELD: Live.__name__,
    Category.ASSETS: Live.__name__,
    Category.ASKING: PendingForfeit.__name__,
    Category.RECOVERABLE: Expired.__name__,
    Category.EXITING: UnilateralExit.__name__,
}


@dataclass(frozen=True, slots=True)
class Query:
    address: str
    """A whole address, or the start of one."""
    kind: str
    state: str
    after: str
    limit: int

    def __post_init__(self) -> None:
        if type(self.limit) is not int or not 0 < self.limit < 1 << 31:
            raise InvalidInput("the limit is a number of actors, one or more")
        for text in (self.address, self.kind, self.state, self.after):
            if not (isinstance(text, str) and len(text) <= MAX_ADDRESS and _NAME.fullmatch(text)):
                raise InvalidInput(f"{text!a:.80} names no actor, kind or state")


@dataclass(frozen=True, slots=True)
class Stored:
    label: str
    value: Any = None
    """The record; for a host's unknown class, a `Foreign`, or else its bare fields."""
    error: str = ""


class Census:
    def __init__(self, rows: Rows, classes: Mapping[str, DurableActor], queues: Queues) -> None:
        self._rows, self._classes, self._queues = rows, classes, queues
        self._coin_kind = VTXO if tables.SYSTEM.is_empty(rows.view) else None
        self.lineage = dict(rows.items(tables.KINDS))
        for kind, actor in classes.items():
            self.lineage[kind] = Lineage(actor.supervisor, actor.singleton)
        self._queued: dict[str, list[str]] = defaultdict(list)
        for address in sorted(queues.addresses()):
            self._queued[kind_of(address)].append(address)
        for kind in (*self._stored_kinds(), *self._queued):
            self.lineage.setdefault(kind, Lineage(ROOT, False))
        self.order = sorted(self.lineage, key=self._rank)

    def state_of(self, address: str) -> Stored:
        kind = kind_of(address)
        data = self._rows.view.get(tables.STATES.prefix + address.encode())
        if data is None:
            return Stored(STATELESS if address == kind and self.lineage[kind].singleton else ABSENT)
        try:
            state = decode(data, Record)
        except CodecError as error:
            if kind not in self._classes:
                if isinstance(value := foreign.read(self._rows.view, data), Foreign):
                    return Stored(value.name, value)
                if raw := unknown(data):
                    return Stored(raw[0][:80], raw[2:])
            self._rows.note(tables.STATES.name, address, error.message)
            return Stored(UNREADABLE, error=error.message)
        try:
            return Stored(str(self._classes.get(kind, DurableActor).label(state)), state)
        except Exception:  # A host's bug must not cost the whole dump.
            return Stored(DurableActor.label(state), state)

    def kinds(self) -> Iterator[KindInfo]:
        for kind in self.order:
            states = (
                self._vtxo_states()
                if kind == self._coin_kind
                else self._states(self.addresses(kind))
            )
            health = [h for at, h in self._queues.health.items() if kind_of(at) == kind]
            lineage = self.lineage[kind]
            yield KindInfo(
                kind,
                lineage.supervisor,
                lineage.singleton,
                states.total(),
                dict(sorted(states.items())),
                sum(entry.restarts for entry in health),
                sum(entry.escalations for entry in health),
            )

    def matching(self, query: Query) -> Iterator[tuple[str, Stored]]:
        """Singletons first and VTXOs last, so that a first page shows all that is at work."""
        for kind in (query.kind, kind_of(query.after)):
            if kind and kind not in self.lineage:
                known = ", ".join(sorted(self.lineage))
                raise InvalidInput(f"{kind[:80]!r} is no kind of actor; use one of: {known}")
        wanted = _folded(query.state)
        first = self.order.index(kind_of(query.after)) if query.after else 0
        for kind in self.order[first:]:
            prefix = self._prefix(kind, query.address)
            if query.kind not in ("", kind) or prefix is None:
                continue
            after = query.after if kind_of(query.after) == kind else ""
            for address in self._candidates(kind, prefix, after, wanted):
                stored = self.state_of(address)
                tag = stored.value.tag if isinstance(stored.value, Foreign) else ""
                if wanted in ("", _folded(stored.label), _folded(tag)):
                    yield address, stored

    def _prefix(self, kind: str, text: str) -> str | None:
        """What addresses of this kind must begin with. Without a kind, text begins a key."""
        if kind_of(text) in self.lineage:
            return text if kind_of(text) == kind else None
        return f"{kind}/{text}" if text else kind

    def _candidates(self, kind: str, prefix: str, after: str, state: str) -> Iterable[str]:
        if kind != self._coin_kind or state in (
            "",
            *map(_folded, (Live.__name__, UNREADABLE, ABSENT)),
        ):
            return self.addresses(kind, prefix, after)
        categories = (s for s in Category if _folded(_CATEGORY_STATES.get(s, state)) == state)
        found = (
            f"{VTXO}/{coin}"
            for category in categories
            for coin in outpoints_in(self._rows.view, category)
        )
        return sorted(at for at in found if at > after and at.startswith(prefix))

    def addresses(self, kind: str, prefix: str = "", after: str = "") -> Iterator[str]:
        view, within = self._rows.view, prefix or kind
        start = after[len(within) :] if after.startswith(within) else ""
        sources = (
            [kind] if self.lineage[kind].singleton else [],
            self._queued.get(kind, []),
            (key for key, _ in tables.STATES.raw(view, within, start)),
            (key.partition(" ")[0] for key, _ in tables.TIMERS.raw(view, within, start)),
        )
        for address, _ in groupby(heapq.merge(*sources)):
            if kind == VTXO and OUTSIDE_BALANCE.has(view, address.partition("/")[2]):
                continue
            if address > after and kind_of(address) == kind and address.startswith(within):
                yield address

    def _states(self, addresses: Iterable[str]) -> Counter[str]:
        return Counter(self.state_of(address).label for address in addresses)

    def _vtxo_states(self) -> Counter[str]:
        """From the categories, since most of them settle a coin's state without reading it."""
        view = self._rows.view
        states = self._states(f"{VTXO}/{coin}" for coin in outpoints_in(view, Category.RESERVED))
        for category, state in _CATEGORY_STATES.items():
            states[state] += BY_CATEGORY.count(view, f"{category} ")
        queued = self._queued.get(VTXO, [])
        states[ABSENT] += sum(not tables.STATES.has(view, address) for address in queued)
        return +states

    def _stored_kinds(self) -> Iterator[str]:
        start = ""
        while row := next(tables.STATES.raw(self._rows.view, start=start), None):
            kind = kind_of(row[0])
            yield kind
            start = f"{kind}\0" if row[0] == kind else f"{kind}0"  # "0" follows "/".

    def _rank(self, kind: str) -> tuple[bool, bool, bool, str]:
        return kind != ROOT, not self.lineage[kind].singleton, kind == VTXO, kind


def kind_of(address: str) -> str:
    return address.partition("/")[0]


def _folded(state: str) -> str:
    """`PendingForfeit` is `pending_forfeit` in the list of VTXOs; either spelling finds it."""
    return state.lower().replace("_", "")
