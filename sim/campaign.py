"""Many runs, and what they add up to."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from arknode.api.views import Json
from arknode.dump.machines import MACHINES
from arknode.messages.errors import Refused
from arknode.sim.cluster import Answers, answers
from arknode.sim.players import DIED, HUNG, CannotPlay, Lost, Players
from arknode.sim.results import Results, code_digest, edge_name, outcome_of, schedule_digest
from arknode.sim.run import Tally
from arknode.sim.schedule import Schedule, like_of
from arknode.sim.simulate import OPERATIONS, Outcome, play, shrink
from arknode.sim.violation import Violation

TIMEOUT = 600.0
"""Seconds for a run of the usual length: some thirty times the slowest."""


@dataclass(slots=True)
class Summary:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """Of every run, wherever and whenever it was played."""
    resumed: int = 0
    """The runs that were read from the results file."""
    outdated: int = 0
    """The lines there that other code wrote."""
    tally: Tally = field(default_factory=Tally)
    digests: dict[int, str] = field(default_factory=dict)
    """By each run's place in the campaign, as are the `failed`."""
    failed: dict[int, Outcome] = field(default_factory=dict)

    @property
    def runs(self) -> int:
        return len(self.digests)

    @property
    def failures(self) -> list[Outcome]:
        return [self.failed[number] for number in sorted(self.failed)]

    @property
    def digest(self) -> str:
        """Covers every request that left a node, and every wallet's final history."""
        digest = ""
        for number in sorted(self.digests):
            digest = hashlib.sha256((digest + self.digests[number]).encode()).hexdigest()
        return digest

    def add(self, outcome: Outcome, number: int | None = None) -> None:
        number = self.runs if number is None else number
        self.digests[number] = outcome.digest
        self.cpu_seconds += outcome.cpu_seconds
        self.tally.add(outcome.tally)
        if outcome.violation:
            self.failed[number] = outcome

    def unreached(self) -> list[str]:
        edges = ((machine.kind, *edge) for machine in MACHINES for edge in machine.edges)
        return [edge_name(edge) for edge in edges if edge not in self.tally.transitions]

    def as_json(self) -> Json:
        tally = self.tally
        return {
            "runs": self.runs,
            "violations": [_failure(outcome) for outcome in self.failures],
            "digest": self.digest,
            "seconds": round(self.seconds, 2),
            "cpu_seconds": round(self.cpu_seconds, 2),
            "code": code_digest(),
            "resumed": self.resumed,
            "outdated": self.outdated,
            "operations": dict(sorted(tally.operations.items())),
            "refusals": dict(sorted(tally.refusals.items())),
            "faults": dict(sorted(tally.faults.items())),
            "deadlines": dict(sorted(tally.deadlines.items())),
            "transitions": {edge_name(edge): n for edge, n in sorted(tally.transitions.items())},
            "unreached": self.unreached(),
        }


def campaign(
    schedules: Sequence[Schedule],
    *,
    jobs: int = 1,
    shrunk: int = 1,
    progress: Callable[[Summary], None] = lambda summary: None,
    results: Path | None = None,
    cluster: str | None = None,
    timeout: float | None = None,
) -> Summary:
    """Play those that `results` lacks, and shrink the first `shrunk` that fail.

    Where and in how many sittings they are played never changes the result. A single run with no
    `timeout` stays in this process, within a debugger's reach.
    """
    summary, began = Summary(), time.monotonic()
    is_here = len(schedules) == jobs == 1 and not (cluster or timeout)
    longest = max((each.operations or len(each.steps) for each in schedules), default=0)
    timeout = timeout or TIMEOUT * max(1, longest / OPERATIONS)
    with ExitStack() as stack:
        players = stack.enter_context(closing(Players()))
        file = stack.enter_context(closing(Results(results))) if results else None
        if file:
            _resume(summary, file, schedules)
        left = {n: each for n, each in enumerate(schedules) if n not in summary.digests}
        texts = {number: json.dumps(each.as_json()) for number, each in left.items()}
        outcomes: Iterator[tuple[int, Outcome]]
        if is_here:
            outcomes = ((number, play(each)) for number, each in left.items())
        else:
            lines = (
                answers(cluster, texts, timeout)
                if cluster
                else _answers(players, texts, jobs, timeout)
            )
            stack.enter_context(closing(lines))
            outcomes = ((number, _outcome(left[number], line)) for number, line in lines)
        progress(summary)
        for number, outcome in outcomes:
            if file:
                file.add(outcome)
            summary.add(outcome, number)
            progress(summary)
    summary.seconds = time.monotonic() - began
    with closing(Players()) as players:
        again = play if is_here else partial(_play_apart, players, timeout)
        for number in [n for n in sorted(summary.failed) if not _is_lost(summary.failed[n])][
            :shrunk
        ]:
            summary.failed[number] = shrink(summary.failed[number], again=again)
    return summary


def _resume(summary: Summary, file: Results, schedules: Sequence[Schedule]) -> None:
    """A run that hung or died is played again, as its machine may have been at fault."""
    wanted = {schedule_digest(each): number for number, each in enumerate(schedules)}
    for line in file.read():
        number = wanted.get(line["schedule"])
        if line["code"] != code_digest():
            summary.outdated += 1
        elif number is not None and number not in summary.digests:
            outcome = outcome_of(line, schedules[number])
            if not _is_lost(outcome):
                summary.add(outcome, number)
                summary.resumed += 1


def _answers(players: Players, texts: Mapping[int, str], jobs: int, timeout: float) -> Answers:
    threads = ThreadPoolExecutor(jobs)
    try:
        numbers = {threads.submit(players.play, text, timeout): n for n, text in texts.items()}
        for future in as_completed(numbers):
            yield numbers.pop(future), future.result
    finally:
        players.close()
        threads.shutdown(cancel_futures=True)


def _play_apart(players: Players, timeout: float, schedule: Schedule) -> Outcome:
    return _outcome(schedule, partial(players.play, json.dumps(schedule.as_json()), timeout))


def _outcome(schedule: Schedule, answer: Callable[[], str]) -> Outcome:
    try:
        line = json.loads(answer())
    except Lost as lost:
        return Outcome(schedule, "", Tally(), len(schedule.steps), Violation(*lost.args))
    except CannotPlay as error:
        raise Refused(f"a worker cannot start the simulator: {error}") from None
    if line["code"] != code_digest():
        theirs = f"a worker has other code ({line['code']}) than this campaign ({code_digest()})"
        raise Refused(f"{theirs}: install the same arknode everywhere, and start again")
    return outcome_of(line, schedule)


def _is_lost(outcome: Outcome) -> bool:
    return bool(outcome.violation and outcome.violation.invariant in (HUNG, DIED))


def _failure(outcome: Outcome) -> Json:
    schedule, violation = outcome.schedule, outcome.violation
    assert violation
    options = f"--seed {schedule.seed} --operations {schedule.operations}"
    if schedule.like or like_of(schedule.seed):
        options += f" --like {schedule.like or 'devnet'}"
    return {
        "seed": schedule.seed,
        "invariant": violation.invariant,
        "message": violation.message,
        "replay": f"arknode simulate {options}",
        "schedule": schedule.as_json(),
        "dumps": outcome.dumps,
    }
