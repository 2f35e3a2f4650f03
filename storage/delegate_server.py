"""The requests that a delegate holds for others, and the branches that it keeps for them."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.delegate_server import (
    DELEGATE,
    Delegate,
    OwnersBranch,
    Renewal,
    RenewalStatus,
    SignedFor,
    SignedRequest,
)
from arknode.storage.runtime import STATES
from arknode.storage.txn import Counters, Index, Table, View

RENEWALS = Table("ark.delegate_renewals", Renewal)
SIGNED_REQUESTS = Table("ark.delegate_requests", SignedRequest)
"""Of the open ones alone."""
HOLDERS = Index("ark.delegate_coins")
"""The open request that has each coin."""
AGENDA = Index("ark.delegate_agenda")
"""Each request once, as `LIST DUE_AT ID`."""
COUNTS = Counters("ark.delegate_counts")
"""By status, and by list of the agenda."""
SIGNED_FOR = Table("ark.delegate_commitments", SignedFor)
BRANCHES = Table("ark.delegate_branches", OwnersBranch)
"""By `COMMITMENT ID`."""

FRESH, RETRIES, WITH_BRANCH, WITHOUT_BRANCH = "fresh", "retries", "kept", "ended"
"""The agenda's lists: two of open requests, and two of finished ones."""


def delegate_state(view: View) -> Delegate | None:
    state = STATES.get(view, DELEGATE)
    return state if isinstance(state, Delegate) else None


def agenda(view: View, name: str) -> Iterator[tuple[int, str]]:
    """Times and ids, soonest first."""
    for key in AGENDA.keys(view, f"{name} "):
        _, due_at, id = key.split()
        yield int(due_at, 16), id


def next_due(view: View) -> int | None:
    firsts = (next(agenda(view, name), None) for name in (FRESH, RETRIES))
    return min((first[0] for first in firsts if first), default=None)


def open_count(view: View) -> int:
    return sum(COUNTS.get(view, status) for status in RenewalStatus if status.is_open)
