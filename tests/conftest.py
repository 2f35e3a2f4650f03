import ctypes
import gc
import platform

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


def pytest_configure():
    """Each world's Bitcoin kernel fills 32 MB of caches: have glibc keep them for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)


def pytest_collection_finish():
    """Spare the collector the modules and the test items, which live as long as the run."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
