"""Many runs, and what they add up to."""

from __future__ import annotations

import hashlib
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field

from arknode.api.views import Json
from arknode.dump.machines import MACHINES
from arknode.sim.run import Tally
from arknode.sim.schedule import Schedule
from arknode.sim.simulate import Outcome, play, shrink


@dataclass(slots=True)
class Summary:
    runs: int = 0
    digest: str = ""
    """Covers every request that left a node, and every wallet's final history."""
    seconds: float = 0.0
    tally: Tally = field(default_factory=Tally)
    failures: list[Outcome] = field(default_factory=list)

    def add(self, outcome: Outcome) -> None:
        self.runs += 1
        self.digest = hashlib.sha256((self.digest + outcome.digest).encode()).hexdigest()
        self.tally.add(outcome.tally)
        if outcome.violation:
            self.failures.append(outcome)

    def unreached(self) -> list[str]:
        edges = ((machine.kind, *edge) for machine in MACHINES for edge in machine.edges)
        return [_name(edge) for edge in edges if edge not in self.tally.transitions]

    def as_json(self) -> Json:
        tally = self.tally
        return {
            "runs": self.runs,
            "violations": [_failure(outcome) for outcome in self.failures],
            "digest": self.digest,
            "seconds": round(self.seconds, 2),
            "operations": dict(sorted(tally.operations.items())),
            "refusals": dict(sorted(tally.refusals.items())),
            "faults": dict(sorted(tally.faults.items())),
            "deadlines": dict(sorted(tally.deadlines.items())),
            "transitions": {_name(edge): n for edge, n in sorted(tally.transitions.items())},
            "unreached": self.unreached(),
        }


def campaign(
    schedules: Sequence[Schedule],
    *,
    jobs: int = 1,
    shrunk: int = 1,
    progress: Callable[[Summary], None] = lambda summary: None,
) -> Summary:
    """Play them all, and shrink the first `shrunk` that fail. `jobs` never changes the result."""
    summary, began = Summary(), time.monotonic()
    for outcome in _outcomes(schedules, jobs):
        summary.add(outcome)
        progress(summary)
    summary.seconds = time.monotonic() - began
    summary.failures[:shrunk] = map(shrink, summary.failures[:shrunk])
    return summary


def _outcomes(schedules: Sequence[Schedule], jobs: int) -> Iterator[Outcome]:
    if jobs == 1:
        yield from map(play, schedules)
        return
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield from pool.map(play, schedules)
    finally:
        pool.shutdown(cancel_futures=True)


def _failure(outcome: Outcome) -> Json:
    schedule, violation = outcome.schedule, outcome.violation
    assert violation
    options = f"--seed {schedule.seed} --operations {schedule.operations}"
    return {
        "seed": schedule.seed,
        "invariant": violation.invariant,
        "message": violation.message,
        "replay": f"arknode simulate {options}"
        + (f" --like {schedule.like}" if schedule.like else ""),
        "schedule": schedule.as_json(),
        "dumps": outcome.dumps,
    }


def _name(edge: tuple[str, str, str]) -> str:
    return "{}: {} -> {}".format(*edge)
