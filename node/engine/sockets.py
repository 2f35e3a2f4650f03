"""The two Unix sockets in a node's directory, and the frames that cross them.

A frame is a length in four bytes, then a msgpack list. A client sends one and reads the reply.

| Request                     | Reply                                                         |
|-----------------------------|---------------------------------------------------------------|
| `post`, id, address, body   | Nothing once the mail is on disk, or an error's code and text |
| `hold`                      | A commit, whose pages stay until `release` or a hang-up       |
| `release`                   | None is sent                                                  |
| `watch`, commit             | The latest commit, once it is another or a moment has passed  |
| `command`, installation, line | `busy` until `done` with its output, or else a hang-up      |

Before a command posts a payment it sends `posting`, and waits for the client's `post it`.
"""

from __future__ import annotations

import contextlib
import os
import socket
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack

COMMANDS, READS = "node.sock", "read.sock"
"""Only the first takes a `post` or a `command`, so that a file's mode can tell who may spend."""
MAX_FRAME = (32 << 20) + 4096
"""Room for the codec's longest message. Commands start without the codec."""
INSTALLATION = f"{os.path.realpath(__file__)!a} {os.stat(__file__).st_mtime_ns}"
"""A node that was started before an upgrade, or from another copy, has another."""
WATCH_SECONDS = 0.5
_MAX_PATH = 100
_CHUNK = 1 << 16

_open: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_after_fork() -> None:
    """A child's copy would keep a dead node looking alive, or share a parent's conversation."""
    for each in list(_open):
        each.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_after_fork)


def new_socket() -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise OSError(0, "this system has no Unix sockets")
    made = socket.socket(socket.AF_UNIX)
    _open.add(made)
    return made


@contextlib.contextmanager
def address(directory: Path, name: str) -> Iterator[str]:
    """A socket's path has room for about a hundred bytes, so a longer one goes by another way."""
    if len(os.fsencode(directory / name)) <= _MAX_PATH:
        yield str(directory / name)
    elif os.path.isdir("/proc/self/fd"):
        descriptor = os.open(directory, os.O_PATH)
        try:
            yield f"/proc/self/fd/{descriptor}/{name}"
        finally:
            os.close(descriptor)
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(directory.absolute(), f"{short}/d")
            yield f"{short}/d/{name}"


class Connection:
    """Raises `TimeoutError`, after which it may be asked again, or another `OSError` at its end."""

    def __init__(self, connected: socket.socket) -> None:
        _open.add(connected)
        self._socket = connected
        self._unsent = memoryview(b"")
        self._received = bytearray()

    def send(self, *frame: object) -> None:
        """What does not fit at once goes out during `receive`."""
        data = msgpack.packb(frame)
        self._unsent = memoryview(bytes(self._unsent) + len(data).to_bytes(4, "big") + data)
        with contextlib.suppress(TimeoutError):
            self._flush(time.monotonic())

    def receive(self, seconds: float) -> list[Any]:
        deadline = time.monotonic() + seconds
        self._flush(deadline)
        size = int.from_bytes(self._fill(4, deadline), "big")
        if size > MAX_FRAME:
            raise ConnectionError("the frame is too long")
        data = self._fill(4 + size, deadline)[4:]
        del self._received[: 4 + size]
        with contextlib.suppress(ValueError, msgpack.UnpackException):
            if isinstance(frame := msgpack.unpackb(data, max_array_len=8, max_map_len=0), list):
                return frame
        raise ConnectionError("the frame is malformed")

    def reply(self, seconds: float) -> list[Any] | None:
        """None if no whole frame has come yet."""
        with contextlib.suppress(TimeoutError):
            return self.receive(seconds)
        return None

    def is_open(self) -> bool:
        try:
            self._socket.settimeout(0)
            return bool(self._socket.recv(1, socket.MSG_PEEK))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def hang_up(self) -> None:
        """From any thread. It wakes one that is waiting."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    def _flush(self, deadline: float) -> None:
        while self._unsent:
            with self._until(deadline):
                self._unsent = self._unsent[self._socket.send(self._unsent) :]

    def _fill(self, size: int, deadline: float) -> bytearray:
        while len(self._received) < size:
            with self._until(deadline):
                if not (data := self._socket.recv(_CHUNK)):
                    raise ConnectionError("the other end has hung up")
            self._received += data
        return self._received[:size]

    @contextlib.contextmanager
    def _until(self, deadline: float) -> Iterator[None]:
        self._socket.settimeout(max(0.0, deadline - time.monotonic()))
        try:
            yield
        except BlockingIOError:
            raise TimeoutError from None
