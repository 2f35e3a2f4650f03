"""Playing schedules, and boiling a failing one down."""

from __future__ import annotations

import contextlib
import gc
import json
import logging
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from arknode.api.views import Json
from arknode.messages.errors import InvalidInput
from arknode.protocol.tx import TxOut
from arknode.sim import ending, promise
from arknode.sim.coverage import steps_noticed
from arknode.sim.exodus import leave_to_the_nodes, leave_without_operator
from arknode.sim.faults import FAULTS
from arknode.sim.judge import judge_always, judge_settled
from arknode.sim.plays import Plays, fund, wake
from arknode.sim.run import Run, Tally
from arknode.sim.schedule import Ending, Schedule, Step
from arknode.sim.steering import STEERING, steered
from arknode.sim.violation import Injected, Violation
from arknode.sim.workload import OWN_PLAYS, WORKLOAD, merged

OPERATIONS = 50


@dataclass(frozen=True, slots=True)
class Outcome:
    schedule: Schedule
    digest: str
    tally: Tally
    steps_taken: int
    violation: Violation | None = None
    dumps: dict[str, Json] = field(default_factory=dict)
    """Each wallet's actors as the violation found them."""
    cpu_seconds: float = field(default=0.0, compare=False)


def draw(
    seed: int, operations: int = OPERATIONS, like: str | None = None, plays: Sequence[Plays] = ()
) -> Schedule:
    """`plays` adds those of a host's flows. Give `play` and `shrink` the same."""
    weights = merged((WORKLOAD, *plays)).weights
    return steered(replace(Schedule.draw(seed, operations, weights, FAULTS.weights), like=like))


def load(path: Path) -> Schedule:
    try:
        schedule = Schedule.from_json(json.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise InvalidInput(f"{path} holds no schedule: {error}") from None
    for number, step in enumerate(schedule.steps, 1):
        place = f"{path} has a step that cannot be played: step {number}"
        if step.kind not in WORKLOAD | FAULTS | STEERING:
            raise InvalidInput(f"{place} has the unknown kind {step.kind!r}")
        if not 0 <= step.wallet < schedule.wallets:
            last = schedule.wallets - 1
            raise InvalidInput(f"{place} is for wallet {step.wallet}, not one of 0 to {last}")
    return schedule


def play(schedule: Schedule, plays: Sequence[Plays] = ()) -> Outcome:
    began = time.process_time()
    scratch = tempfile.TemporaryDirectory(prefix="arknode-sim-")
    with scratch as folder, _crashes_noticed(), _rare_collections(), steps_noticed():
        run, violation, dumps = Run(schedule, Path(folder), (*OWN_PLAYS, *plays)), None, {}
        with run.world:
            try:
                _live(run, schedule)
            except Violation as found:
                violation = found
            except Exception as error:
                violation = Violation.crash("a call failed", error)
            if violation:
                dumps = _dumps(run)
    digest, took = run.digest.hexdigest(), time.process_time() - began
    return Outcome(schedule, digest, run.tally, run.steps_taken, violation, dumps, took)


def _dumps(run: Run) -> dict[str, Json]:
    """Of those wallets that can still be read."""
    dumps = {}
    for user in run.users:
        with contextlib.suppress(Exception):
            dumps[user.name] = user.node.dump().as_json()
    return dumps


def shrink(
    failed: Outcome,
    budget: int = 150,
    plays: Sequence[Plays] = (),
    again: Callable[[Schedule], Outcome] | None = None,
) -> Outcome:
    """Drop ever smaller runs of steps while the same invariant fails, in `budget` plays."""
    again = again or (lambda schedule: play(schedule, plays))
    invariant = failed.violation.invariant if failed.violation else None
    played = failed.schedule.steps[: failed.steps_taken]
    failed = replace(failed, schedule=replace(failed.schedule, steps=played))
    size = max(1, len(played) // 2)
    while size and budget:
        end = len(failed.schedule.steps)
        while end > 0 and budget:
            steps, start = failed.schedule.steps, max(0, end - size)
            tried = again(replace(failed.schedule, steps=steps[:start] + steps[end:]))
            if tried.violation and tried.violation.invariant == invariant:
                failed = tried
            end, budget = start, budget - 1
        size //= 2
    return failed


def _live(run: Run, schedule: Schedule) -> None:
    run.populate()
    endow(run)
    for step in schedule.steps:
        run.steps_taken += 1
        _take(run, step)
        promise.look(run)
    ending.heal(run)
    run.world.shorten_jumps()
    if schedule.ending not in (Ending.SUDDEN_EXIT, Ending.DESERTED):
        ending.settle(run)
        judge_settled(run)
    if schedule.ending is not Ending.SETTLE:
        run.world.operator.stop()
        run.tally.faults["operator_gone"] += 1
        if schedule.ending is Ending.DESERTED:
            leave_to_the_nodes(run)
        leave_without_operator(run, fraud=schedule.ending is Ending.FRAUD)
    judge_always(run)


def endow(run: Run) -> None:
    scripts = [user.node.script() for user in run.users for _ in range(2)]
    outputs = [TxOut(run.rng.randint(20_000, 400_000), script) for script in scripts]
    for user in run.users:
        fund(run, user, 200_000, onchain=True)
    run.funding |= {vtxo.outpoint: vtxo.amount for vtxo in run.world.operator.grant(outputs)}
    for user in run.users:
        user.node.sync()
    promise.look(run)


def _take(run: Run, step: Step) -> None:
    world, user, rng = run.world, run.users[step.wallet], random.Random(step.seed)
    if step.kind in FAULTS:
        run.tally.faults[step.kind] += 1
        run.attempt(FAULTS[step.kind], run, user, rng)
    elif step.kind in STEERING:
        run.tally.faults[step.kind.partition(":")[0]] += 1
        run.attempt(STEERING[step.kind], run, user, rng)
    else:
        present = next((each for each in (user, *run.users) if each.node.process.alive), None)
        if present is None:
            wake(user)
        if run.attempt(merged(run.plays)[step.kind], run, present or user, rng) is not None:
            run.tally.operations[step.kind] += 1
    pace = rng.random()
    if pace < 0.5:
        for _ in range(rng.randrange(30)):
            world.step()
    else:
        world.run(rng.choice((0, 0, 1, 1, 5, 70)))
    if not world.chain.auto_mine and pace > 0.7:
        world.chain.mine(rng.choice((1, 1, 2, 6)))


class _CrashAlarm(logging.Handler):
    """The runtime survives an exception in an actor or an effect, and only logs it."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]) and not isinstance(error, Injected):
            raise Violation.crash(record.getMessage(), error)


@contextlib.contextmanager
def _crashes_noticed() -> Iterator[None]:
    logger, alarm = logging.getLogger("arknode"), _CrashAlarm(logging.ERROR)
    logger.addHandler(alarm)
    try:
        yield
    finally:
        logger.removeHandler(alarm)


@contextlib.contextmanager
def _rare_collections() -> Iterator[None]:
    """A run makes millions of short-lived records, and few cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
