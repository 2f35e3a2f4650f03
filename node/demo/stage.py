"""The demo's world: a devnet behind real HTTP, and two wallets in a scratch directory."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from arknode.demo.books import Books, expect
from arknode.devnet.server import Server, serve_in_background
from arknode.node import Node
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network

PATIENCE = 60


class Stage:
    def __init__(self, server: Server, directory: Path) -> None:
        self.server, self.books = server, Books()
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
        for wallet in self.wallets.values():
            wallet.sync(PATIENCE)

    def kill_during(self, name: str, *command: str) -> int:
        """Run a command as a real process, and kill it as its round's commitment is mined.

        The server tells nobody of the round's end until its block listeners have returned.
        """
        self.wallets[name].close()
        line = [sys.executable, "-m", "arknode", "--dir", str(self._directory / name), *command]
        struck = threading.Event()
        with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as child:

            def strike(block: object) -> None:
                child.kill()
                struck.set()

            try:
                forget = self.server.call(lambda devnet: devnet.chain.on_block(strike))
                child.wait(PATIENCE)
                self.server.call(lambda _: forget())
            finally:
                child.kill()
        expect(struck.wait(1), "the process ended before its round did")
        return child.pid

    def reopen(self, name: str) -> None:
        self.wallets[name] = Node.open(self._directory / name)

    def close(self) -> None:
        for wallet in self.wallets.values():
            wallet.close(wait=False)


@contextlib.contextmanager
def private_stage() -> Iterator[Stage]:
    with (
        _without_user_settings(),
        tempfile.TemporaryDirectory(prefix="arknode-demo-") as directory,
        serve_in_background() as server,
        contextlib.closing(Stage(server, Path(directory))) as stage,
    ):
        yield stage


@contextlib.contextmanager
def _without_user_settings() -> Iterator[None]:
    """The environment overrides a wallet's file, and could aim the demo at a real operator."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name[:8] == "ARKNODE_"}
    try:
        yield
    finally:
        os.environ.update(hidden)
