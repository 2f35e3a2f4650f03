"""How an actor that reads the world in passes stands, and how to wait for a fresh pass."""

from __future__ import annotations

from dataclasses import replace

from arknode.messages.codec import Record, record
from arknode.messages.runtime import Problem


@record("sync.progress")
class Progress(Record):
    """How a background reader stands, so that `sync` can wait for a fresh pass."""

    started: int = 0
    finished: int = 0
    again: bool = False
    problem: Problem | None = None

    @property
    def busy(self) -> bool:
        return self.started > self.finished

    def wanted(self) -> tuple[Progress, Ticket]:
        """Ask for a pass that starts after now. If none was running, the caller starts it."""
        ticket = Ticket(self.started + 1)
        if self.busy:
            return replace(self, again=True), ticket
        return replace(self, started=ticket.number, again=False), ticket

    def done(self, problem: Problem | None = None) -> Progress:
        """End the running pass. If another was wanted meanwhile, the caller starts it."""
        return Progress(self.started + self.again, self.started, False, problem)

    def restarted(self) -> Progress:
        """A pass that was running died with the process, and the caller starts it again."""
        return Progress(max(self.finished + 1, self.started + self.again), self.finished)


@record("sync.ticket")
class Ticket(Record):
    """The asker's news is in once `Progress.finished` reaches this number."""

    number: int
