import pytest

from arknode.devnet.operator import Settings
from arknode.devnet.server import serve_in_background
from tests.node.cli.shell import User


@pytest.fixture(scope="module")
def shared_server():
    with serve_in_background() as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A devnet over real HTTP, with its operator running on default terms."""
    yield shared_server

    def reset(devnet):
        devnet.operator.faults.clear()
        devnet.operator.configure(fees=Settings().fees, min_intents=1)
        if not devnet.operator.running:
            devnet.operator.start()

    shared_server.call(reset)


@pytest.fixture
def new_user(tmp_path, server):
    """Makes a `User` whose directory does not exist yet."""
    return lambda name: User(tmp_path / name, server)


@pytest.fixture
def carol(new_user):
    """A user of the command line, with an empty wallet."""
    user = new_user("carol")
    user.init()
    return user


@pytest.fixture
def dave(new_user):
    user = new_user("dave")
    user.init()
    return user
