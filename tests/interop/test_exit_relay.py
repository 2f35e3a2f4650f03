"""Bitcoin Core's own mempool judges every package and sweep that an exit broadcasts."""

import json
import os
from pathlib import Path

import pytest

from tests.actors.exit.scenes import finish, mine, mine_until, pay, strand
from tests.interop.stack.bitcoind import running_bitcoind

pytestmark = pytest.mark.interop


@pytest.fixture
def bitcoind(tmp_path):
    if not (binary := os.environ.get("ARKNODE_BITCOIND")):
        pytest.skip("needs the path of a binary in ARKNODE_BITCOIND")
    with running_bitcoind(Path(binary).resolve(strict=True), tmp_path) as node:
        yield node


@pytest.mark.rule("FF20", "FF22")
def test_core_relays_an_exit_six_payments_deep_and_its_replacement(world, alice, bob, bitcoind):
    bob.grant(100_000)
    for sender, receiver in [(bob, alice), (alice, bob)] * 3:
        pay(sender, receiver, 100_000)
    alice.close()
    strand(world, bob, fee_coins=[200_000])
    verdicts = []

    def ask_core_too(seen):
        """Core follows the development chain block by block, and keeps a mempool of its own."""
        if getattr(seen, "method", "") != "POST" or "/tx" not in seen.path:
            return
        for height in range(bitcoind.call("getblockcount") + 1, world.chain.height + 1):
            assert bitcoind.call("submitblock", world.chain.block_at(height).raw.hex()) is None
        txs = json.loads(seen.body) if seen.path.endswith("/package") else [seen.body.decode()]
        result = bitcoind.call("submitpackage", txs)
        verdicts.append((result["package_msg"], len(result.get("replaced-transactions", ()))))

    bob.process.intercept = ask_core_too
    exit = bob.exit(all=True)
    exit.wait()
    world.chain.fee_rate = 12
    mine(world, bob)
    mine_until(world, bob, "waiting_for_delay")
    finish(world, bob)
    assert exit.status == "successful"
    assert verdicts == [("success", 0), ("success", 1), *[("success", 0)] * 13]
