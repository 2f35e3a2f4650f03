import pytest

from arknode.sim.faults import FAULTS
from tests.sim.stories import STEADY


@pytest.fixture
def steady_steps(monkeypatch):
    for name, step in STEADY.items():
        monkeypatch.setitem(FAULTS, name, step)
