"""Bitcoin Core's own mempool judges every package and sweep that an exit broadcasts."""

import json
import os
from pathlib import Path

import pytest

from arknode.adapters.transport import Reply
from arknode.devnet.operator import Settings
from arknode.protocol.tx import Tx
from arknode.sim.world import World
from tests.actors.exit.scenes import (
    finish,
    mine,
    mine_until,
    pay,
    pay_with_subdust_change,
    pin,
    strand,
)
from tests.interop.stack.bitcoind import RpcError, running_bitcoind

pytestmark = pytest.mark.interop


@pytest.fixture
def bitcoind(tmp_path):
    if not (binary := os.environ.get("ARKNODE_BITCOIND")):
        pytest.skip("needs the path of a binary in ARKNODE_BITCOIND")
    with running_bitcoind(Path(binary).resolve(strict=True), tmp_path) as node:
        yield node


def follow(bitcoind, chain):
    for height in range(bitcoind.call("getblockcount") + 1, chain.height + 1):
        assert bitcoind.call("submitblock", chain.block_at(height).raw.hex()) is None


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
        follow(bitcoind, world.chain)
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


@pytest.mark.parametrize("change", [(100,), (100, 329)])
def test_core_relays_an_ancestor_with_change_below_dust(tmp_path, bitcoind, change):
    with World(tmp_path, settings=Settings(vtxo_min_amount=1)) as world:
        payer, bob = world.wallet("payer"), world.wallet("bob")
        txid = pay_with_subdust_change(payer, bob, change)
        strand(world, bob)
        accepted = []

        def send_to_core_too(seen):
            if getattr(seen, "path", "").endswith("/package"):
                follow(bitcoind, world.chain)
                txs = [Tx.from_hex(raw) for raw in json.loads(seen.body)]
                if txs[0].txid == txid:
                    with pytest.raises(RpcError, match="maxburnamount"):
                        bitcoind.call("submitpackage", json.loads(seen.body))
                    limit = dict(seen.query)["maxburnamount"]
                    result = bitcoind.call("submitpackage", json.loads(seen.body), None, limit)
                    accepted.append(result["package_msg"])

        bob.process.intercept = send_to_core_too
        bob.exit(all=True).wait()
        mine_until(world, bob, "waiting_for_delay")
        assert accepted == ["success"]


def test_core_too_admits_no_fee_child_for_a_path_that_a_reorg_put_back(world, alice, bob, bitcoind):
    alice.grant(100_000)
    pay(alice, bob, 100_000)
    strand(world, bob)
    world.chain.on_block(lambda block: block.txs[1:] and follow(bitcoind, world.chain))
    path = pin(world, bob)
    bitcoind.call("invalidateblock", bitcoind.call("getbestblockhash"))
    follow(bitcoind, world.chain)
    assert set(bitcoind.call("getrawmempool")) == {tx.txid for tx in path}

    def let_core_answer(seen):
        if getattr(seen, "path", "").endswith("/package"):
            result = bitcoind.call("submitpackage", json.loads(seen.body))
            return Reply(200, json.dumps(result, default=float).encode())
        if getattr(seen, "path", "") == "/tx":
            (verdict,) = bitcoind.call("testmempoolaccept", [seen.body.decode()])
            error = json.dumps({"code": -26, "message": verdict["reject-details"]})
            return Reply(400, f"sendrawtransaction RPC error: {error}".encode())
        return None

    bob.process.intercept = let_core_answer
    exit = bob.exit(all=True).wait()
    assert "a reorg put it back" in exit.waiting_for, exit.problem
