"""How a command reaches its wallet."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from arknode.cli import invocation, output, secret
from arknode.engine.shutdown import interrupt as interrupt
from arknode.engine.shutdown import on_stop as on_stop
from arknode.messages.errors import AlreadyRunning, NotFound, Timeout, Unreachable

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from arknode.messages.runtime import Problem
    from arknode.node import Node
    from arknode.reader import Reader

TURN_SECONDS = 30
"""How long a command waits for another to end, before it hands that one its request."""
CATCH_UP_SECONDS = 20
BUSY_NODE_SECONDS = 3
"""A running node keeps up by itself, and a busy one might never fall quiet."""


def reader() -> Reader:
    """The store alone, as a context manager: no passphrase, lock or network."""
    if (url := invocation.url()) is not None:
        return _remote(url)
    from arknode.reader import Reader

    if visit := invocation.visit():
        return visit.reader()
    return Reader.of(invocation.directory())


@contextlib.contextmanager
def node(*, catch_up: bool = False, automatic: bool = False) -> Iterator[Node]:
    """A node for one command: its own, or the one that is running.

    `catch_up` first reads the chain and the operator, as far as they answer. `automatic` lets
    it start the refreshes that are due, if its settings do.
    """
    if (url := invocation.url()) is not None:
        with _remote(url) as remote, on_stop(interrupt):
            yield remote
        return
    with contextlib.ExitStack() as queue:
        if visit := invocation.visit():
            opened = visit.node()
        else:
            queue.enter_context(turn())
            opened = _open(automatic)
        with using(opened):
            if not opened.runs_here:
                queue.close()
            if catch_up:
                _catch_up(opened, CATCH_UP_SECONDS)
            yield opened


@contextlib.contextmanager
def using(opened: Node) -> Iterator[None]:
    """Close it in good order, however the command ends."""
    try:
        with on_stop(interrupt):
            yield
            if (mirror := opened.mirror.status()) and mirror.problem:
                output.warn(mirror.problem.message)
    finally:
        close(opened)


@contextlib.contextmanager
def online(key: str | None = None) -> Iterator[Node]:
    """A node that has caught up, for a command that needs the operator.

    With the operator away it refuses, as a payment that went out days later would be a surprise.
    A repeat under a known `key` only reads the first outcome, so it needs nobody.
    """
    with node() as opened:
        for problem in _catch_up(opened, None):
            if problem.code == "operator_unreachable" and not _is_known(opened, key):
                raise Unreachable(f"{problem.message}; nothing was changed", problem.code)
        yield opened


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """Commands queue here, so that whoever holds the node's lock after that is there to stay."""
    from arknode.engine.link import Link

    Link.to(invocation.directory()).close()  # The lock would create a mistyped directory.
    lock = turn_lock()
    with contextlib.suppress(OSError), output.progress("Waiting for another command to finish"):
        lock.acquire(timeout=TURN_SECONDS)
    try:
        yield
    finally:
        lock.release()


def turn_lock() -> BaseFileLock:
    from filelock import FileLock

    return FileLock(invocation.directory() / "command.lock", mode=0o600)


def close(opened: Node) -> None:
    with output.progress("Finishing; a round that has begun must end first"):
        opened.close()


def is_running() -> bool:
    if invocation.url() is not None:
        return True
    from arknode.engine.socket_client import SocketClient

    with contextlib.closing(SocketClient(invocation.directory())) as client:
        return client.is_listening()


def _remote(url: str) -> Node:
    from arknode.node import Node

    if "://" not in url:
        raise invocation.usage("--url takes a URL, such as https://HOST:8400")
    if "token" not in invocation.given:  # A pipe can be read only once.
        file = invocation.given.get("token_file")
        found = secret.given(None if file is None else Path(str(file)), "ARKNODE_TOKEN")
        invocation.given["token"] = (found or "").strip()
    ca, insecure = os.environ.get("ARKNODE_CA_FILE"), os.environ.get("ARKNODE_INSECURE") == "1"
    return Node.connect(url, token=str(invocation.given["token"]), ca=ca or None, insecure=insecure)


def _open(automatic: bool) -> Node:
    from arknode.cli._standby import Standby
    from arknode.node import Node

    directory = invocation.directory()
    if not is_running():
        with contextlib.suppress(AlreadyRunning):
            unasked = None if automatic else False
            return Node.open(directory, passphrase=secret.passphrase(), automatic=unasked)
    return Node(Standby.to(directory))


def _catch_up(opened: Node, seconds: float | None) -> tuple[Problem, ...]:
    with contextlib.suppress(Timeout), output.progress("Catching up"):
        return opened.sync(seconds if opened.runs_here else BUSY_NODE_SECONDS).problems
    return ()


def _is_known(opened: Node, key: str | None) -> bool:
    with contextlib.suppress(NotFound):
        return bool(key and opened.operation(key=key))
    return False
