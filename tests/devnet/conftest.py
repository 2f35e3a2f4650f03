import random
from contextlib import closing

import pytest

from arknode.devnet.chain import Chain
from arknode.devnet.clock import ManualClock
from arknode.devnet.network import Devnet
from tests.devnet.client import Client


@pytest.fixture
def chain():
    with closing(Chain(ManualClock(), random.Random(1))) as chain:
        yield chain


@pytest.fixture
def devnet():
    with Devnet(None, ManualClock(), random.Random(1)) as devnet:
        yield devnet


@pytest.fixture
def operator(devnet):
    return devnet.operator


@pytest.fixture
def alice(devnet):
    return Client(devnet, "alice")


@pytest.fixture
def bob(devnet):
    return Client(devnet, "bob")
