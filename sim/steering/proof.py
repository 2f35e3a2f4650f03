"""Showing that every edge of every diagram is taken in some short run that the judge passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from arknode.dump.machines import MACHINES
from arknode.sim.coverage import Transition
from arknode.sim.schedule import Schedule, Step
from arknode.sim.simulate import Outcome, play
from arknode.sim.steering import STEERING, joint
from arknode.sim.steering.aims import SCRIPTS

AIMS = (*(kind for kind in STEERING if kind != "ambush"), *joint.PLAYS)
EDGES = tuple((machine.kind, *edge) for machine in MACHINES for edge in machine.edges)
_SEEDS = 3
"""A seed picks the order of concurrent work, so an aim that misses is given others."""
_NEED_TWO = ("channel", "batch_of")


@dataclass(slots=True)
class Proof:
    witnesses: dict[Transition, Schedule] = field(default_factory=dict)
    failures: list[Outcome] = field(default_factory=list)

    @property
    def unreached(self) -> list[Transition]:
        return [edge for edge in EDGES if edge not in self.witnesses]


def alone(kind: str, seed: int = 0) -> Outcome:
    script = SCRIPTS.get(kind.removeprefix("aim:"), "")
    wallets = 2 if any(each in script for each in _NEED_TWO) else 1
    plays = [joint.PLAYS] if kind in joint.PLAYS else []
    return play(Schedule(seed, wallets, (Step(kind, 0, 0),)), plays)


def prove(aims: Sequence[str] = AIMS, seeds: int = _SEEDS) -> Proof:
    proof = Proof()
    for seed, kind in ((seed, kind) for seed in range(seeds) for kind in aims):
        if seed and not proof.unreached:
            break
        outcome = alone(kind, seed)
        if outcome.violation:
            proof.failures.append(outcome)
            continue
        for edge in outcome.tally.transitions:
            proof.witnesses.setdefault(edge, outcome.schedule)
    return proof
