"""Coins that carry assets are shown apart, block nothing and lose nothing."""

import pytest

from arknode import Refused
from arknode.messages.vtxo import Amend
from arknode.protocol.fees import FeePrograms
from arknode.protocol.tx import TxOut
from tests.actors.round.scenes import FORFEITS, calls, expire, failure, relay
from tests.books import assert_at_rest, assert_audited, outside_address, paid_onchain
from tests.probes import warned
from tests.scenes import restored

MOST = 2**64 - 1


def gift(world, node, sats=330, amounts=(500,)):
    outpoint = world.operator.issue(TxOut(sats, node.script()), *amounts).outpoint
    node.sync()
    return outpoint


def carried(node):
    return sorted((coin.amount, *coin.assets.values()) for coin in node.vtxos() if coin.assets)


def assert_kept(world, node, expected):
    """The operator agrees, coin by coin."""
    assert carried(node) == expected
    for coin in node.vtxos():
        assert dict(world.operator.records.vtxos[coin.outpoint].assets) == coin.assets
    assert_at_rest(node)
    assert_audited(node)


@pytest.mark.rule("D19")
def test_it_is_shown_apart_and_no_payment_takes_it(world, alice, bob):
    coin = gift(world, alice, amounts=(MOST,))
    alice.grant(10_000)
    balance = alice.balance()
    assert (balance.spendable, balance.assets, balance.total) == (10_000, 330, 10_330)
    assert (balance.as_json()["assets"], len(balance)) == (330, 6)
    alice.send(bob.address(), 1_000).result()
    assert alice.send(bob.address(), all=True).result().amount == -9_000
    for call in (
        lambda: alice.send(bob.address(), all=True, vtxos=[coin]),
        lambda: alice.send(bob.address(), all=True, vtxos=[coin], in_round=True),
        lambda: alice.offboard(outside_address(), [coin]),
    ):
        with pytest.raises(Refused, match="carries assets"):
            call()
    assert_kept(world, alice, [(330, MOST)])


@pytest.mark.parametrize("way", ["leave", "offboard"])
def test_taking_everything_on_chain_leaves_it(world, alice, way):
    coin = gift(world, alice)
    alice.grant(50_000)
    movement = getattr(alice, way)(outside_address(), all=True).result()
    assert "carries assets" in movement.skipped[coin].message
    assert paid_onchain(world, outside_address()) == 50_000 - movement.fee
    alice.sync()
    assert_kept(world, alice, [(330, 500)])


@pytest.mark.parametrize("days", [6.5, 7.1], ids=["due", "expired"])
@pytest.mark.parametrize(
    ("fees", "paid"), [(FeePrograms(), 0), (FeePrograms("7.0", "", "3.0"), 40)]
)
def test_renewal_moves_every_asset_and_another_coin_pays_the_fee(world, alice, fees, paid, days):
    gift(world, alice, amounts=(500, 7))
    gift(world, alice, amounts=(9,))
    alice.grant(20_000, 80_000)
    world.operator.configure(fees=fees)
    before = {coin.outpoint for coin in alice.vtxos()}
    alice.sync()
    expire(world, alice, days)
    world.run(60)
    assert before.isdisjoint(coin.outpoint for coin in alice.vtxos())
    assert alice.balance().spendable == 100_000 - paid
    assert_kept(world, alice, [(330, 9), (330, 500, 7)])


def test_refresh_frees_the_sats_that_the_assets_do_not_need(world, alice):
    alice.refresh([gift(world, alice, 1_000_000)]).result()
    assert alice.balance().spendable == 999_670
    assert_kept(world, alice, [(330, 500)])


@pytest.mark.rule("D20", "DF4")
def test_nothing_is_forfeited_for_a_leaf_without_the_packet(world, alice):
    coin = gift(world, alice)
    world.operator.faults.drop_asset_packet = True
    assert failure(alice.refresh([coin])).code == "assets_missing"
    assert calls(alice, FORFEITS) == 0
    assert_kept(world, alice, [(330, 500)])


def test_restore_finds_the_assets(world, alice):
    alice.refresh([gift(world, alice)]).result()
    assert_kept(world, restored(world, alice), [(330, 500)])


def test_store_that_knew_nothing_of_assets_learns_of_them(world, alice):
    relay(alice, gift(world, alice), Amend(assets=()))
    assert alice.balance().spendable == 330
    alice.sync()
    assert_kept(world, alice, [(330, 500)])


@pytest.mark.parametrize(("sats", "exits"), [(4_000, False), (1_000_000, True)])
def test_at_the_deadline_only_a_coin_whose_sats_matter_exits_unasked(world, alice, sats, exits):
    gift(world, alice, sats)
    alice.deposit(50_000, onchain=True)
    world.operator.stop()
    expire(world, alice, 6.9)
    world.run(6_000)
    assert bool(alice.exits(ended=True)) == exits
    assert bool(warned(alice, "exit_declined")) != exits


def test_exit_of_everything_leaves_it_and_one_that_names_it_takes_it(world, alice):
    coin = gift(world, alice, 20_000)
    alice.grant(50_000)
    alice.deposit(50_000, onchain=True)
    assert alice.exit(all=True).movement.skipped[coin].code == "carries_assets"
    assert alice.exit([coin]).movement.inputs == (coin,)
