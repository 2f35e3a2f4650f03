"""pytest fixtures for programs that embed a node. They need the `devnet` extra only when used."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from arknode.devnet.server import Server
    from arknode.dump.model import DeadLetterInfo
    from arknode.node import Node
    from arknode.sim.world import World

_REAL_NODES = pytest.StashKey[list[Path]]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A dead letter fails a test that would pass, and is shown beside any other failure."""
    try:
        yield
    except Exception:
        with contextlib.suppress(Exception):  # The test's own failure matters more.
            item.add_report_section("call", "dead letters", _report(item))
        raise
    if report := _report(item):
        advice = "If one is meant, call `expect_dead_letters(address)` on the world, or drop it."
        pytest.fail(f"{report}\n{advice}", pytrace=False)


def _report(item: pytest.Item) -> str:
    if not (letters := list(_dead_letters(item))):
        return ""
    from arknode.dump.text import dead_letter

    return "\n".join(f"Unexpected dead letter {dead_letter(letter)}" for letter in letters)


def _dead_letters(item: pytest.Item) -> Iterator[DeadLetterInfo]:
    """Of each world that a fixture gave the test, and each node from `ark_node`."""
    worlds = sys.modules.get("arknode.sim.world")  # Most tests of most programs never load it.
    for value in getattr(item, "funcargs", {}).values():
        if worlds and isinstance(value, worlds.World):
            yield from value.unexpected_dead_letters()
    for directory in item.stash.get(_REAL_NODES, []):
        from arknode.reader import Reader

        with Reader.of(directory) as reader:
            yield from reader.dead_letters()


@pytest.fixture
def ark_world(tmp_path: Path) -> Iterator[World]:
    """A network on simulated time. `ark_world.wallet(name)` gives a node that can be killed."""
    from arknode.sim.world import World

    with World(tmp_path / "ark-world") as world:
        yield world


@pytest.fixture
def ark_devnet() -> Iterator[Server]:
    """A development network over real HTTP on loopback, at `url` and `esplora_url`.

    Its delegate is at `delegate_url`.
    """
    from arknode.devnet.server import serve_in_background
    from arknode.sim.devnet_delegate import DevnetDelegate

    with serve_in_background() as server, contextlib.closing(DevnetDelegate(None)) as delegate:
        delegate.attach(server)
        yield server


@pytest.fixture
def ark_node(
    ark_devnet: Server, tmp_path: Path, request: pytest.FixtureRequest
) -> Iterator[Callable[..., Node]]:
    """`ark_node(50_000, ...)` opens a real node on `ark_devnet`, holding VTXOs of those amounts.

    Keywords go to `Node.create`.
    """
    from arknode.node import Node
    from arknode.protocol.address import ArkAddress
    from arknode.protocol.tx import TxOut

    directories = request.node.stash.setdefault(_REAL_NODES, [])

    def open_node(*amounts: int, **options: Any) -> Node:
        directory = tmp_path / f"ark-node-{len(directories) + 1}"
        node = Node.create(
            directory, operator=ark_devnet.url, esplora=ark_devnet.esplora_url, **options
        )
        directories.append(directory)
        stack.callback(node.close, wait=False)
        if amounts:
            script = ArkAddress.decode(node.address()).script
            outputs = [TxOut(amount, script) for amount in amounts]
            ark_devnet.call(lambda devnet: devnet.operator.grant(outputs))
            node.sync()
        return node

    with contextlib.ExitStack() as stack:
        yield open_node
