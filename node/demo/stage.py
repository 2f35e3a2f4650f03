"""The demo's world: a devnet behind real HTTP, and two wallets in a scratch directory."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from arknode.api.operation import Operation
from arknode.api.views import Movement
from arknode.demo.books import Books, expect
from arknode.devnet.operator.context import Context, Service
from arknode.devnet.server import Server, serve_in_background
from arknode.node import Node
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network

PATIENCE = 60
_MOST_BLOCKS = 20
_WEEK_OF_BLOCKS = 1_008  # Mining a whole skipped month would take most of the demo's time.


class _Tripwire(Service):
    """Acts once, when the next batch is complete and before the server can tell anybody."""

    def __init__(self, context: Context, action: Callable[[], None]) -> None:
        super().__init__(context)
        self._action, self._batches = action, len(context.records.commitments)
        self.sprung = threading.Event()

    def tick(self) -> None:
        if len(self.context.records.commitments) > self._batches and not self.sprung.is_set():
            self._action()
            self.sprung.set()


class Stage:
    def __init__(self, server: Server, directory: Path) -> None:
        self.server, self.books = server, Books()
        self.profile = server.call(lambda devnet: devnet.profile)
        self.wallets: dict[str, Node] = {}
        self._directory = directory

    @property
    def alice(self) -> Node:
        return self.wallets["alice"]

    @property
    def bob(self) -> Node:
        return self.wallets["bob"]

    def create(self, name: str) -> None:
        self.wallets[name] = Node.create(
            self._directory / name, operator=self.server.url, esplora=self.server.esplora_url
        )

    def fund(self, address: str, sats: int) -> None:
        script = onchain_script(address, Network.REGTEST)
        self.books.funding.append(self.server.call(lambda net: net.chain.fund(script, sats)))

    def advance(self, seconds: float) -> None:
        self.server.call(lambda devnet: devnet.advance(seconds))

    def sync(self) -> None:
        """Where blocks are timed, skip to the next for as long as a transaction waits for it."""
        for _ in range(_MOST_BLOCKS):
            for wallet in self.wallets.values():
                wallet.sync(PATIENCE)
            if not (self.profile.block_seconds and self.server.call(lambda d: d.chain.mempool())):
                return
            self.advance(self.profile.block_seconds)

    def sync_until(self, done: Callable[[], bool]) -> None:
        """For what another party does in its own time."""
        deadline = time.monotonic() + PATIENCE
        while not done():
            expect(time.monotonic() < deadline, "the other party never did its part")
            time.sleep(0.05)
            self.sync()

    def finish(self, operation: Operation) -> Movement:
        if self.profile.block_seconds:
            self.sync()
        return operation.result(PATIENCE)

    def kill_during(self, name: str, *command: str) -> int:
        """Run a command as a real process, and kill it as its round's commitment goes out."""
        self.wallets[name].close()
        line = [sys.executable, "-m", "arknode", "--dir", str(self._directory / name), *command]
        with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as child:
            try:
                lay = partial(_Tripwire, action=child.kill)
                wire = self.server.call(lambda devnet: devnet.operator.extend(lay))
                child.wait(PATIENCE)
            finally:
                child.kill()
        expect(wire.sprung.wait(1), "the process ended before its round did")
        return child.pid

    def reopen(self, name: str) -> None:
        self.wallets[name] = Node.open(self._directory / name)

    def close(self) -> None:
        for wallet in self.wallets.values():
            wallet.close(wait=False)


@contextlib.contextmanager
def private_stage(like: str | None = None) -> Iterator[Stage]:
    with (
        _without_user_settings(),
        tempfile.TemporaryDirectory(prefix="arknode-demo-") as directory,
        serve_in_background(like=like) as server,
        contextlib.closing(Stage(server, Path(directory))) as stage,
    ):
        server.call(lambda devnet: setattr(devnet.chain, "max_backlog", _WEEK_OF_BLOCKS))
        yield stage


@contextlib.contextmanager
def _without_user_settings() -> Iterator[None]:
    """The environment overrides a wallet's file, and could aim the demo at a real operator."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name[:8] == "ARKNODE_"}
    try:
        yield
    finally:
        os.environ.update(hidden)
