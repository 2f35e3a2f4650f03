"""Watching each turn: the state changes that a run reaches, and the messages that cause them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record, decode
from arknode.messages.exit import EXIT, ExitJob
from arknode.storage.exits import ENDED_JOBS, JOBS
from arknode.storage.txn import Txn

Transition = tuple[str, str, str]
"""A machine's kind, and its state before and after."""


def observe(
    dispatcher: Dispatcher, reached: Counter[Transition], inspect: Callable[[Record], None]
) -> None:
    for actor in dispatcher.actors.values():
        _observe(actor, reached, inspect)


def _observe(
    actor: DurableActor, reached: Counter[Transition], inspect: Callable[[Record], None]
) -> None:
    receive = actor.receive

    def counting(turn: Turn, message: Record) -> Record | None:
        inspect(message)
        mark = len(turn.txn.undo)
        reply = receive(turn, message)
        if actor.kind == EXIT:
            changes = list(_job_changes(turn.txn, mark))
        elif actor.singleton:
            return reply
        else:
            changes = [(actor.label(turn.before), actor.label(turn.state or turn.final))]
        for old, new in changes:
            if old != new:
                reached[actor.kind, old, new] += 1
        return reply

    actor.receive = counting  # type: ignore[method-assign]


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
