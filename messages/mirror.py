"""What a store knows of its mirror."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.runtime import Problem

MIRROR_BEHIND = "mirror_behind"
"""The code under which a payment waits, whatever is wrong with the mirror."""


@record("ark.mirror.state")
class MirrorState(Record):
    """As of the latest commit that was made with a mirror on."""

    path: str
    waits: bool = False
    """Payments wait for it."""
    run: str = ""
    """Drawn at each start, so that two stores that part ways can be told apart."""
    version: int = 0
    """Counts the commits that changed something."""
    at: float = 0.0
    """When the latest of them was made."""
    boot: int = 0
    format: int = 0
    journal_after: int = 0
    """The journal has every version after this one."""
    held: int = 0
    """The latest version that the mirror is known to hold. Zero if it has never been written."""
    behind_since: float = 0.0
    """It holds every commit from before then. Zero if it holds them all."""
    problem: Problem | None = None
    size: int = 0
    same_disk: bool = False
    started_at: float = 0.0


@record("ark.mirror.changes")
class Changes(Record):
    """The keys that one commit wrote or deleted."""

    keys: tuple[bytes, ...]
