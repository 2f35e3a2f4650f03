"""Watching each turn: the state changes that a run reaches, and the messages that cause them."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any
from unittest.mock import patch

from arknode.actors.machine import Machine
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record, decode
from arknode.messages.exit import EXIT, ExitJob
from arknode.storage.coins import ENDED_COINS
from arknode.storage.exits import ENDED_JOBS, JOBS
from arknode.storage.txn import Txn

Transition = tuple[str, str, str]
"""A machine's kind, and its state before and after."""
_Receive = Callable[[Turn, Record], Record | None]
_steps: list[Transition] = []
"""What machines have done in the turn in hand. A run has one thread."""


@contextlib.contextmanager
def steps_noticed() -> Iterator[None]:
    """One turn can take several steps, and its first and last state show none of them."""
    advance = Machine.advance

    def noting(machine: Machine[Any, Any, Any], state: Any, event: object, facts: Any) -> Any:
        step = advance(machine, state, event, facts)
        if (old := machine.label(state)) != (new := machine.label(step.state)):
            _steps.append((machine.kind, old, new))
        return step

    with patch.object(Machine, "advance", noting):
        yield


def inspect_mail(dispatcher: Dispatcher, inspect: Callable[[Record], None]) -> None:
    def inspecting(receive: _Receive, turn: Turn, message: Record) -> Record | None:
        inspect(message)
        return receive(turn, message)

    for actor in dispatcher.actors.values():
        actor.receive = partial(inspecting, actor.receive)  # type: ignore[method-assign]


def count_moves(reached: Counter[Transition], dispatcher: Dispatcher) -> None:
    """A move counts if its writes outlast the outermost turn, as those of a dry run do not."""
    moves: list[tuple[Transition, int, object]] = []
    """Each with the length of the undo log after it, and the log's last entry."""
    depth = 0

    def counting(actor: DurableActor, receive: _Receive, turn: Turn, message: Record) -> Any:
        nonlocal depth
        undo = turn.txn.undo
        written, stepped, before = len(undo), len(_steps), turn.before or _ended_coin(actor, turn)
        if not depth:
            moves.clear()
        depth += 1
        try:
            reply = receive(turn, message)
        finally:
            depth -= 1
            steps, _steps[stepped:] = _steps[stepped:], ()
        is_exit = actor.kind == EXIT
        changes = (
            _job_changes(turn.txn, written) if is_exit else _changes(actor, before, turn, steps)
        )
        for old, new in changes:
            if old != new:
                moves.append(((actor.kind, old, new), len(undo), undo[-1] if undo else None))
        if moves and not depth:
            kept = (each for each in moves if each[1] <= len(undo))
            reached.update(move for move, at, last in kept if not at or undo[at - 1] is last)
        return reply

    for actor in dispatcher.actors.values():
        actor.receive = partial(counting, actor, actor.receive)  # type: ignore[method-assign]


def _ended_coin(actor: DurableActor, turn: Turn) -> Record | None:
    """A reorg brings back a coin whose actor has retired."""
    return ENDED_COINS.get(turn.txn, turn.key) if actor.kind == "vtxo" else None


def _changes(
    actor: DurableActor, before: Record | None, turn: Turn, steps: list[Transition]
) -> list[tuple[str, str]]:
    """The steps that lead to where it stands. Any other was taken back within the turn."""
    own = [(old, new) for kind, old, new in steps if kind == actor.kind]
    if actor.singleton and not own:
        return []
    at, path = actor.label(turn.state or turn.final or before), list[tuple[str, str]]()
    for old, new in reversed(own):
        if new == at:
            path.insert(0, (old, new))
            at = old
    return [(actor.label(before), at), *path]


def _job_changes(txn: Txn, mark: int) -> Iterator[tuple[str, str]]:
    """Exit jobs are rows under one actor, so their phases are read from what its turn replaced."""
    phases: dict[str, list[str]] = {}
    for key, old in txn.undo[mark:]:
        if key.startswith(JOBS.prefix):
            outpoint = key.removeprefix(JOBS.prefix).decode()
            phases.setdefault(outpoint, []).append(decode(old, ExitJob).phase.value if old else "-")
    for outpoint, earlier in phases.items():
        job = JOBS.get(txn, outpoint) or ENDED_JOBS.get(txn, outpoint)
        yield from pairwise((*earlier, job.phase.value if job else "-"))
