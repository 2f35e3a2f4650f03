"""How the public API reaches a store, and the node that writes it: here, another process's."""

from __future__ import annotations

import contextlib
import functools
import math
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arknode.home.layout import open_store
from arknode.messages.codec import Record, encode
from arknode.messages.errors import NotRunning, Timeout
from arknode.storage import runtime as tables
from arknode.storage.balance import node_time
from arknode.storage.lock import DirectoryLock
from arknode.storage.pulse import FROZEN_SECONDS, Pulse, read_pulse
from arknode.storage.store import MapGrown, Store
from arknode.storage.txn import View

if TYPE_CHECKING:
    import pykka
    from pykka._envelope import Envelope

    from arknode.actors.flow import Flows
    from arknode.actors.policy import Policy
    from arknode.actors.runtime.actor import DurableActor
    from arknode.actors.runtime.dispatcher import Dispatcher

Predicate = Callable[[View], bool]
_GIVE_UP_SECONDS = 4 * FROZEN_SECONDS
"""A caller waits for a silent node longer than `health` does, as it may only be starting."""
_FIRST_POLL, _LAST_POLL = 0.002, 0.05


class Link:
    """To a store, and to whichever other process runs its node. Commands go through the store."""

    runs_node = False

    def __init__(self, directory: Path, store: Store) -> None:
        self.directory, self.store = directory, store
        self._remote: DurableActor | None = None

    @classmethod
    def to(cls, directory: Path) -> Link:
        return cls(directory, open_store(directory))

    @functools.cached_property
    def flows(self) -> Flows:
        """A host's own flows are known only in the process that runs them."""
        from arknode.engine.wiring import own_flows  # It loads every actor, which takes a while.

        return own_flows()

    def now(self, view: View | None = None) -> float:
        """The node's time. Pass the view that you hold, if any."""
        if view is not None:
            return node_time(view, time.time())
        with self.store.read() as fresh:
            return self.now(fresh)

    def is_running(self) -> bool:
        return DirectoryLock(self.directory).is_held_elsewhere()

    def pulse(self) -> Pulse:
        """Of a node that is running."""
        return read_pulse(self.directory)

    def inside(self) -> tuple[Dispatcher, Policy] | None:
        """The node itself, where this process runs it."""
        return None

    def actor(self, address: str) -> pykka.ActorRef[Any]:
        """All mail from outside a turn goes through one of these."""
        if inside := self.inside():
            return inside[0].ref(address)
        if self._remote is None:
            from arknode.engine.remote import RemoteActor  # Reading commands do without pykka.

            self._remote = RemoteActor()
        return self._remote.ref_at(address, self._post)

    def tell(self, to: str, message: Record, key: str | None = None) -> None:
        """Returns once the message is on disk."""
        self._send(to, message, key, lambda ref, sent: ref.tell(sent))

    def ask(
        self, to: str, message: Record, timeout: float | None = None, key: str | None = None
    ) -> Record | None:
        """Returns once the message is handled and its outcome is on disk."""
        patience = timeout and min(timeout, threading.TIMEOUT_MAX)
        return self._send(to, message, key, lambda ref, sent: ref.ask(sent, timeout=patience))

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        """False if it is still untrue after `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        pause = _FIRST_POLL
        while not self.holds(predicate):
            if damage := self.store.damage():  # No node can make it true.
                raise damage
            if deadline is not None and time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 1.5, _LAST_POLL)
        return True

    def holds(self, predicate: Predicate) -> bool:
        with self.store.read() as view:
            return predicate(view)

    def close(self) -> None:
        if self._remote:
            self._remote.actor_stopped.set()
        self.store.close()

    def _send(
        self,
        to: str,
        message: Record,
        key: str | None,
        send: Callable[[pykka.ActorRef[Any], object], Any],
    ) -> Record | None:
        """With our errors in place of pykka's."""
        import pykka

        from arknode.actors.runtime.actor import Keyed

        try:
            reply: Record | None = send(
                self.actor(to), message if key is None else Keyed(message, key)
            )
        except pykka.Timeout:
            raise Timeout(f"{to} has not answered yet; the request goes on") from None
        except pykka.ActorDeadError:
            why = inside[0].closed_because if (inside := self.inside()) else "the node is closed"
            raise NotRunning(f"{why}; the request was not stored") from None
        return reply

    def _post(self, to: str, envelope: Envelope[Any]) -> None:
        from arknode.actors.runtime.actor import unwrap

        message, key = unwrap(envelope)
        self._need_node("")
        id = secrets.token_hex(16) if key is None else tables.keyed_id(key, to, encode(message))
        while True:
            with contextlib.suppress(MapGrown):
                with self.store.write() as txn:
                    tables.leave_post(txn, id, to, message)
                break
        if envelope.reply_to:
            envelope.reply_to.set_get_hook(functools.partial(self._answer, id))

    def _answer(self, id: str, timeout: float | None) -> Record | None:
        import pykka

        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self.wait(
            lambda view: tables.answer_to(view, id) is not None,
            min(1.0, deadline - time.monotonic()),
        ):
            self._need_node("; the request is stored, and runs at its next start")
            if time.monotonic() >= deadline:
                raise pykka.Timeout(f"{timeout} seconds")
        with self.store.read() as view:
            answer = tables.answer_to(view, id)
        if answer and answer.problem:
            raise answer.problem.error()
        return answer.value if answer else None

    def _need_node(self, note: str) -> None:
        if not self.is_running():
            raise NotRunning(f"no node is running in {self.directory}{note}")
        if (pulse := self.pulse()).silence > _GIVE_UP_SECONDS:
            raise NotRunning(f"{pulse.complaint}{note}")
