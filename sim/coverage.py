"""Counting the state changes that a run reaches."""

from __future__ import annotations

from collections import Counter

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record

Transition = tuple[str, str, str]
"""An actor's kind, and its state before and after a turn."""


def observe(dispatcher: Dispatcher, reached: Counter[Transition]) -> None:
    for actor in dispatcher.actors.values():
        if not actor.singleton:
            _observe(actor, reached)


def _observe(actor: DurableActor, reached: Counter[Transition]) -> None:
    receive = actor.receive

    def counting(turn: Turn, message: Record) -> Record | None:
        reply = receive(turn, message)
        before, after = actor.label(turn.before), actor.label(turn.state)
        if before != after:
            reached[actor.kind, before, after] += 1
        return reply

    actor.receive = counting  # type: ignore[method-assign]
