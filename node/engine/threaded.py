"""Actors that run in this process, on their own threads."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from arknode.actors.policy import Policy
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.threads import DispatcherThread
from arknode.engine.link import Link, Predicate
from arknode.engine.socket_server import SocketServer
from arknode.engine.sockets import Connection
from arknode.messages.errors import NotRunning
from arknode.storage.lock import DirectoryLock
from arknode.storage.pulse import Heart, Pulse
from arknode.storage.store import Store


class ThreadedLink(Link):
    runs_node = True
    store: Store

    def _take(self, directory: Path, stack: contextlib.ExitStack) -> None:
        """Become the directory's one node, until the stack is closed."""
        lock = DirectoryLock(directory)
        lock.acquire()
        stack.callback(lock.release)
        self._heart = Heart(directory)
        stack.callback(self._heart.stop)
        self._server = SocketServer(directory)
        stack.callback(self._server.close)

    def _run(self, dispatcher: Dispatcher, policy: Policy, stack: contextlib.ExitStack) -> None:
        """Start the dispatcher's thread. What is on the stack is ours to close from then on."""
        self._changed = threading.Condition()
        self._commits = 0
        self._stopped = False
        self.dispatcher, self._policy = dispatcher, policy
        dispatcher.on_commit = self._notify
        self._thread = DispatcherThread(dispatcher, self._beat)
        self._thread.start()
        stack.callback(self._server.close)
        stack.callback(self._thread.stop)
        self._server.serve(dispatcher, self._await_commit, self._on_command)
        self._resources = stack.pop_all()

    def is_running(self) -> bool:
        return not self._stopped and self._thread.failure is None

    def pulse(self) -> Pulse:
        return self._heart.pulse()

    def inside(self) -> tuple[Dispatcher, Policy]:
        return self.dispatcher, self._policy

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

    def _on_command(self, client: Connection, line: bytes) -> bool:
        """Only a wallet has commands."""
        return False

    def _beat(self) -> None:
        problem = self.dispatcher.problem
        self._heart.beat(problem.message if problem else "")

    def _await_commit(self, has_come: Callable[[], bool], seconds: float) -> None:
        seen = self._commits
        if not has_come():
            with self._changed:
                self._changed.wait_for(lambda: seen != self._commits, seconds)

    def _notify(self) -> None:
        with self._changed:
            self._commits += 1
            self._changed.notify_all()
