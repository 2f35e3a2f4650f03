"""Another process's command, on a thread of the running node's process (see `_shortcut`).

The process may be a host's, so the command uses no stream, signal or relative path of it.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import threading
import time
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgpack
from typer.core import TyperGroup

from arknode.api.core import Synced
from arknode.cli import invocation, program, session
from arknode.cli._shortcut import PAYING, READING, SILENCE_SECONDS, overrides
from arknode.engine.link import Link, Parcel, Predicate
from arknode.engine.socket_client import SocketClient
from arknode.engine.sockets import Connection
from arknode.engine.threaded import ThreadedLink
from arknode.home.layout import read_store
from arknode.messages.codec import Record, decode
from arknode.messages.runtime import Post
from arknode.messages.wallet import Submit
from arknode.node import Node
from arknode.reader import Reader
from arknode.storage.reading import Hold

log = logging.getLogger("arknode.runtime")

CPU_SECONDS = 0.5
"""A longer command would hold up the node's own threads, so it goes back to its process."""
_BEAT_SECONDS = 0.25
_TURN_SECONDS = 0.2
_room = threading.BoundedSemaphore(16)
"""More at once would crowd out the node's own threads."""


class _Declined(BaseException):
    """No `except Exception` in a command may swallow it."""


def attend(host: ThreadedLink, directory: Path, client: Connection, request: bytes) -> bool:
    """False if it did not succeed. The client then does the command itself, and says why."""
    if not _room.acquire(blocking=False):
        return False
    try:
        args, given, settings = msgpack.unpackb(request)
        if settings != overrides():
            return False
        parser, visit = _parser(), _Visit(host, directory, client, given)
        with invocation.visiting(visit):
            invocation.begin(args)
            with parser.make_context("arknode", args, help_option_names=[]) as context:
                parser.invoke(context)
        client.send("done", msgpack.packb(visit.said))
    except (Exception, _Declined) as error:
        log.debug("left a command to its own process: %r", error)
        return False
    finally:
        _room.release()
    return True


@functools.cache
def _parser() -> TyperGroup:
    """It knows no option that prints by itself, or that names a file of the client's."""
    root = program.build((*READING, *PAYING))
    root.params = list(program.GLOBALS)
    root.commands = {name: root.commands[name] for name in (*READING, *PAYING)}
    for command in root.commands.values():
        hints = typing.get_type_hints(command.callback)
        command.params = [p for p in command.params if not _is_path(hints.get(p.name or ""))]
        command.callback = functools.partial(_if_agreed, command.callback)
    return root


def _is_path(hint: object) -> bool:
    return hint is Path or any(map(_is_path, typing.get_args(hint)))


def _if_agreed(command: Callable[..., object] | None, /, **arguments: Any) -> object:
    """The client chose this node by its own guess at the global options."""
    visit = invocation.visit()
    if not (command and isinstance(visit, _Visit) and visit.guessed == visit.given):
        raise _Declined
    return command(**arguments)


class _Visit(invocation.Visit):
    def __init__(
        self, host: ThreadedLink, directory: Path, client: Connection, guessed: object
    ) -> None:
        super().__init__(directory)
        self.host, self.guessed, self._client = host, guessed, client
        self.is_catching_up = self._has_posted = False
        self._beat_at = time.monotonic() + _BEAT_SECONDS
        self._cpu_ends = time.thread_time() + CPU_SECONDS

    def reader(self) -> Reader:
        """From outside, as `health` must judge the node."""
        client = SocketClient(self.directory)
        store = read_store(self.directory, functools.partial(self._hold, client))
        return Reader(Link(self.directory, store, client))

    def node(self) -> Node:
        # Whoever keeps the turn is another command, which must end first. This may be its node.
        with session.turn_lock().acquire(timeout=_TURN_SECONDS):
            return _VisitedNode(_Inside(self))

    def beat(self) -> None:
        """Show the client that it goes on, and end if the client has gone."""
        if time.thread_time() > self._cpu_ends:
            raise _Declined
        if time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + _BEAT_SECONDS
            self._tell("busy", self.doing)

    def announce(self, parcel: Parcel) -> None:
        """Only catching up is harmless to repeat. One request may follow, if the client has it."""
        if self.is_catching_up:
            return
        if self._has_posted or not isinstance(decode(parcel.body, Record), Submit):
            raise _Declined
        self._has_posted = True
        self._tell("posting", *parcel)
        if self._client.receive(SILENCE_SECONDS) != ["post it"]:
            raise _Declined

    @contextlib.contextmanager
    def _hold(self, client: SocketClient) -> Iterator[Hold]:
        """A hold is asked about after each page, so a long read beats too."""
        with client.hold() as hold:
            if hold is None:
                raise _Declined

            def stands() -> bool:
                self.beat()
                return hold.stands()

            yield Hold(hold.commit, stands)

    def _tell(self, *frame: object) -> None:
        try:
            self._client.send(*frame)
        except OSError:
            raise _Declined from None


class _Inside(Link):
    """For a payment, which waits for several commits: as the node's own threads do."""

    def __init__(self, visit: _Visit) -> None:
        super().__init__(visit.directory, visit.host.store)
        self.visit, self._host = visit, visit.host

    def is_running(self) -> bool:
        return self._host.is_running()

    def wait(self, predicate: Predicate, timeout: float | None) -> bool:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._host.wait(predicate, min(_BEAT_SECONDS, deadline - time.monotonic())):
            self.visit.beat()
            if time.monotonic() >= deadline:
                return False
        return True

    def close(self) -> None:
        self._hang_up()

    def _deliver(self, parcel: Parcel, deadline: float) -> None:
        self.visit.announce(parcel)
        self._host.dispatcher.post(Post(parcel.id, parcel.to, parcel.body)).get()


class _VisitedNode(Node):
    _link: _Inside

    def sync(self, timeout: float | None = None, *, full: bool = False) -> Synced:
        self._link.visit.is_catching_up = True
        try:
            return super().sync(timeout, full=full)
        finally:
            self._link.visit.is_catching_up = False
