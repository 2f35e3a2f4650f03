import random
from contextlib import closing

import pytest

from arknode.devnet.chain import Chain
from arknode.devnet.clock import ManualClock


@pytest.fixture
def chain():
    with closing(Chain(ManualClock(), random.Random(1))) as chain:
        yield chain
