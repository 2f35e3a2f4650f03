"""Reaching a host program's own actors, and looking after whatever runs them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import pykka

from arknode.actors.runtime.turn import MAX_ADDRESS, is_address
from arknode.api.inspection import Inspection
from arknode.engine import shutdown
from arknode.engine.link import Link
from arknode.home.layout import Directory
from arknode.messages.codec import MAX_MESSAGE, CodecError, Record, encode
from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.runtime import ROOT, DropDeadLetter, ReplayDeadLetter
from arknode.storage.runtime import KINDS, STATES


class Hosting(Inspection):
    @classmethod
    def connect(
        cls, directory: Directory, *, timeout: float | None = None, wait: bool = False
    ) -> Self:
        """Use the node that is running in this directory, from any process. Needs no passphrase.

        `timeout` bounds each wait that has none of its own. With `wait` the node need not be
        running: a command waits for it, for a minute unless `timeout` says otherwise.
        """
        return cls(Link.connect(Path(directory).expanduser(), timeout, wait))

    def run_until_signalled(self) -> None:
        """For a main thread with nothing else to do: wait for SIGINT or SIGTERM, then close."""
        try:
            shutdown.await_signal(lambda: not self._closed and self._link.is_running())
        finally:
            self.close()

    def actor(self, address: str) -> pykka.ActorRef[Any]:
        """A pykka ref to one of the host's actors. It lasts until this handle is closed."""
        return self._link.actor(self._hosts(address))

    def tell(self, to: str, message: Record, *, key: str | None = None) -> None:
        """Mail one of the host's actors. It is on disk when this returns.

        A repeat under the same `key` sends nothing, for a day after the first was handled.
        """
        self._link.tell(self._hosts(to), _storable(message), key)

    def ask(
        self, to: str, message: Record, *, timeout: float | None = None, key: str | None = None
    ) -> Record | None:
        """The actor's reply, once its turn is on disk. Its `Refused` is raised here.

        `Timeout` cancels nothing. A repeat under the same `key` gets the first one's outcome.
        """
        return self._link.ask(self._hosts(to), _storable(message), timeout, key)

    def state_of(self, address: str) -> Record | None:
        """What one of the host's actors has stored, if anything."""
        address = self._hosts(address)
        with self._link.store.read() as view:
            return STATES.get(view, address)

    def retry_dead_letter(self, seq: int) -> None:
        """Send it to its actor again. If that keeps failing it comes back under a new number."""
        self._link.ask(ROOT, ReplayDeadLetter(_letter_number(seq)))

    def drop_dead_letter(self, seq: int) -> None:
        """Forget it for good. An operation that it served stays as it is."""
        self._link.ask(ROOT, DropDeadLetter(_letter_number(seq)))

    def _hosts(self, address: str) -> str:
        """Our own actors trust their mail, so none is let in this way."""
        if not (isinstance(address, str) and is_address(address)):
            raise InvalidInput(f"an actor's address is up to {MAX_ADDRESS} ASCII, with no space")
        kind = address.partition("/")[0]
        if kind == ROOT or (self._has_wallet and _is_wallets(kind)):
            raise InvalidInput(f"{kind!r} is one of the node's own actors")
        with self._link.store.read() as view:
            if not (kind and KINDS.has(view, kind)):
                raise NotFound(f"no actor answers at {address!r}")
        return address


def _is_wallets(kind: str) -> bool:
    from arknode.engine.wiring import own_kinds  # A system with no wallet need not load Ark.

    return kind in own_kinds()


def _storable(message: Record) -> Record:
    try:
        encode(message, MAX_MESSAGE)
    except CodecError as error:
        raise InvalidInput(error.message) from None
    return message


def _letter_number(seq: int) -> int:
    if type(seq) is not int or not 0 < seq < 1 << 63:
        raise InvalidInput(f"{seq!r:.40} is not the number of a dead letter")
    return seq
