import pytest

from arknode.sim.world import World


@pytest.fixture
def world(tmp_path):
    with World(tmp_path, auto_mine=False) as made:
        yield made
