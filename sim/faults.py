"""What goes wrong. Each fault passes by itself, or when the run heals."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial

from arknode.sim.run import FEES, Run, User
from arknode.sim.workload import HOUR, Play

FAULTS: dict[str, tuple[int, Play]] = {}
LIES = (
    "error_after_register",
    "drop_intents",
    "unsafe_expiry",
    "misstated_expiry",
    "foreign_tree",
    "wrong_batch_script",
    "omit_deposits",
    "omit_onchain_outputs",
    "short_output",
    "missing_tree_signature",
    "bad_tree_signature",
    "unrelated_connector",
    "withhold_commitment",
    "bad_ark_signature",
    "missing_checkpoint_signature",
    "serve_bad_signature",
    "serve_wrong_amount",
    "serve_missing_ancestor",
    "forget_subscriptions",
    "silent_subscriptions",
)


def _weight(weight: int) -> Callable[[Play], Play]:
    def enrol(play: Play) -> Play:
        FAULTS[play.__name__] = (weight, play)
        return play

    return enrol


def _for_a_while(run: Run, rng: random.Random, target: object, name: str, value: object) -> None:
    setattr(target, name, value)
    run.world.later(rng.choice((1, 5, 40, 200)), partial(setattr, target, name, type(value)()))


def wake(user: User) -> None:
    if not user.node.process.alive:
        user.weather.failing_commits, user.weather.disk_full = 0, False
        user.node.process.restart()


@_weight(10)
def crash(run: Run, user: User, rng: random.Random) -> None:
    user.node.process.crash_after(rng.randint(1, 12), effects_run=rng.random() < 0.5)


@_weight(3)
def absence(run: Run, user: User, rng: random.Random) -> None:
    """A short one abandons a round; a long one lets coins expire."""
    user.node.process.kill()
    run.world.later(rng.choice((1, 40, 100, 20 * HOUR, 200 * HOUR)), partial(wake, user))


@_weight(2)
def failed_commits(run: Run, user: User, rng: random.Random) -> None:
    user.weather.failing_commits = rng.randint(1, 3)


@_weight(1)
def full_disk(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.weather, "disk_full", True)


@_weight(6)
def bad_network(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.weather, "noise", rng.choice((0.03, 0.1, 0.3)))


@_weight(2)
def dropped_streams(run: Run, user: User, rng: random.Random) -> None:
    user.node.process.transports[0].cut_streams()


@_weight(2)
def lagging_indexer(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, run.world.operator.faults, "indexer_lag", rng.choice((0.5, 5.0, 45.0)))


@_weight(3)
def operator_outage(run: Run, user: User, rng: random.Random) -> None:
    operator = run.world.operator
    if operator.running:
        operator.stop()
        run.world.later(rng.choice((0, 0, 3, 90, 10 * HOUR)), operator.start)


@_weight(5)
def lying_operator(run: Run, user: User, rng: random.Random) -> None:
    lie = rng.choice(LIES)
    run.tally.faults[f"lie_{lie}"] += 1
    _for_a_while(run, rng, run.world.operator.faults, lie, True)


@_weight(1)
def late_commitment(run: Run, user: User, rng: random.Random) -> None:
    """The operator publishes a batch that it had called failed."""
    if withheld := list(run.world.operator.withheld):
        run.world.operator.publish_withheld(rng.choice(withheld).txid)


@_weight(1)
def new_fees(run: Run, user: User, rng: random.Random) -> None:
    run.world.operator.configure(fees=rng.choice(FEES))


@_weight(3)
def reorg(run: Run, user: User, rng: random.Random) -> None:
    run.world.chain.reorg(rng.randint(1, 4), remine=rng.random() < 0.5)


@_weight(1)
def eviction(run: Run, user: User, rng: random.Random) -> None:
    if waiting := run.world.chain.mempool():
        run.world.chain.evict(rng.choice(waiting).tx.txid)


@_weight(1)
def fee_spike(run: Run, user: User, rng: random.Random) -> None:
    chain, calm = run.world.chain, run.world.chain.fee_rate
    if calm < 10:
        chain.fee_rate = rng.choice((10, 30))
        run.world.later(rng.choice((60, 20 * HOUR)), partial(setattr, chain, "fee_rate", calm))


@_weight(1)
def clock_skew(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.node.process, "skew", rng.choice((-HOUR, -30.0, 30.0, HOUR)) * 1.0)
