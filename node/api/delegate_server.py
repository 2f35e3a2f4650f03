"""What whoever runs a delegate can see of it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

from arknode.api.guard import guarded
from arknode.api.namespace import Namespace
from arknode.messages.delegate_server import DelegateSettings, Renewal, RenewalStatus
from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem
from arknode.protocol.text import shown
from arknode.storage.delegate_server import COUNTS, RENEWALS, delegate_state, next_due


@dataclass(frozen=True, slots=True)
class DelegateServerStatus(AsJson):
    serving: bool
    key: str
    settings: DelegateSettings
    requests: dict[str, int]
    """How many it has of each status."""
    next_due: int | None
    problem: Problem | None
    """What last cut a wave short, until one is registered again."""


@dataclass(frozen=True, slots=True)
class RenewalInfo(AsJson):
    id: str
    """The txid of its intent's proof."""
    status: RenewalStatus
    coins: tuple[str, ...]
    fee: int
    received_at: int
    valid_at: int
    next_try: int | None
    tries: int
    commitment: str | None
    problem: Problem | None

    @classmethod
    def of(cls, it: Renewal) -> RenewalInfo:
        next_try = it.due_at if it.status.is_open else None
        times = it.received_at, it.valid_at, next_try
        coins, commitment = tuple(map(str, it.coins)), it.commitment or None
        return cls(it.id, it.status, coins, it.fee, *times, it.tries, commitment, it.problem)


class DelegateServerReader(Namespace):
    @guarded
    def status(self) -> DelegateServerStatus:
        """How the delegate stands. Raises `NotFound` if this wallet has never been one."""
        with self._link.store.read() as view:
            if (state := delegate_state(view)) is None:
                raise NotFound("this wallet has never been a delegate: `arknode delegate serve`")
            counts = {status.value: COUNTS.get(view, status) for status in RenewalStatus}
            due = next_due(view)
        serving = state.serving and self._link.is_running()
        return DelegateServerStatus(
            serving, state.key.hex(), state.settings, counts, due, state.problem
        )

    @guarded
    def requests(
        self, status: str | None = None, *, limit: int = 100, after: str = ""
    ) -> list[RenewalInfo]:
        """Owners' requests in the order of their ids. `after` is the last id of the page before."""
        if status is not None and status not in set(RenewalStatus):
            raise InvalidInput(f"a status is {', '.join(RenewalStatus)}, not {shown(status, 40)}")
        if limit < 1 or len(after) > 64:
            raise InvalidInput("a page has a limit of at least 1, and comes after a request's id")
        with self._link.store.read() as view:
            rows = RENEWALS.items(view, start=f"{after}~" if after else "")
            found = (RenewalInfo.of(it) for _, it in rows if status in (None, it.status))
            return list(islice(found, limit))
