"""The journal of what the mirror has yet to hear of, and how the mirror stands."""

from __future__ import annotations

import hashlib
from collections.abc import Collection

from arknode.messages.frozen import replace
from arknode.messages.mirror import MIRROR_BEHIND, Changes, MirrorState
from arknode.messages.runtime import Problem
from arknode.storage.meta import META
from arknode.storage.txn import Counters, Table, Txn, View, ordinal
from arknode.storage.wallet import IDENTITY

MIRROR = Table("mirror", MirrorState)
JOURNAL = Table("mirror_journal", Changes)  # By version.
RUNS = Counters("mirror_run")  # The last version of each earlier run that this store comes from.

UNMIRRORED = (MIRROR.prefix, JOURNAL.prefix)
MAX_JOURNAL = 20_000
"""A mirror that is further behind than this many commits is written afresh."""
LATE_SECONDS = 10
"""A mirror that is further behind than this counts as hung."""


def begin_run(txn: Txn, path: str, waits: bool, run: str, now: float) -> MirrorState:
    """The state for this start, which `save` stores."""
    old, boot, format = MIRROR.get(txn), META.get(txn, "boot"), META.get(txn, "format")
    state = MirrorState(path, waits, run, boot=boot, format=format, started_at=now)
    if old is None:
        return state
    RUNS.put(txn, old.run, old.version)
    state = replace(state, version=old.version, journal_after=old.journal_after)
    if path == old.path:
        state = replace(state, held=old.held, behind_since=old.behind_since, size=old.size)
    if (old.boot + 1, old.format) != (boot, format):
        # A start with no mirror, or a migration, has changed rows that no journal names.
        since = old.behind_since or old.at
        state = replace(state, journal_after=old.version + 1, behind_since=since)
    return state


def save(txn: Txn, state: MirrorState, keys: Collection[bytes], now: float) -> MirrorState:
    """Close a commit that changed those keys."""
    if (stored := MIRROR.get(txn)) and stored.version > state.version:
        state = replace(state, version=stored.version)  # A commit that seemed to fail did not.
    if now < max(state.started_at, state.behind_since):
        # The clock has stepped back. A later time would say that the mirror holds this commit,
        # or that it is late with every one until then.
        started, since = min(state.started_at, now), min(state.behind_since, now)
        state = replace(state, started_at=started, behind_since=since)
    if keys:
        since = state.behind_since or now
        state = replace(state, version=state.version + 1, at=now, behind_since=since)
        JOURNAL.put(txn, ordinal(state.version), Changes(tuple(sorted(keys))))
    after = max(state.journal_after, state.held, state.version - MAX_JOURNAL)
    if after != state.journal_after or after == state.version:
        while (oldest := JOURNAL.first_key(txn)) and oldest <= ordinal(after):
            JOURNAL.delete(txn, oldest)
    state = replace(state, journal_after=after)
    MIRROR.put(txn, "", state)
    return state


def adopt(txn: Txn, state: MirrorState, at: float) -> None:
    """Make a store that was built from that mirror its heir, which may go on writing it."""
    MIRROR.put(txn, "", replace(state, at=at, held=state.version, boot=-1))


def changed_since(view: View, version: int) -> list[bytes] | None:
    """None if the journal does not reach back that far."""
    if version < MIRROR.need(view).journal_after:
        return None
    entries = JOURNAL.items(view, start=ordinal(version + 1))
    return sorted({key for _, changes in entries for key in changes.keys})


def has_made(view: View, run: str, version: int) -> bool:
    """Whether that commit is in this store's own past."""
    state = MIRROR.need(view)
    return version <= (state.version if run == state.run else RUNS.get(view, run))


def wallet_id(view: View) -> bytes:
    identity = IDENTITY.need(view)
    return hashlib.sha256(f"mirror {identity.network} {identity.xpubs[0]}".encode()).digest()[:16]


def is_on(view: View, state: MirrorState) -> bool:
    """Whether the node's latest start had this mirror."""
    return state.boot == META.get(view, "boot")


def lag(state: MirrorState, now: float) -> float:
    return max(0.0, now - state.behind_since) if state.behind_since else 0.0


def has_all_until(view: View, moment: float) -> bool:
    state = MIRROR.get(view)
    return bool(state and state.held and not 0 < state.behind_since <= moment)


def late_at(state: MirrorState, patience: float) -> float:
    """When it will have kept a commit waiting for that long. Time spent stopped does not count."""
    return max(state.behind_since, state.started_at) + patience


def is_late(state: MirrorState, now: float, patience: float) -> bool:
    due = late_at(state, patience)
    is_set_back = now < due - 2 * patience
    return bool(state.behind_since) and (now >= due or is_set_back)


def trouble(state: MirrorState, now: float) -> Problem | None:
    if state.problem or not is_late(state, now, LATE_SECONDS):
        return state.problem
    return Problem(
        MIRROR_BEHIND,
        f"the mirror at {state.path} has not taken the latest changes: check that its disk "
        "answers, and that a node runs",
    )


def mirror_problem(view: View, now: float) -> Problem | None:
    state = MIRROR.get(view)
    return trouble(state, now) if state and is_on(view, state) else None


def payments_wait(view: View) -> bool:
    state = MIRROR.get(view)
    return bool(state and state.waits and is_on(view, state))
