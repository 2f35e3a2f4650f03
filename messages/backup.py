"""What a copy of a wallet knows of being one."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.operator import Terms
from arknode.messages.runtime import Problem

OUTCOME_UNKNOWN = Problem(
    "outcome_unknown",
    "it was unfinished in the backup that this wallet was restored from, and may have been "
    "carried out since; look for it in history before you pay again",
)


@record("backup.copy")
class Copy(Record):
    """Written into a backup, and never into the wallet that it was taken from."""

    taken_at: int
    spare: int
    """How many addresses the original may have given out past the last that was paid."""
    opened_at: int = 0
    reconciled_at: int = 0
    terms: Terms | None = None
    """The operator's, when it was taken."""
    has_every_key: bool = False
    """It comes from a mirror for which payments waited."""
    epochs_set_aside: int = 0
    """So many key epochs need no more addresses set aside."""
    delegates_set_aside: int = 0
    """How many delegate keys were known when that was last done."""
    epochs_watched: int = 0
    """The same as `epochs_set_aside`, with those that are watched and not open."""
