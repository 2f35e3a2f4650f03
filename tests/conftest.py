import gc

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


def pytest_collection_finish():
    """Spare the collector the modules and the test items, which live as long as the run."""
    gc.collect()
    gc.freeze()
