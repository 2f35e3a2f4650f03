"""Durable actors as pykka actors: a stored inbox, and the dispatcher's thread for a loop."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pykka

from arknode.actors.runtime.reply import Reply
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.runtime import ROOT, Effect

if TYPE_CHECKING:
    from pykka._envelope import Envelope


class Unexpected(Exception):
    """A message that its actor has no answer for. It ends as a dead letter, never in silence."""

    def __init__(self, message: object) -> None:
        super().__init__(f"unexpected message {type(message).__name__}")


@dataclass(frozen=True, slots=True)
class Keyed:
    """A message under an idempotency key, for an `ActorRef`, whose methods take nothing else."""

    message: Record
    key: str


def unwrap(envelope: Envelope[Any]) -> tuple[Record, str | None]:
    """Its message, and its key if it has one."""
    sent = envelope.message
    message, key = (sent.message, sent.key) if isinstance(sent, Keyed) else (sent, None)
    if not isinstance(message, Record):
        raise TypeError("a durable actor takes only records; it has no proxy and no stop")
    return message, key


class StoredInbox:
    """pykka's inbox protocol, writing through to one address's mailbox on disk."""

    def __init__(self, address: str, post: Callable[[str, Envelope[Any]], None] | None) -> None:
        self._address = address
        self._post = post

    def put(self, envelope: Envelope[Any], /) -> None:
        if self._post is None:
            raise pykka.ActorDeadError(f"{self._address} is not part of a running node")
        self._post(self._address, envelope)

    def get(self) -> Envelope[Any]:
        raise RuntimeError("only the dispatcher takes mail from a stored inbox")

    def empty(self) -> bool:
        return True  # Stored mail outlives the process, so pykka has nothing to drain.


class DurableActor(pykka.Actor):
    """One object serves every address of its kind (`kind` or `kind/key`).

    All that an address remembers is in `turn.state` or the store, never on the object. So an idle
    actor costs no memory, and restarting one means no more than reading it again.
    """

    kind: ClassVar[str]
    supervisor: ClassVar[str] = ROOT
    singleton: ClassVar[bool] = False
    """A singleton lives at the address `kind`, and is told `Started` at each start."""
    minds_clock: ClassVar[bool] = False
    """Such a singleton is told `ClockSetBack`."""
    urgent: ClassVar[bool] = False
    """Mail and timers of an urgent kind overtake all others, and are never refused."""
    rank: ClassVar[int | None] = None
    """An actor with a rank may `call` only those with a lower one, or with none."""
    needs_handlers: ClassVar[tuple[type[Effect], ...]] = ()
    """Effects that it starts. Opening fails, and names it, if one has no handler."""

    @abc.abstractmethod
    def receive(self, turn: Turn, message: Record) -> Record | None:
        """Take one turn, with no I/O. Return the reply, or raise `Refused`."""

    @classmethod
    def label(cls, state: Record | None) -> str:
        """A state's name in dumps and traces."""
        return "-" if state is None else type(state).__name__

    def ref_at(
        self, address: str, post: Callable[[str, Envelope[Any]], None]
    ) -> pykka.ActorRef[Any]:
        """A ref outside pykka's global registry, which would hold every VTXO in one list."""
        ref = pykka.ActorRef(self)
        ref.actor_urn = address
        ref.actor_inbox = StoredInbox(address, post)
        return ref

    @staticmethod
    def _create_actor_inbox() -> StoredInbox:
        return StoredInbox("this actor", None)

    @staticmethod
    def _create_future() -> pykka.Future[Any]:
        return Reply()

    def _start_actor_loop(self) -> None:
        self.actor_stopped.clear()
        self.on_start()  # There is no loop of its own: the dispatcher calls `receive`.
