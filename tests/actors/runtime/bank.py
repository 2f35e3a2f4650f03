"""A node in a process of its own, which moves toy money between accounts.

python -m tests.actors.runtime.bank DIRECTORY JOB
"""

import itertools
import random
import resource
import sys
import time
from pathlib import Path

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.threads import DispatcherThread, Workers
from arknode.messages.codec import Record, record
from arknode.messages.errors import ArknodeError, StoreError
from arknode.storage import runtime as tables
from arknode.storage.lock import DirectoryLock
from arknode.storage.store import DATA_FILE, Store

ACCOUNTS = 8


@record("toy.pay")
class Pay(Record):
    """One coin, which passes through `hops` more accounts before it rests."""

    hops: int
    memo: bytes = b""


@record("toy.balance")
class Balance(Record):
    coins: int = 0
    turns: int = 0
    memo: bytes = b""


class Account(DurableActor):
    kind = "account"

    def receive(self, turn, message):
        old = turn.state_as(Balance) or Balance()
        turn.become(Balance(old.coins + (not message.hops), old.turns + 1, message.memo))
        if message.hops:
            turn.tell(f"account/{(int(turn.key) + 1) % ACCOUNTS}", Pay(message.hops - 1))
        return Balance(turn.state.coins)


def dispatcher_for(store):
    return Dispatcher(store, [Account()], {}, Workers(), time.time, random.Random(), batch_size=7)


def serve(dispatcher):
    print("ready", flush=True)
    sys.stdin.read()


def churn(dispatcher):
    for number in itertools.count():
        dispatcher.submit("account/0", Pay(20), f"pay-{number}", wants_reply=False).get()
        print(number, flush=True)


def totals(store):
    with store.read() as view:
        balances = list(tables.STATES.values(view))
    return sum(each.coins for each in balances), sum(each.turns for each in balances)


def fill(dispatcher, make_room):
    """Pay until the disk refuses, make room, and pay once more."""
    payment = Pay(0, bytes(20_000))
    try:
        for number in range(1000):
            dispatcher.submit(f"account/{number}", payment).get()
    except StoreError as error:
        print(number, error.code, totals(dispatcher.store)[0])
    make_room()
    dispatcher.submit(f"account/{number}", payment).get()
    print(totals(dispatcher.store)[0])


def fill_disk(dispatcher):
    ballast = dispatcher.store.path / "ballast"
    ballast.write_bytes(bytes(300_000))
    fill(dispatcher, ballast.unlink)


def outgrow_limit(dispatcher):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    fill(dispatcher, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits))


JOBS = {"serve": serve, "churn": churn, "fill-disk": fill_disk, "outgrow-limit": outgrow_limit}


def main(directory, job):
    lock = DirectoryLock(directory)
    try:
        lock.acquire()
    except ArknodeError as error:
        sys.exit(error.message)
    exists = (directory / DATA_FILE).exists()
    dispatcher = dispatcher_for(Store.open(directory) if exists else Store.create(directory))
    thread = DispatcherThread(dispatcher)
    thread.start()
    JOBS[job](dispatcher)
    thread.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
