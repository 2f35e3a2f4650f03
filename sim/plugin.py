"""pytest fixtures for programs that embed a node. They need the `devnet` extra only when used."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from arknode.devnet.server import Server
    from arknode.node import Node
    from arknode.sim.world import World


@pytest.fixture
def ark_world(tmp_path: Path) -> Iterator[World]:
    """A network on simulated time. `ark_world.wallet(name)` gives a node that can be killed."""
    from arknode.sim.world import World

    with World(tmp_path / "ark-world") as world:
        yield world


@pytest.fixture
def ark_devnet() -> Iterator[Server]:
    """A development network over real HTTP on loopback, at `url` and `esplora_url`."""
    from arknode.devnet.server import serve_in_background

    with serve_in_background() as server:
        yield server


@pytest.fixture
def ark_node(ark_devnet: Server, tmp_path: Path) -> Iterator[Callable[..., Node]]:
    """`ark_node(50_000, ...)` opens a real node on `ark_devnet`, holding VTXOs of those amounts."""
    from arknode.node import Node
    from arknode.protocol.address import ArkAddress
    from arknode.protocol.tx import TxOut

    numbers = itertools.count(1)

    def open_node(*amounts: int) -> Node:
        directory = tmp_path / f"ark-node-{next(numbers)}"
        node = Node.create(directory, operator=ark_devnet.url, esplora=ark_devnet.esplora_url)
        stack.callback(node.close, wait=False)
        if amounts:
            script = ArkAddress.decode(node.address()).script
            outputs = [TxOut(amount, script) for amount in amounts]
            ark_devnet.call(lambda devnet: devnet.operator.grant(outputs))
            node.sync()
        return node

    with contextlib.ExitStack() as stack:
        yield open_node
