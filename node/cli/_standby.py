"""A link to another process's node that takes over if that node stops."""

from __future__ import annotations

import contextlib
import time
from typing import Any

import pykka

from arknode.cli import secret
from arknode.engine.link import Link, Predicate
from arknode.messages.errors import AlreadyRunning, NotRunning, WrongPassphrase
from arknode.node import Node

_CHECK_SECONDS = 0.25


class Standby(Link):
    """A request is never handled twice: the node that takes over knows it by its id."""

    awaits_node = True  # The one that is closing may hold the lock a moment longer.
    _own: Node | None = None

    def actor(self, address: str) -> pykka.ActorRef[Any]:
        self._take_over()
        return super().actor(address)

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not super().wait(predicate, min(_CHECK_SECONDS, deadline - time.monotonic())):
            self._take_over()
            if time.monotonic() >= deadline:
                return False
        return True

    def close(self) -> None:
        try:
            if self._own:
                self._own.close()
        finally:
            super().close()

    def _take_over(self) -> None:
        if self._own or self.is_running():
            return
        try:
            with contextlib.suppress(AlreadyRunning):
                passphrase = secret.passphrase()
                self._own = Node.open(self.directory, passphrase=passphrase, automatic=False)
        except WrongPassphrase:
            advice = "run `arknode sync` with the passphrase, and see `arknode history`"
            message = f"the node stopped; this request may be stored, so before any repeat {advice}"
            raise NotRunning(message) from None
