import pytest

from tests.actors.three_leaves.scenes import name_delegate


@pytest.fixture
def owner(alice):
    name_delegate(alice)
    return alice
