"""Mail for the pruner."""

from __future__ import annotations

from arknode.messages.codec import Record, record

PRUNER = "pruner"


@record("pruner.prune")
class Prune(Record):
    """Take one step through the ancestry that is due."""
