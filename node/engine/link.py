"""How the public API reaches a store, and the node that writes it: here, another process's."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from arknode.engine.socket_client import AWAY_SECONDS, SocketClient
from arknode.engine.sockets import COMMANDS, WATCH_SECONDS
from arknode.home.key_file import key_file
from arknode.home.layout import STORE, read_store
from arknode.messages.codec import MAX_MESSAGE, Record, encode
from arknode.messages.errors import InvalidInput, NotRunning, Timeout, error_for
from arknode.storage import runtime as tables
from arknode.storage.balance import node_time
from arknode.storage.pulse import FROZEN_SECONDS, Pulse, read_pulse
from arknode.storage.reading import Overtaken, ReadOnlyStore
from arknode.storage.store import DATA_FILE, Store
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
"""For a node that is silent or away. It is longer than `health` waits, as it may be starting."""
_RESEND_SECONDS = tables.REMEMBER_SECONDS / 2
"""A caller that was suspended for longer may hold an id that the node has forgotten."""
_STORED = "; the request is stored, and runs at its next start"
_UNKNOWN = "; the request may be stored, so repeat it only under its key"


class Parcel(NamedTuple):
    """Mail on its way to a node, with what it takes to learn later whether it got there."""

    id: str
    to: str
    body: bytes
    began: float
    file: int | None


class _Calls(threading.local):
    sent = 0
    deadline: float | None = None
    """Of the `ask` that this thread is in, which pykka does not pass to an inbox."""


class Link:
    """To a store, and to whichever other process runs its node. Commands go through its socket."""

    runs_node = False
    timeout: float | None = None
    """For each wait that is given none."""
    awaits_node = False
    """Whether a command that finds no node waits for one."""

    def __init__(
        self, directory: Path, store: Store | ReadOnlyStore, client: SocketClient | None = None
    ) -> None:
        self.directory, self.store = directory, store
        self.calls = _Calls()
        self._client = client or SocketClient(directory)
        self._remote: DurableActor | None = None

    @classmethod
    def to(cls, directory: Path) -> Self:
        with contextlib.ExitStack() as on_error:
            client = on_error.enter_context(contextlib.closing(SocketClient(directory)))
            link = cls(directory, read_store(directory, client.hold), client)
            on_error.pop_all()
        return link

    @classmethod
    def connect(cls, directory: Path, timeout: float | None, wait: bool) -> Self:
        """With `wait`, the node need not be running yet, nor even have made its store."""
        if timeout is not None and timeout <= 0:
            raise InvalidInput("a timeout is a number of seconds above zero")
        deadline = _deadline(timeout or _GIVE_UP_SECONDS)
        while wait and not os.path.exists(directory / STORE / DATA_FILE) and _left(deadline):
            time.sleep(AWAY_SECONDS)
        link = cls.to(directory)
        link.timeout, link.awaits_node = timeout, wait
        is_wallet = os.path.exists(directory / key_file(directory))
        if wait:  # The first start lists a host's actors.
            link.wait(lambda view: is_wallet or not tables.KINDS.is_empty(view), _left(deadline))
        if not (wait or link.is_running()):
            link.close()
            raise NotRunning(f"no node is running in {directory}: start one with `arknode run`")
        return link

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
        return self._client.is_listening()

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
        self.calls.deadline = None if patience is None else _deadline(patience)
        try:
            return self._send(to, message, key, lambda ref, sent: ref.ask(sent, timeout=patience))
        finally:
            self.calls.deadline = None

    def see_through(self, parcel: Parcel) -> Record | None:
        """The answer to an `ask` that another link may or may not have delivered."""
        is_stored = functools.partial(self._is_stored, parcel)
        if not self.holds(is_stored):
            self._await_node(math.inf, _UNKNOWN)
            if not self.holds(is_stored):
                self._deliver(parcel, math.inf)
        return self._answer(parcel.id, None)

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        """False if it is still untrue after `timeout` seconds."""
        deadline = _deadline(self.timeout if timeout is None else timeout)
        while True:
            seen = self.store.synced if isinstance(self.store, ReadOnlyStore) else -1
            if self.holds(predicate):
                return True
            if damage := self.store.damage():  # No node can make it true.
                raise damage
            if not _left(deadline):
                if timeout is None:
                    raise Timeout(f"the node has not finished in {self.timeout:g} s; it goes on")
                return False
            self._client.await_commit(seen, _left(deadline))

    def holds(self, predicate: Predicate) -> bool:
        """The predicate may be asked more than once."""
        store = self.store
        read = store.glance if isinstance(store, ReadOnlyStore) else store.read
        while True:
            with contextlib.suppress(Overtaken), read() as view:
                return predicate(view)

    def close(self) -> None:
        self._hang_up()
        self.store.close()

    def _hang_up(self) -> None:
        if self._remote:
            self._remote.actor_stopped.set()
        self._client.close()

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
        body = encode(message, MAX_MESSAGE)
        id = secrets.token_hex(16) if key is None else tables.keyed_id(key, to, body)
        deadline = self.calls.deadline or _deadline(self.timeout)
        self._await_node(deadline, "", self.awaits_node)
        self.calls.sent += 1
        self._deliver(Parcel(id, to, body, time.time(), self._file_id()), deadline)
        if envelope.reply_to:
            envelope.reply_to.set_get_hook(functools.partial(self._answer, id))

    def _is_stored(self, parcel: Parcel, view: View) -> bool:
        from arknode.storage.backup import stale_copy

        if tables.SEEN.has(view, parcel.id):
            return True
        is_forgotten = time.time() > parcel.began + _RESEND_SECONDS
        if stale_copy(view) or parcel.file != self._file_id() or is_forgotten:
            raise NotRunning(f"the store cannot tell what became of this call{_UNKNOWN}")
        return False

    def _deliver(self, parcel: Parcel, deadline: float) -> None:
        """A node handles an id once, so mail that met a restart is sent again."""
        is_stored = functools.partial(self._is_stored, parcel)
        give_up = deadline
        while not self._hand_over(*parcel[:3], deadline) and not self.holds(is_stored):
            give_up = _deadline(_GIVE_UP_SECONDS) if give_up == math.inf else give_up
            time.sleep(AWAY_SECONDS)
            self._await_node(give_up, _UNKNOWN)
            if not _left(give_up):
                raise NotRunning(f"the node in {self.directory} takes no commands{_UNKNOWN}")
            if self.holds(is_stored):
                break

    def _hand_over(self, id: str, to: str, body: bytes, deadline: float) -> bool:
        """False if the node went away before it said that the mail is on disk."""
        try:
            with self._client.connection(COMMANDS) as connection:
                connection.send("post", id, to, body)
                while (reply := connection.reply(min(WATCH_SECONDS, _left(deadline)))) is None:
                    self._need_pulse(_UNKNOWN)
                    if not _left(deadline):
                        raise TimeoutError
        except OSError:
            if _left(deadline):
                return False
            raise Timeout(f"the node has not answered in time{_UNKNOWN}") from None
        if reply and reply[0] not in NotRunning.codes:
            raise error_for(*reply)
        return not reply

    def _answer(self, id: str, timeout: float | None) -> Record | None:
        import pykka

        answer = None

        def is_answered(view: View) -> bool:
            nonlocal answer
            return (answer := tables.answer_to(view, id)) is not None

        deadline = self.calls.deadline or _deadline(self.timeout if timeout is None else timeout)
        while not self.wait(is_answered, min(1.0, _left(deadline))):
            self._await_node(deadline, _STORED)
            if not _left(deadline):
                raise pykka.Timeout(f"{timeout} seconds")
        if answer and answer.problem:
            raise answer.problem.error()
        return answer.value if answer else None

    def _await_node(self, deadline: float, note: str, patient: bool = True) -> None:
        if deadline == math.inf:
            deadline = _deadline(_GIVE_UP_SECONDS)
        if not self.is_running() and not (
            patient and self.wait(lambda _: self.is_running(), _left(deadline))
        ):
            raise NotRunning(f"no node is running in {self.directory}{note}")
        self._need_pulse(note)

    def _need_pulse(self, note: str) -> None:
        if (pulse := self.pulse()).silence > _GIVE_UP_SECONDS:
            raise NotRunning(f"{pulse.complaint}{note}")

    def _file_id(self) -> int | None:
        with contextlib.suppress(OSError):
            return os.stat(self.store.path / DATA_FILE).st_ino
        return None


def _deadline(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _left(deadline: float) -> float:
    return max(0.0, deadline - time.monotonic())
