"""Steering a run: a script of words that act, spoil something, or wait for a machine's phase."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from arknode.adapters.transport import Request
from arknode.sim.coverage import Transition
from arknode.sim.plays import wake
from arknode.sim.run import Run, User
from arknode.sim.transport import Delivery, Fault
from arknode.sim.wallet import SimNode

PATIENCE = 150
"""Seconds that a script waits for a phase: a poll of the chain, and a batch."""

Word = Callable[..., object]
"""Takes the scene, and whatever follows a colon in the script."""
WORDS: dict[str, Word] = {}


class Missed(Exception):
    """The run has gone another way, so the rest of the script means nothing."""


def word(act: Word) -> Word:
    WORDS[act.__name__] = act
    return act


class Scene:
    """One user's part in one script. Whatever it spoils heals when it ends."""

    def __init__(self, run: Run, user: User, rng: random.Random) -> None:
        self.run, self.world, self.user, self.rng = run, run.world, user, rng
        self.notes: dict[str, Any] = {}
        """What earlier words have left for later ones."""
        self.stand_in: SimNode | None = None
        """The node that troubles befall in place of the user's."""
        self.troubles = contextlib.ExitStack()
        self._seen: dict[Transition, int] = dict(run.tally.transitions)

    @property
    def node(self) -> SimNode:
        return self.stand_in or self.user.node

    def noted(self, name: str) -> Any:
        if name not in self.notes:
            raise Missed(f"there is no {name}")
        return self.notes[name]

    def spoil(self, target: object, name: str, value: object) -> None:
        """Until the script heals."""
        self.troubles.enter_context(patch.object(target, name, value))

    def drop(self, ending: str, fault: Fault = Fault.LOSE, holding: bytes = b"") -> None:
        """Every request whose path ends so, and whose body holds that."""
        passed_on = self.node.process.intercept or (lambda _: None)

        def intercept(subject: Request | Delivery) -> Any:
            verdict = passed_on(subject)  # The judge listens there.
            if isinstance(subject, Request) and subject.path.endswith(ending):
                return fault if holding in (subject.body or b"") else verdict
            return verdict

        self.spoil(self.node.process, "intercept", intercept)

    def await_phase(self, kind: str, phase: str) -> None:
        """Stop just after the commit in which a machine enters it, before that commit's effects."""
        moves = self.run.tally.transitions

        def entered() -> bool:
            into = (move for move in moves if move[2] == phase and move[0] == kind)
            return any(moves[move] > self._seen.get(move, 0) for move in into)

        with patch.object(self.node.process.dispatcher, "batch_size", 1):  # Or it may pass by.
            if not self.world.run_until(entered, PATIENCE):
                raise Missed(f"no {kind} became {phase}")
        self._seen = dict(moves)

    def say(self, text: str) -> None:
        """`@KIND:PHASE` waits, a number lives through that many seconds, the rest is `WORDS`."""
        for each in text.split():
            head, _, tail = each.partition(":")
            if head.startswith("@"):
                self.await_phase(head[1:], tail)
            elif tail:
                self.run.attempt(WORDS[head], self, tail)
            elif each.isdigit():
                self.world.run(int(each))
            else:
                self.run.attempt(WORDS[each], self)


def perform(script: str, run: Run, user: User, rng: random.Random) -> None:
    wake(user)
    scene = Scene(run, user, rng)
    with scene.troubles:
        try:
            scene.say(script)
        except Missed:
            run.tally.faults["aim_missed"] += 1
    for each in run.users if scene.stand_in else [user]:
        wake(each)
