"""Reading the world in passes: one at a time, and one more if it was wanted meanwhile."""

from __future__ import annotations

import abc
from typing import Any, Generic, TypeVar

from arknode.actors.flow import PolicyActor
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.frozen import replace
from arknode.messages.progress import Progress, Ticket
from arknode.messages.runtime import Problem
from arknode.storage.runtime import STATES
from arknode.storage.txn import View

State = TypeVar("State", bound=Record)


class PassActor(PolicyActor, Generic[State]):
    """The first field of its state is its `Progress`."""

    singleton = True
    blank: State

    @abc.abstractmethod
    def begin_pass(self, turn: Turn) -> None:
        """Start the effects of a pass. Whatever ends them calls `end_pass`."""

    @classmethod
    def state(cls, turn: Turn) -> State:
        return turn.state_as(type(cls.blank)) or cls.blank

    def update(self, turn: Turn, **changes: Any) -> None:
        state: Any = self.state(turn)
        if (changed := replace(state, **changes)) != turn.state:
            turn.become(changed)

    def want_pass(self, turn: Turn) -> Ticket:
        """Ask for a pass that starts after now."""
        before = _progress(turn.state)
        progress, ticket = before.wanted()
        self._set(turn, progress)
        if not before.busy:
            self.begin_pass(turn)
        return ticket

    def restart_pass(self, turn: Turn) -> None:
        """A pass that was running died with the process."""
        self._set(turn, _progress(turn.state).restarted())
        self.begin_pass(turn)

    def end_pass(self, turn: Turn, problem: Problem | None = None) -> bool:
        """Whether the actor is idle now, as no further pass was wanted."""
        progress = _progress(turn.state).done(problem)
        self._set(turn, progress)
        if progress.busy:
            self.begin_pass(turn)
        return not progress.busy

    def _set(self, turn: Turn, progress: Progress) -> None:
        self.update(turn, **{_fields(self.blank)[0]: progress})


def progress_of(view: View, address: str) -> Progress:
    return _progress(STATES.get(view, address))


def _progress(state: Record | None) -> Progress:
    first = next((getattr(state, name) for name in _fields(state)), None)
    return first if isinstance(first, Progress) else Progress()


def _fields(state: Record | None) -> tuple[str, ...]:
    return getattr(state, "__match_args__", ())
