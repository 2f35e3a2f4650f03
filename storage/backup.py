"""Whether this store is a backup that has yet to catch up, and what it must not carry on with."""

from __future__ import annotations

from datetime import UTC, datetime

from arknode.messages.backup import Copy
from arknode.messages.runtime import Problem
from arknode.storage.balance import SCAN
from arknode.storage.txn import Index, Table, View

COPY = Table("copy", Copy)
INHERITED = Index("inherited")  # Payments from a backup: followed to their end, never sent anew.


def stale_copy(view: View) -> Copy | None:
    copy = COPY.get(view)
    return copy if copy and not copy.reconciled_at else None


def is_reconciling(view: View) -> bool:
    """A stale copy is catching up, and nothing stands in its way."""
    return SCAN.get(view, "") == "" and stale_copy(view) is not None


def stale_problem(view: View) -> Problem | None:
    if (copy := stale_copy(view)) is None:
        return None
    obstacle = SCAN.get(view, "")
    why = f"{obstacle}; `arknode sync` tries again" if obstacle else "`arknode sync` does that"
    return Problem(
        "reconciling",
        f"this wallet is a backup from {_when(copy)}, and spends nothing until it has caught up "
        f"with the operator and the chain: {why}",
    )


def blind_spots(copy: Copy) -> Problem:
    if copy.has_every_key:
        return Problem(
            "restored",
            f"this wallet was restored from a mirror from {_when(copy)}. Payments waited for that "
            "mirror, so it has the idempotency key of each that was made while it was on",
        )
    return Problem(
        "restored",
        f"this wallet was restored from a backup from {_when(copy)}. It cannot know the "
        "idempotency keys and labels of later operations, so a repeat under such a key pays "
        "again: compare your records with the spent_elsewhere entries of history first",
    )


def _when(copy: Copy) -> str:
    return f"{datetime.fromtimestamp(copy.taken_at, UTC):%Y-%m-%d %H:%M} UTC"
