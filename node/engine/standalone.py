"""A host's actors alone, with no wallet and no network."""

from __future__ import annotations

import contextlib
import os
import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.outbox import Handler
from arknode.actors.runtime.threads import Workers
from arknode.engine import guests
from arknode.engine.threaded import ThreadedLink
from arknode.home.key_file import key_file
from arknode.home.layout import STORE
from arknode.messages.errors import Refused, StoreError
from arknode.messages.runtime import ROOT, Effect, SystemMark
from arknode.storage.runtime import SYSTEM
from arknode.storage.steady import steady
from arknode.storage.store import DATA_FILE, Store
from arknode.storage.wallet import IDENTITY


class StandaloneLink(ThreadedLink):
    def __init__(
        self,
        directory: Path,
        actors: Sequence[DurableActor],
        handlers: Mapping[type[Effect], Handler],
    ) -> None:
        prepare(directory, actors, handlers)
        with contextlib.ExitStack() as stack:
            self._take(directory, stack)
            rng = random.SystemRandom()
            store = open_marked(directory, time.time, rng)
            stack.callback(store.close)
            super().__init__(directory, store)
            workers = Workers()
            stack.callback(workers.stop)
            dispatcher = Dispatcher(store, actors, handlers, workers, time.time, rng, steady=steady)
            self._run(dispatcher, Policy(), stack)


def prepare(
    directory: Path, actors: Sequence[DurableActor], handlers: Mapping[type[Effect], Handler]
) -> None:
    """Make the directory, once nothing is wrong with what is to run in it."""
    guests.check_actors(actors, {ROOT})
    guests.check_handlers(actors, guests.merge_handlers(handlers))
    if os.path.exists(directory / key_file(directory)):
        raise _holds_wallet(directory)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot make {directory}: {error.strerror}") from error


def open_marked(directory: Path, clock: Callable[[], float], rng: random.Random) -> Store:
    """Its store, which is made first if there is none."""
    path = directory / STORE
    store = Store.open(path) if os.path.exists(path / DATA_FILE) else Store.create(path)
    try:
        with store.write() as txn:
            if not IDENTITY.is_empty(txn):  # Its coins would expire with nobody watching.
                raise _holds_wallet(directory)
            if SYSTEM.is_empty(txn):
                SYSTEM.put(txn, "", SystemMark(clock(), rng.randbytes(32)))
    except BaseException:
        store.close()
        raise
    return store


def _holds_wallet(directory: Path) -> Refused:
    return Refused(f"{directory} holds a wallet: give your actors to Node.open", "wallet_exists")
