"""A development network in a process of its own, and real nodes that reach it over HTTP."""

from __future__ import annotations

import contextlib
import multiprocessing
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from arknode import Node
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut

NINETY_DAYS = 7_776_256
WAIT = 600
"""Seconds after which anything that is waited for counts as stuck."""


class Stage:
    def __init__(self, scratch: Path, pipe: Connection) -> None:
        self._scratch, self._pipe = scratch, pipe
        self.operator_url: str = pipe.recv()
        self.esplora_url = f"{self.operator_url}/esplora"

    def wallet(self, name: str, **options: Any) -> Node:
        urls = {"operator": self.operator_url, "esplora": self.esplora_url}
        return Node.create(self._scratch / name, **urls | options)

    def grant(self, address: str, sats: int, count: int = 1, per_leaf: int = 1) -> None:
        """One real, confirmed batch with that many VTXOs."""
        self.call(_grant, [TxOut(sats, ArkAddress.decode(address).script)] * count, per_leaf)

    def mine(self) -> None:
        self.call(_mine)

    def advance(self, seconds: float) -> None:
        self.call(_advance, seconds)

    def configure(self, **settings: Any) -> None:
        self.call(_configure, settings)

    def failed_batches(self) -> int:
        return int(self.call(_failed_batches))

    def cpu_seconds(self) -> float:
        """The operator's so far. It answers even while it has requests to serve."""
        return float(self.call(None))

    def call(self, function: Callable[..., Any] | None, *arguments: Any) -> Any:
        """Run a function of the devnet in its process."""
        self._pipe.send((function, arguments))
        return self._pipe.recv()


@contextlib.contextmanager
def stage(scratch: Path, clock: str = "shifted", **settings: Any) -> Iterator[Stage]:
    """The operator keeps nothing on disk, so every sync that is timed is a wallet's."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, clock, settings), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Stage(scratch, ours)
    finally:
        ours.close()
        process.join(5)
        process.kill()


def check(condition: bool, otherwise: str) -> None:
    """A figure counts only if the work behind it was really done."""
    if not condition:
        raise RuntimeError(otherwise)


def expect(node: Node, spendable: int) -> None:
    """Catch up, and hold exactly that much."""
    problems, held = node.sync(WAIT).problems, node.balance().spendable
    check(held == spendable, f"the wallet can spend {held} sat, not {spendable}: {problems}")


def file_size(node: Node) -> int:
    return next(node.directory.rglob("data.mdb")).stat().st_size


def _serve(pipe: Connection, clock: str, settings: dict[str, Any]) -> None:
    from arknode.devnet.operator import Settings
    from arknode.devnet.server import serve_in_background

    with serve_in_background(clock=clock, settings=Settings(**settings)) as server:
        pipe.send(server.url)
        with contextlib.suppress(EOFError):
            while True:
                function, arguments = pipe.recv()
                if function is None:
                    pipe.send(time.process_time())
                    continue
                pipe.send(server.call(lambda devnet: function(devnet, *arguments)))  # noqa: B023


def _grant(devnet: Any, outputs: list[TxOut], per_leaf: int) -> None:
    devnet.operator.grant(outputs, per_leaf=per_leaf)


def _mine(devnet: Any) -> None:
    devnet.chain.mine(1)


def _advance(devnet: Any, seconds: float) -> None:
    devnet.advance(seconds)


def _configure(devnet: Any, settings: dict[str, Any]) -> None:
    devnet.operator.configure(**settings)


def _failed_batches(devnet: Any) -> int:
    return sum(bool(batch.failure) for batch in devnet.operator.records.batches.values())
