import pytest

from arknode.sim.world import World


@pytest.fixture
def world(tmp_path):
    with World(tmp_path) as made:
        yield made


@pytest.fixture
def alice(world):
    return world.wallet("alice")


@pytest.fixture
def bob(world):
    return world.wallet("bob")
