"""Deadlines that the operator counts in blocks follow the height, however fast blocks come."""

import pytest

from arknode.devnet.operator import Settings
from arknode.sim.world import World
from arknode.storage.coins import VTXOS
from tests.actors.channels.scenes import opened
from tests.books import DAY, assert_audited
from tests.probes import rows

LIFETIME = 400
IN_BLOCKS = Settings(LIFETIME, exit_delay=20, boarding_delay=100, checkpoint_delay=20)
pytestmark = pytest.mark.rule("V2", "V4")


@pytest.fixture
def world(tmp_path):
    with World(tmp_path, settings=IN_BLOCKS) as made:
        yield made


def funded(world, node):
    """Returns the coin, and the height of the first block that can hold its sweep."""
    (coin,) = node.grant(500_000)
    commitment = rows(node, VTXOS)[coin].vtxo.commitments[0]
    return coin, world.chain.transaction(commitment).block.height + LIFETIME


def mine_to(world, node, height, at_once=5):
    """A block every 6 s."""
    while world.chain.height < height:
        world.chain.mine(min(at_once, height - world.chain.height))
        world.run(6 * at_once)
    node.sync()


def test_coin_is_refreshed_by_height_when_blocks_are_fast(world, alice):
    coin, expiry = funded(world, alice)
    mine_to(world, alice, expiry - 150, at_once=50)
    assert alice.history(kind="refresh") == []
    assert alice.vtxos()[0].expires_at == pytest.approx(world.now + 149 * 600, abs=600)
    mine_to(world, alice, expiry - 130)
    assert [each.inputs for each in alice.history(kind="refresh", status="successful")] == [(coin,)]
    assert_audited(alice)


def test_coin_exits_by_height_when_blocks_are_fast_and_the_operator_is_gone(world, alice):
    coin, expiry = funded(world, alice)
    alice.deposit(50_000, onchain=True)
    world.operator.stop()
    mine_to(world, alice, expiry - 150, at_once=50)
    mine_to(world, alice, expiry - 45)
    assert alice.exits() == []
    mine_to(world, alice, expiry - 10)
    assert world.chain.transaction(coin.txid).block


def test_coin_does_not_expire_by_the_clock_while_no_block_comes(world, alice):
    funded(world, alice)
    for _ in range(6):
        world.clock.advance(DAY / 2)
        world.run(1)
    assert (alice.balance().spendable, alice.history(kind="refresh")) == (500_000, [])


def test_deposit_expires_by_height(world, alice):
    alice.deposit(50_000)
    mine_to(world, alice, world.chain.height + 100, at_once=50)
    assert [coin.state for coin in alice.onchain_coins()] == ["expired"]
    assert [why.code for why in alice.board().movement.skipped.values()] == ["deposit_expired"]


def test_channel_is_forced_closed_by_height_when_blocks_are_fast(world, alice, bob):
    _, expiry = funded(world, alice)
    id = opened(alice, bob, grant=0)
    alice.close(wait=False)
    bob.deposit(50_000, onchain=True)
    mine_to(world, bob, expiry - 50, at_once=50)
    assert "recovery_expiring" in [event.code for event in bob.events()]
    assert bob.channel(id).state == "open"
    mine_to(world, bob, expiry - 25)
    assert bob.channel(id).state == "exiting"
    assert_audited(bob)
