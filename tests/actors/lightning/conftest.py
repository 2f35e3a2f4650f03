import pytest

from tests.actors.lightning.scenes import FUNDS, use


@pytest.fixture
def payer(world, alice):
    alice.grant(FUNDS)
    return use(world, alice)


@pytest.fixture
def payee(world, bob):
    return use(world, bob)
