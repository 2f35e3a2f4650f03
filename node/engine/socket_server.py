"""The node's end of its sockets. A client has a thread, which holds nothing that the node needs."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.engine import sockets
from arknode.engine.sockets import COMMANDS, READS, WATCH_SECONDS, Connection
from arknode.messages.errors import ArknodeError
from arknode.messages.runtime import Post, Problem
from arknode.storage import pulse
from arknode.storage.store import DATA_FILE

log = logging.getLogger("arknode.runtime")

MAX_CLIENTS = 200
"""Connections on each socket. Both together stay well within the usual 1,024 descriptors."""
IDLE_SECONDS = 10.0
"""A client with nothing to say is dropped, and connects again when it has."""
MAX_GROWTH = 64 << 20
"""Bytes by which the file may grow for a reader's sake."""
_CHECK_SECONDS = 0.05

AwaitCommit = Callable[[Callable[[], bool], float], object]
OnCommand = Callable[[Connection, bytes], bool]
"""Does a command line for a client. If it gives False, the client is hung up on."""


class SocketServer:
    """For the holder of the directory's lock, so any socket that is there already is stale."""

    def __init__(self, directory: Path) -> None:
        """Clients can connect at once, and are answered from `serve` on."""
        self._directory = directory
        self._changed = threading.Condition()
        self._clients: dict[str, set[Connection]] = {COMMANDS: set(), READS: set()}
        self._listeners: dict[str, socket.socket] = {}
        self._closed = False
        try:
            for name in self._clients:
                self._listen(name)
        except OSError as error:  # The coins need their node more than its clients do.
            log.warning("no other process can use the node in %s: %s", directory, error)

    def serve(
        self, dispatcher: Dispatcher, await_commit: AwaitCommit, on_command: OnCommand
    ) -> None:
        self._dispatcher, self._store = dispatcher, dispatcher.store
        self._await_commit, self._on_command = await_commit, on_command
        self._share()
        for name, listener in self._listeners.items():
            _spawn(self._accept, name, listener)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for client in set().union(*self._clients.values()):
                client.hang_up()
            self._changed.notify_all()
        while self._listeners:
            name, listener = self._listeners.popitem()
            with contextlib.suppress(OSError):
                (self._directory / name).unlink()
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def _listen(self, name: str) -> None:
        path = self._directory / name
        path.unlink(missing_ok=True)
        with contextlib.ExitStack() as on_error, sockets.address(self._directory, name) as address:
            listener = on_error.enter_context(sockets.new_socket())
            listener.bind(address)
            path.chmod(0o600)  # Nobody can connect before `listen`, whatever the umask was.
            listener.listen(socket.SOMAXCONN)
            on_error.pop_all()
        self._listeners[name] = listener

    def _share(self) -> None:
        """The store's group may read through us if it may read the file, and post if write it."""
        with contextlib.suppress(OSError):
            store = (self._store.path / DATA_FILE).stat()
            rights = ((READS, 0o040, 0o660), (pulse.FILE, 0o040, 0o640), (COMMANDS, 0o020, 0o660))
            for name, right, mode in rights:
                if store.st_mode & right:
                    os.chown(self._directory / name, -1, store.st_gid)
                    (self._directory / name).chmod(mode)

    def _accept(self, name: str, listener: socket.socket) -> None:
        """Those beyond the limit wait in the kernel's queue."""
        clients = self._clients[name]
        while not self._closed:
            try:
                client = Connection(listener.accept()[0])
            except OSError:  # Closed, or out of descriptors.
                with self._changed:
                    self._changed.wait_for(lambda: self._closed, 1)
                continue
            with self._changed:
                clients.add(client)
                try:
                    _spawn(self._attend, name, client)
                except RuntimeError:  # Out of threads.
                    self._drop(name, client)
                self._changed.wait_for(lambda: self._closed or len(clients) < MAX_CLIENTS)

    def _attend(self, name: str, client: Connection) -> None:
        try:
            while not self._closed:
                match client.receive(IDLE_SECONDS):
                    case ["post", str(id), str(to), bytes(body)] if name == COMMANDS:
                        client.send(*self._post(Post(id, to, body)))
                    case ["command", sockets.INSTALLATION, bytes(line)] if name == COMMANDS:
                        if not self._on_command(client, line):
                            break
                    case ["hold"]:
                        self._hold(client)
                    case ["watch", int(seen)]:
                        self._watch(client, seen)
                    case _:
                        break
        except (OSError, ArknodeError) as error:
            log.debug("dropped a client: %s", error)
        finally:
            self._drop(name, client)

    def _drop(self, name: str, client: Connection) -> None:
        with self._changed:
            self._clients[name].discard(client)
            client.close()
            self._changed.notify_all()

    def _post(self, post: Post) -> tuple[str, ...]:
        try:
            self._dispatcher.post(post).get()
        except ArknodeError as error:
            problem = Problem.of(error)
            return problem.code, problem.message
        return ()

    def _watch(self, client: Connection, seen: int) -> None:
        self._await_commit(lambda: self._store.last_commit() != seen, WATCH_SECONDS)
        client.send(self._store.last_commit())

    def _hold(self, client: Connection) -> None:
        """Unless the client lets go, it is hung up on before any of its pages can be reused."""
        with self._store.hold(MAX_GROWTH) as (commit, is_in_the_way):
            try:
                client.send(commit)
                while not is_in_the_way():
                    if client.reply(_CHECK_SECONDS) == ["release"]:
                        return
                raise ConnectionError("it held a snapshot for too long")
            except BaseException:
                client.hang_up()
                raise


def _spawn(work: Callable[..., None], *args: object) -> None:
    threading.Thread(target=work, args=args, name="arknode-socket", daemon=True).start()
