import pytest


@pytest.fixture
def cold(world):
    return world.signer("cold", max_payment=10_000, max_per_day=25_000)


@pytest.fixture
def hot(world, cold):
    node = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    node.sync()
    return node
