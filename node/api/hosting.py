"""The commands that reach a host program's own actors."""

from __future__ import annotations

from arknode.actors.runtime.turn import MAX_ADDRESS, is_address
from arknode.api.core import Core
from arknode.engine import wiring
from arknode.messages.codec import MAX_MESSAGE, CodecError, Record, encode
from arknode.messages.errors import InvalidInput, NotFound
from arknode.storage.runtime import KINDS, STATES


class Hosting(Core):
    def tell(self, to: str, message: Record) -> None:
        """Mail one of the host's actors. It is on disk when this returns."""
        self._link.tell(self._hosts(to), _storable(message))

    def ask(self, to: str, message: Record) -> Record | None:
        """The actor's reply, once its turn is on disk. Its `Refused` is raised here."""
        return self._link.ask(self._hosts(to), _storable(message))

    def state_of(self, address: str) -> Record | None:
        """What one of the host's actors has stored, if anything."""
        address = self._hosts(address)
        with self._link.store.read() as view:
            return STATES.get(view, address)

    def _hosts(self, address: str) -> str:
        """Our own actors trust their mail, so none is let in this way."""
        if not (isinstance(address, str) and is_address(address)):
            raise InvalidInput(f"an actor's address is up to {MAX_ADDRESS} ASCII, with no space")
        kind = address.partition("/")[0]
        if kind in wiring.own_kinds():
            raise InvalidInput(f"{kind!r} is one of the node's own actors")
        with self._link.store.read() as view:
            if not (kind and KINDS.has(view, kind)):
                raise NotFound(f"no actor answers at {address!r}")
        return address


def _storable(message: Record) -> Record:
    try:
        encode(message, MAX_MESSAGE)
    except CodecError as error:
        raise InvalidInput(error.message) from None
    return message
