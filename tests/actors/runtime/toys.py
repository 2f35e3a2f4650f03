"""Toy actors, whose messages are small scripts, and a node that tests step by hand."""

import contextlib
import random
from dataclasses import replace

import lmdb
import pykka
import pytest

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.messages.codec import Record, record
from arknode.messages.errors import Refused
from arknode.messages.runtime import Effect, Lane, Retry, Started
from arknode.storage import runtime as tables
from arknode.storage.store import Store


@record("toy.log")
class Log(Record):
    """A toy's state: what it has handled."""

    entries: tuple[Record, ...] = ()


@record("toy.note")
class Note(Record):
    """Is logged and answered with itself, unless its text is in the toy's `broken` set."""

    text: str
    key: str = ""

    def ordering_key(self):
        return self.key


@record("toy.run")
class Run(Record):
    """Runs the function that the test has put under this name."""

    name: str


@record("toy.fetch")
class Fetch(Effect):
    text: str


@record("toy.persist")
class Persist(Effect):
    RETRY = Retry.FOREVER
    text: str


@record("toy.sign")
class Sign(Effect):
    LANE = Lane.BATCH
    RETRY = Retry.ONCE
    LIVE = True
    text: str


class Toy(DurableActor):
    kind = "toy"
    supervisor = "boss"

    def __init__(self, rig):
        super().__init__()
        self.rig = rig

    def receive(self, turn, message):
        self.rig.turns.append((turn.address, message, turn.now))
        if isinstance(message, Run):
            return self.rig.scripts[message.name](turn)
        turn.become(Log((*(turn.state_as(Log) or Log()).entries, message)))
        text = message.text if isinstance(message, Note) else type(message).__name__
        if text in self.rig.broken:
            raise ZeroDivisionError(text)
        if text == "no":
            raise Refused("not today", "toy_says_no")
        return message


class Boss(Toy):
    kind = "boss"
    supervisor = "root"
    singleton = True


class Signer(Toy):
    kind = "signer"
    urgent = True


class Rig:
    """A dispatcher with a clock that the test moves and effects that the test runs."""

    def __init__(self, path, map_size=1 << 26, **options):
        self.path, self.options = path, options
        self.store = Store.create(path, map_size)
        self.now = 1_000.0
        self.scripts, self.broken, self.turns = {}, set(), []
        self.handlers = dict.fromkeys((Fetch, Persist, Sign), lambda job, emit: Note(job.text))
        self.dispatcher = None
        self.restart()

    def build(self, executor=None, clock=None):
        return Dispatcher(
            self.store,
            [Toy(self), Boss(self), Signer(self)],
            self.handlers,
            executor or (lambda lane, work: self.work.append(work)),
            clock or (lambda: self.now),
            random.Random(1),
            **self.options,
        )

    def restart(self):
        """Lose everything that is not on disk."""
        if self.dispatcher:
            self.dispatcher.close()
        self.work = []
        self.dispatcher = self.build()
        self.dispatcher.wait = lambda future, _: self.result(future)
        self.dispatcher.start()

    def close(self):
        self.dispatcher.close()
        self.store.close()

    def script(self, function):
        name = str(len(self.scripts))
        self.scripts[name] = function
        return Run(name)

    def submit(self, to, message, **options):
        message = self.script(message) if callable(message) else message
        return self.dispatcher.submit(to, message, **options)

    def ask(self, to, message, **options):
        return self.result(self.submit(to, message, **options))

    def result(self, future):
        self.settle()
        return future.get(timeout=0)

    def settle(self):
        for _ in range(10_000):
            if not self.dispatcher.step():
                return
        raise AssertionError("the dispatcher never comes to rest")

    def advance(self, seconds):
        """Let time pass, stopping at each deadline on the way."""
        end = self.now + seconds
        self.settle()
        while (deadline := self.dispatcher.next_deadline()) is not None and deadline <= end:
            assert deadline > self.now
            self.now = deadline
            self.settle()
        self.now = end

    def run_effects(self):
        while self.work:
            self.work.pop(0)()

    def rows(self, table):
        with self.store.read() as view:
            return dict(table.items(view))

    def log(self, address):
        entries = self.rows(tables.STATES).get(address, Log()).entries
        return [entry for entry in entries if entry != Started()]

    def texts(self, address):
        return [entry.text for entry in self.log(address)]

    def times(self, message):
        return [now for _, handled, now in self.turns if handled == message]

    def spoil(self, table, **fields):
        """Rewrite every row of a table."""
        with self.store.write() as txn:
            for key, row in table.items(txn):
                table.put(txn, key, replace(row, **fields))


def is_pending(future):
    try:
        future.get(timeout=0)
    except pykka.Timeout:
        return True
    return False


@contextlib.contextmanager
def failing_commits(rig, lands=False):
    def commit(txn):
        if lands:
            txn.commit()
        raise lmdb.DiskError("No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rig.store, "_commit", commit)
        yield
