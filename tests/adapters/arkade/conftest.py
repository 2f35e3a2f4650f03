import pytest

from arknode.adapters.arkade import ArkadeClient
from tests.adapters.arkade.samples import INFO
from tests.adapters.canned import Canned


@pytest.fixture
def server():
    server = Canned()
    server.answers["/v1/info"] = INFO
    return server


@pytest.fixture
def client(server):
    return ArkadeClient(server.transport)
