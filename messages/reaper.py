"""What the reaper tells itself."""

from __future__ import annotations

from arknode.messages.codec import Record, record

REAPER = "reaper"
TIMER = "scan"
INTERVAL = 60


@record("reaper.scan")
class Scan(Record):
    """Time to look for abandoned actions."""


@record("reaper.reap")
class Reap(Record):
    action: str

    def ordering_key(self) -> str:
        return self.action
