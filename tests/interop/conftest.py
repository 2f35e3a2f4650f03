"""Fixtures for tests against the official SDK and the real operator."""

import os
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from arknode import Node
from tests.interop.sdk.peer import SdkWallet, why_unavailable
from tests.interop.stack.arkd import running_arkd
from tests.interop.stack.devnet import running_devnet

BINARIES = ("ARKNODE_BITCOIND", "ARKNODE_ARKD", "ARKNODE_ARKD_WALLET")
LOG_LINES = 60


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the end of each program's log beside a failure."""
    report = yield
    folder = getattr(item, "funcargs", {}).get("tmp_path")
    if report.failed and folder:
        for log in sorted(folder.glob("*.log")):
            lines = log.read_text(errors="replace").splitlines()[-LOG_LINES:]
            report.sections.append((str(log), "\n".join(line[:400] for line in lines)))
    return report


@pytest.fixture
def arkd_settings():
    """Extra ARKD_* variables. Set them with `parametrize("arkd_settings", [{...}])`."""
    return {}


@pytest.fixture
def arkd(tmp_path, arkd_settings):
    """A fresh chain with the real operator on it."""
    if missing := [name for name in BINARIES if not os.environ.get(name)]:
        pytest.skip(f"real arkd needs the path of a binary in {', '.join(missing)}")
    binaries = [Path(os.environ[name]).resolve(strict=True) for name in BINARIES]
    with running_arkd(*binaries, tmp_path, arkd_settings) as network:
        yield network


@pytest.fixture
def devnet(arkd_settings):
    with running_devnet(arkd_settings) as network:
        yield network


@pytest.fixture
def mempool_devnet(arkd_settings):
    """The development operator again, with mempool's Node backend as its explorer."""
    with running_devnet(arkd_settings, dialect="mempool") as network:
        yield network


@pytest.fixture(params=["devnet", "arkd"])
def network(request, tmp_path, arkd_settings):
    """Each operator in turn, as a `Network`."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def sdk_installed():
    """Its wide scope runs this before any network is started in vain."""
    if reason := why_unavailable():
        pytest.skip(reason)


@pytest.fixture
def sdk_wallet(sdk_installed, tmp_path):
    """`sdk_wallet(network, mnemonic=None, **options)` opens a wallet of the official SDK."""
    numbers = count(1)
    with ExitStack() as cleanup:

        def open_wallet(network, mnemonic=None, **options):
            wallet = SdkWallet(f"sdk-{next(numbers)}", tmp_path, mnemonic)
            cleanup.callback(wallet.kill)
            wallet.connect(network, **options)
            return wallet

        yield open_wallet


@pytest.fixture
def wallet(tmp_path):
    """`wallet(network, mnemonic=None)` opens a wallet of ours, on Esplora unless told otherwise."""
    numbers = count(1)
    with ExitStack() as cleanup:

        def open_wallet(network, mnemonic=None, policy=None, **chain):
            node = Node.create(
                tmp_path / f"wallet-{next(numbers)}",
                operator=network.operator_url,
                mnemonic=mnemonic,
                policy=policy,
                **(chain or {"esplora": network.esplora_url}),
            )
            cleanup.callback(node.close, wait=False)
            return node

        yield open_wallet
