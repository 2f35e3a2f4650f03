"""Another process's end of a node's sockets."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from arknode.engine import sockets
from arknode.engine.sockets import COMMANDS, READS, WATCH_SECONDS, Connection
from arknode.messages.errors import Refused
from arknode.storage.reading import Hold

HOLD_SECONDS = 2.0
"""After that a read goes on without a hold: a node that does not answer is not writing either."""
AWAY_SECONDS = 0.1
"""Between looks for a node that is away."""
_KEPT = 4


class SocketClient:
    """Each thread has a connection to itself while it talks. A few are kept for the next."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        self._idle: dict[str, deque[Connection]] = {COMMANDS: deque(), READS: deque()}
        self._silent_until = 0.0
        self._closed = False

    def is_listening(self) -> bool:
        try:
            with self.connection(READS):
                return True
        except OSError as error:
            return isinstance(error, BlockingIOError)  # Its queue is full.

    @contextlib.contextmanager
    def connection(self, name: str) -> Iterator[Connection]:
        """One that is left by an exception may be in mid-frame, so it is not used again."""
        connection, idle = self._take(name), self._idle[name]
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if self._closed or len(idle) >= _KEPT:
            connection.close()
        else:
            idle.append(connection)

    @contextlib.contextmanager
    def hold(self) -> Iterator[Hold | None]:
        with contextlib.ExitStack() as stack:
            hold = None
            if time.monotonic() >= self._silent_until:
                try:
                    with contextlib.ExitStack() as asking:
                        connection = asking.enter_context(self.connection(READS))
                        connection.send("hold")
                        hold = Hold(connection.receive(HOLD_SECONDS)[0], connection.is_open)
                        stack.push(asking.pop_all())
                except TimeoutError:
                    self._silent_until = time.monotonic() + HOLD_SECONDS
                except (OSError, Refused):
                    pass
            yield hold
            if hold:
                with contextlib.suppress(OSError):
                    connection.send("release")

    def await_commit(self, seen: int, seconds: float) -> None:
        """Returns once the node's latest commit is not `seen`, or after a moment at most."""
        try:
            with self.connection(READS) as connection:
                connection.send("watch", seen)
                connection.receive(min(seconds, 2 * WATCH_SECONDS))
        except TimeoutError:
            pass
        except (OSError, Refused):
            time.sleep(min(seconds, AWAY_SECONDS))

    def close(self) -> None:
        self._closed = True
        for idle in self._idle.values():
            with contextlib.suppress(IndexError):
                while True:
                    idle.pop().close()

    def _take(self, name: str) -> Connection:
        with contextlib.suppress(IndexError):
            while not (kept := self._idle[name].pop()).is_open():
                kept.close()
            return kept
        with contextlib.ExitStack() as on_error:
            fresh = on_error.enter_context(sockets.new_socket())
            fresh.settimeout(0)
            try:
                with sockets.address(self._directory, name) as address:
                    fresh.connect(address)
            except PermissionError:
                message = f"this user may not use {self._directory / name}"
                raise Refused(message, "permission_denied") from None
            on_error.pop_all()
        return Connection(fresh)
