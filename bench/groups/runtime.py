"""Durable turns and asks through the threaded runtime, beside bare LMDB and two libraries."""

from __future__ import annotations

import contextlib
import itertools
import queue
import random
import time
from collections.abc import Iterator
from pathlib import Path

import pykka

from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.threads import DispatcherThread, Workers
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record, record
from arknode.storage import runtime as tables
from arknode.storage.store import Store
from bench import peers
from bench.measure import Row, Step, interleave

HOPS = 16
ADDRESSES = [f"relay/{number}" for number in range(peers.ACTORS)]
ONWARD = {address: ADDRESSES[peers.next_actor(n)] for n, address in enumerate(ADDRESSES)}


@record("bench.coin")
class Coin(Record):
    hops: int
    txid: bytes
    vout: int
    amount: int
    sig: bytes


@record("bench.tally")
class Tally(Record):
    turns: int
    script: bytes


class Relay(DurableActor):
    """Counts a coin and passes it on until its hops are used up."""

    kind = "relay"

    def receive(self, turn: Turn, message: Record) -> Tally:
        if not isinstance(message, Coin):
            raise Unexpected(message)
        old = turn.state_as(Tally) or Tally(0, peers.SCRIPT)
        turn.become(tally := Tally(old.turns + 1, old.script))
        if message.hops:
            coin = Coin(message.hops - 1, message.txid, message.vout, message.amount, message.sig)
            turn.tell(ONWARD[turn.address], coin)
        return tally


class Starter(DurableActor):
    """Gives every relay a coin."""

    kind = "starter"

    def receive(self, turn: Turn, message: Record) -> None:
        for number in peers.first_actors():
            turn.tell(ADDRESSES[number], message)


def run(scratch: Path) -> list[Row]:
    cases = {
        "turns": busy_actors(scratch / "turns"),
        "lmdb 256": peers.bare_lmdb(scratch / "lmdb-256", 256),
        "asks": single_asks(scratch / "asks"),
        "lmdb 1": peers.bare_lmdb(scratch / "lmdb-1", 1),
        "queue": peers.persist_queue(scratch / "queue"),
        "dbos": peers.dbos_steps(scratch / "dbos.sqlite"),
    }
    with contextlib.ExitStack() as stack:
        rate = interleave({name: stack.enter_context(case) for name, case in cases.items()})
    return [
        Row("durable turns vs bare LMDB, 256 a commit", rate["turns"], rate["lmdb 256"], 0.6),
        Row("durable turns vs persist-queue", rate["turns"], rate["queue"], 20),
        Row("durable turns vs DBOS steps", rate["turns"], rate["dbos"], 40),
        Row("one ask at a time vs bare LMDB, 1 a commit", rate["asks"], rate["lmdb 1"], 0.85),
    ]


@contextlib.contextmanager
def busy_actors(path: Path) -> Iterator[Step]:
    with _node(path) as dispatcher:
        at_rest: queue.SimpleQueue[None] = queue.SimpleQueue()
        starter, turns = dispatcher.ref("starter"), 0

        def after_commit() -> None:
            if dispatcher.next_deadline() is None:
                at_rest.put(None)

        def step() -> int:
            nonlocal turns
            starter.tell(Coin(HOPS - 1, **peers.PAYLOAD))
            at_rest.get(timeout=60)
            turns += HOPS * peers.ACTORS
            return HOPS * peers.ACTORS

        dispatcher.on_commit = after_commit
        yield step
        _check(dispatcher, turns)


@contextlib.contextmanager
def single_asks(path: Path) -> Iterator[Step]:
    with _node(path) as dispatcher:
        refs = [dispatcher.ref(ADDRESSES[number]) for number in peers.first_actors()]
        coin, turns = Coin(0, **peers.PAYLOAD), itertools.count(len(refs))
        pykka.get_all([ref.ask(coin, block=False) for ref in refs], timeout=60)

        def step() -> int:
            refs[next(turns) % len(refs)].ask(coin, timeout=60)
            return 1

        yield step
        _check(dispatcher, next(turns))


@contextlib.contextmanager
def _node(path: Path) -> Iterator[Dispatcher]:
    with contextlib.closing(Store.create(path)) as store:
        actors = [Relay(), Starter()]
        dispatcher = Dispatcher(store, actors, {}, Workers(), time.time, random.Random())
        thread = DispatcherThread(dispatcher)
        thread.start()
        try:
            yield dispatcher
        finally:
            thread.stop()


def _check(dispatcher: Dispatcher, counted: int) -> None:
    with dispatcher.store.read() as view:
        states = tables.STATES.values(view)
        peers.check_count(sum(each.turns for each in states if isinstance(each, Tally)), counted)
