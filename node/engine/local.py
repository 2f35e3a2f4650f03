"""A node that runs in this process, on its own threads."""

from __future__ import annotations

import contextlib
import threading
import time
from dataclasses import replace
from pathlib import Path

from arknode.actors.policy import Policy
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.threads import DispatcherThread, Workers
from arknode.engine import outside as network
from arknode.engine import wiring
from arknode.engine.link import Link, Predicate
from arknode.engine.wiring import Extensions
from arknode.home import config, setup
from arknode.home.layout import open_store
from arknode.messages.codec import Record
from arknode.messages.errors import ArknodeError, NotRunning
from arknode.protocol.network import Network
from arknode.storage.lock import DirectoryLock
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


class LocalLink(Link):
    runs_node = True

    def __init__(
        self,
        directory: Path,
        passphrase: str | None,
        automatic: bool | None,
        policy: Policy | None,
        extensions: Extensions | None,
    ) -> None:
        self._changed = threading.Condition()
        self._commits = 0
        self._stopped = False
        with contextlib.ExitStack() as stack:
            store = open_store(directory)
            stack.callback(store.close)
            super().__init__(directory, store)
            self.flows = (extensions or Extensions()).all_flows()
            lock = DirectoryLock(directory)
            lock.acquire()
            stack.callback(lock.release)
            settings, seed = config.load(directory), setup.read_seed(directory, passphrase)
            policy = settings.policy if policy is None else config.checked(policy)
            policy = policy if automatic is None else replace(policy, automatic=automatic)
            store.migrate()
            with store.read() as view:
                identity = IDENTITY.get(view)
            workers = Workers()
            outside = network.connect(settings, identity.network if identity else None)
            stack.callback(workers.stop)
            stack.callback(outside.close)
            self.env = wiring.environment(
                store, outside, setup.unlock(seed, store, outside), policy
            )
            self._follow_devnet_clock()
            self.dispatcher = wiring.assemble(self.env, outside, workers, extensions)
            self.dispatcher.on_commit = self._notify
            self._thread = DispatcherThread(self.dispatcher)
            self._thread.start()
            stack.callback(self._thread.stop)
            self._resources = stack.pop_all()

    def now(self, view: View | None = None) -> float:
        return self.env.clock()

    def is_running(self) -> bool:
        return not self._stopped and self._thread.failure is None

    def inside(self) -> tuple[Dispatcher, Policy]:
        return self.dispatcher, self.env.policy

    def ask(self, to: str, message: Record) -> Record | None:
        reply: Record | None = self.dispatcher.submit(to, message).get()
        return reply

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            seen = self._commits
            if self.holds(predicate):
                return True
            if not self.is_running():
                raise NotRunning("the node has stopped; its work is stored and will resume")
            if self.dispatcher.problem:
                raise self.dispatcher.problem
            left = 0.5 if deadline is None else deadline - time.monotonic()
            if left <= 0:
                return False
            with self._changed:
                if seen == self._commits:
                    self._changed.wait(min(left, 0.5))

    def close(self) -> None:
        self._stopped = True
        self._resources.close()

    def _notify(self) -> None:
        with self._changed:
            self._commits += 1
            self._changed.notify_all()

    def _follow_devnet_clock(self) -> None:
        """A development network may have jumped ahead since this wallet last ran."""
        with self.store.read() as view:
            regtest = IDENTITY.need(view).network is Network.REGTEST
        if regtest:
            with contextlib.suppress(ArknodeError):
                self.env.clock.follow(self.env.chain.clock())
