"""Exits on either dialect, with no fee estimate, and with a source that answers only in part."""

import pytest

from arknode import FeeTooHigh, InvalidInput, Policy, Refused
from arknode.adapters.transport import Reply
from arknode.devnet.operator import Settings
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from arknode.sim.world import World
from tests.actors.exit.scenes import (
    FEE_COIN,
    cheat,
    finish,
    mempool_rate,
    mine,
    mine_until,
    pay,
    pay_with_subdust_change,
    publish,
    push,
    strand,
    strangers_coin,
)
from tests.books import outside_address
from tests.probes import losing


@pytest.fixture(params=["electrs", "mempool"])
def world(tmp_path, request):
    with World(tmp_path, settings=Settings(vtxo_min_amount=1)) as made:
        made.devnet.esplora.dialect = request.param
        yield made


def without_estimates(node):
    node.process.intercept = losing("fee", Reply(404))
    node.sync()


def alerts(node):
    return {alert.code: alert.level for alert in node.health().alerts}


def test_a_coin_boards_is_refreshed_is_paid_on_and_exits_at_the_markets_rate(world, alice, bob):
    alice.deposit(200_000)
    alice.board().result()
    alice.refresh(all=True).result()
    pay(alice, bob, 150_000)
    strand(world, bob)
    world.chain.fee_rate = 9
    exit = bob.exit(all=True)
    exit.wait()
    assert 9 <= mempool_rate(world) < 9.01
    finish(world, bob)
    assert bob.balance().onchain == 150_000 + FEE_COIN - exit.result().fee


@pytest.mark.parametrize("change", [(100,), (100, 329)])
def test_an_ancestor_with_change_below_dust_is_published(world, alice, bob, change):
    txid = pay_with_subdust_change(alice, bob, change)
    strand(world, bob)
    exit = bob.exit(all=True)
    finish(world, bob)
    assert world.chain.confirmations(txid) and exit.status == "successful"


@pytest.mark.parametrize("anchors_are_indexed", [True, False])
def test_a_strangers_child_does_not_stop_an_exit(world, alice, anchors_are_indexed):
    strand(world, alice, 100_000)
    push(world, Tx.from_hex(alice.export_exit()[0].hex), strangers_coin(world), 1)
    world.chain.fee_rate = 5
    if not anchors_are_indexed:
        alice.process.intercept = losing("/address/bcrt1pfees", Reply(413))
    exit = alice.exit(all=True)
    finish(world, alice)
    assert exit.status == "successful"


def test_with_no_estimate_an_exit_and_a_payment_are_refused_until_given_a_rate(world, alice):
    strand(world, alice, 100_000, fee_coins=[FEE_COIN] * 2)
    without_estimates(alice)
    assert alerts(alice)["no_fee_rate"] == "warning"
    for call in (
        lambda: alice.exit(all=True),
        lambda: alice.exit_quote(all=True),
        lambda: alice.spend_onchain(outside_address(), 1_000),
    ):
        with pytest.raises(Refused, match="--fee-rate, or set fallback_fee_rate") as refusal:
            call()
        assert refusal.value.code == "no_fee_rate"
    with pytest.raises(InvalidInput):
        alice.exit(all=True, fee_rate=-1)
    with pytest.raises(FeeTooHigh, match="max_fee_rate"):
        alice.exit(all=True, fee_rate=501)
    quote = alice.exit_quote(all=True, fee_rate=4)
    exit = alice.exit(all=True, fee_rate=4)
    exit.wait()
    assert 4 <= mempool_rate(world) < 4.01
    alice.process.restart()
    finish(world, alice)
    assert exit.result().fee == quote.fee


def test_a_configured_rate_lets_an_automatic_exit_save_a_coin(world, alice):
    bob = world.wallet("bob", policy=Policy(fallback_fee_rate=3))
    state, _ = cheat(world, alice, bob)
    bob.deposit(FEE_COIN, onchain=True)
    without_estimates(bob)
    assert alerts(bob) == {"no_fee_rate": "notice"}
    publish(world, state)
    finish(world, bob)
    assert bob.history(kind="exit")[0].status == "successful"


def test_with_no_rate_at_all_an_automatic_exit_starts_from_the_last_one_known(world, alice, bob):
    state, _ = cheat(world, alice, bob)
    bob.deposit(FEE_COIN, onchain=True)
    without_estimates(bob)
    publish(world, state)
    world.run(60)
    (info,) = bob.exits()
    assert info.problem is None
    finish(world, bob)
    assert bob.history(kind="exit")[0].status == "successful"


def test_an_exit_that_goes_unanswered_keeps_its_place_and_holds_up_no_other(world, alice):
    (dark,), (other,) = alice.grant(100_000), alice.grant(100_000)
    strand(world, alice, fee_coins=[FEE_COIN] * 2)
    alice.exit(all=True).wait()
    alice.process.intercept = losing(f"/tx/{dark.txid}", Fault.LOSE)
    mine(world, alice, blocks=2)
    phases = {info.outpoint: (info.phase, info.steps[0].state) for info in alice.exits()}
    assert phases == {dark: ("publishing", "mempool"), other: ("waiting_for_delay", "confirmed")}
    assert alerts(alice)["chain_incomplete"] == "warning"
    alice.process.intercept = None
    mine_until(world, alice, "waiting_for_delay")
    finish(world, alice)
    assert "chain_incomplete" not in alerts(alice)
