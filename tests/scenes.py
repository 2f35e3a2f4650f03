"""Worlds and wallets that tests of several flows start from."""

import pytest

from arknode.actors.policy import Policy
from arknode.engine.wiring import Extensions
from arknode.home import setup
from arknode.home.config import load
from arknode.sim.wallet import Process, SimNode, plug_in
from arknode.sim.world import World


def twin_of(world, node):
    return world.wallet(f"{node.directory.name}-twin", mnemonic=node.mnemonic())


def restored(world, node, scan=True, batch_size=256):
    """Lose a wallet, and make another from its words. Without `scan` it has yet to take a step."""
    directory, words = world.directory / f"{node.directory.name}-again", node.mnemonic()
    node.process.kill()
    setup.create(directory, load(node.directory), plug_in(world)[0], words)
    process = Process(world, directory, Policy(), batch_size, Extensions())
    world.processes.append(process)
    again = SimNode(process)
    if scan:
        again.restore()
    return again


@pytest.fixture(name="world")
def still_world(tmp_path):
    with World(tmp_path, auto_mine=False) as made:
        yield made
