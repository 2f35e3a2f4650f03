"""What a soak draws from: the simulator's plays and faults that need no stepping, and its own."""

from __future__ import annotations

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from arknode.actors.effects.environment import Signer
from arknode.adapters.signer import SeedSigner
from arknode.protocol.network import Network
from arknode.sim import (
    ark_plays,
    asset_plays,
    chain_plays,
    faults,
    invoice_plays,
    keeping_plays,
    note_plays,
    pay_plays,
    swap_plays,
)
from arknode.sim.plays import Plays, fresh_address, new_key
from arknode.sim.run import Order, Run, User
from arknode.sim.soak.child import Child
from arknode.sim.soak.proxy import Proxy
from arknode.sim.workload import merged

TABLES = (
    ark_plays.PLAYS,
    chain_plays.PLAYS,
    pay_plays.PLAYS,
    invoice_plays.PLAYS,
    swap_plays.PLAYS,
    asset_plays.PLAYS,
    note_plays.PLAYS,
)
WORK, FAULTS = merged(TABLES), Plays()
"""Faults run under the devnet's lock, so none may wait for a node."""


@dataclass(slots=True, eq=False)
class RealUser(User):
    proxy: Any = None

    @property
    def signer(self) -> Signer:
        return SeedSigner(self.seed, Network.REGTEST, bytes)

    def heal(self) -> None:
        self.weather.clear()
        self.proxy.slowness, self.proxy.ambush = 0.0, None


def child_of(user: User) -> Child:
    return cast(Child, user.node.process)


def proxy_of(user: User) -> Proxy:
    return cast(Proxy, cast(RealUser, user).proxy)


def _borrow(into: Plays, table: Plays, **weights: float) -> None:
    for name, weight in weights.items():
        into.weight(weight)(table[name])


_borrow(WORK, keeping_plays.PLAYS, sync=1, idle=0.7, rotate=0.3, inspect=0.5)
_borrow(WORK, swap_plays.PLAYS, pay_over_lightning=6, be_paid_over_lightning=6)  # A run is short.
_borrow(FAULTS, faults.FAULTS, bad_network=6, flaky_explorer=1, lagging_indexer=1, reorg=1)
_borrow(FAULTS, faults.FAULTS, operator_outage=1, new_terms=0.5)


@WORK.weight(10)
def burst(run: Run, user: User, rng: random.Random) -> object:
    """Several payments, each under its key from two threads, all at the same moment."""
    payees, orders = [each for each in run.users if child_of(each).alive] or [user], []
    for _ in range(rng.randint(2, 5)):
        (address, script), key = fresh_address(run, rng.choice(payees)), new_key(run)
        amount = rng.randint(330, 3_000)
        call = partial(user.node.send, address, amount, key=key)
        run.orders.append(Order(user, key, {script: amount}, call, False, user.restores))
        orders += run.orders[-1:] * 2
    with ThreadPoolExecutor(len(orders)) as threads:
        return list(threads.map(lambda order: run.attempt(order.place), orders))


def _kill(run: Run, user: User, seconds: float) -> None:
    child_of(user).kill()
    run.tally.faults["SIGKILL"] += 1
    run.world.later(seconds, child_of(user).start)


def _pause(run: Run, user: User, seconds: float) -> None:
    child_of(user).signal(signal.SIGSTOP)
    run.tally.faults["SIGSTOP"] += 1
    run.world.later(seconds, partial(child_of(user).signal, signal.SIGCONT))


@FAULTS.weight(2)
def kill(run: Run, user: User, rng: random.Random) -> None:
    _kill(run, user, rng.choice((0, 0, 20)))


@FAULTS.weight(3)
def pause(run: Run, user: User, rng: random.Random) -> None:
    _pause(run, user, rng.choice((1, 5, 20, 40, 120)))


@FAULTS.weight(4)
def ambush(run: Run, user: User, rng: random.Random) -> None:
    """A kill or a pause while one of its requests is in flight, which chance would seldom hit."""
    proxy_of(user).ambush = partial(
        rng.choice((_kill, _kill, _pause)), run, user, rng.choice((0, 20))
    )


@FAULTS.weight(3)
def slow_network(run: Run, user: User, rng: random.Random) -> None:
    proxy_of(user).slowness = rng.choice((0.1, 0.5))
    run.world.later(rng.choice((20, 100)), partial(setattr, proxy_of(user), "slowness", 0.0))


@FAULTS.weight(2)
def cut_connections(run: Run, user: User, rng: random.Random) -> None:
    proxy_of(user).cut()


MISHAPS = (kill, pause, ambush, ambush, slow_network, cut_connections, faults.bad_network)
"""They pass within a block, so they excuse no coin's expiry."""
SETBACKS = (*MISHAPS, faults.reorg, faults.reorg, faults.eviction)
"""Of an exit without the operator."""
