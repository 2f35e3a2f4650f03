"""Anybody can send us a coin. None may cost ours their life, their exit or their refresh."""

import pytest

from arknode import Policy
from arknode.actors.rules import inheritance
from arknode.protocol.fees import FeePrograms
from tests.books import DAY, assert_at_rest, assert_audited, outside_address

pytestmark = pytest.mark.rule("W7")
LARGE, FLOOD = 5_000_000, 40


def largest(node):
    return max(node.vtxos(), key=lambda coin: coin.amount)


def gift(world, to, *amounts, hops=0, age=0):
    """Returns a function that pays these amounts from a coin of that age and that many hops."""
    stranger = world.wallet("stranger", policy=Policy(automatic=False))
    stranger.grant(sum(amounts) + 1_000)
    for _ in range(hops):
        stranger.send(stranger.address(), all=True).result()
    world.advance(age)

    def give():
        paid = stranger.send([(to.address(), amount) for amount in amounts]).result()
        to.sync()
        return paid.outputs[: len(amounts)]

    return give


@pytest.fixture
def shop(world):
    return world.wallet("shop", policy=Policy(automatic=False))


@pytest.mark.parametrize("route", ["send", "prepare", "send_onchain"])
@pytest.mark.parametrize("flaw", [{"age": 7 * DAY - 1_500}, {"hops": 5}, {}], ids=str)
def test_small_coin_passes_nothing_on_to_a_large_change(world, shop, bob, route, flaw):
    give = gift(world, shop, 330, **flaw)
    (ours,) = shop.grant(LARGE)
    give()
    before = largest(shop)
    to = outside_address() if route == "send_onchain" else bob.address()

    outlook = getattr(shop, route)(to, 10_000, dry_run=True).movement.change_outlook
    operation = getattr(shop, route)(to, 10_000)
    assert operation.movement.inputs == (ours,)
    (shop.commit(operation) if route == "prepare" else operation).result()

    after = largest(shop)
    assert (after.expires_at, after.depth) == (before.expires_at, before.depth + 2)
    assert (outlook.expires_at, outlook.depth) == (after.expires_at, after.depth)
    assert (outlook.shortened_by, outlook.deepened_by, outlook.preconfirmed_inputs) == ("", "", ())


def test_coin_that_expires_soon_pays_where_no_change_suffers(world, shop, bob):
    give = gift(world, shop, 6_000, 5_000, age=6 * DAY)
    (ours,) = shop.grant(LARGE)
    theirs = give()
    assert set(shop.send(bob.address(), 10_000, dry_run=True).movement.inputs) == set(theirs)
    assert shop.send(bob.address(), 12_000, dry_run=True).movement.inputs == (ours,)


def test_preview_names_the_inputs_that_shorten_and_deepen_the_change(world, shop, bob):
    give = gift(world, shop, 330, hops=2, age=5 * DAY)
    (ours,) = shop.grant(LARGE)
    (theirs,) = give()
    before = largest(shop)

    outlook = shop.send(bob.address(), 10_000, vtxos=[ours, theirs], dry_run=True).movement
    shop.send(bob.address(), 10_000, vtxos=[ours, theirs]).result()

    after = largest(shop)
    assert outlook.as_json()["change_outlook"] == {
        "expires_at": after.expires_at,
        "depth": after.depth,
        "coins": 1,
        "shortened_by": theirs,
        "seconds_lost": before.expires_at - after.expires_at,
        "deepened_by": theirs,
        "depth_added": after.depth - before.depth - 2,
        "preconfirmed_inputs": [theirs],
    }
    assert before.expires_at - after.expires_at > 4 * DAY


def test_coins_too_wide_to_spend_together_block_no_payment(world, shop, bob, monkeypatch):
    give = gift(world, shop, 6_000, 5_000, hops=3, age=6 * DAY)
    (ours,) = shop.grant(LARGE)
    give()
    monkeypatch.setattr(inheritance, "MAX_ANCESTORS", 10)
    assert shop.send(bob.address(), 10_000).result().inputs == (ours,)


def test_payment_in_a_round_pays_no_fee_for_coins_that_it_does_not_need(world, shop, bob):
    give = gift(world, shop, 330, 330, age=DAY)
    (ours,) = shop.grant(LARGE)
    give()
    world.operator.configure(fees=FeePrograms(offchain_input="400.0"))
    paid = shop.send(bob.address(), 10_000, in_round=True).result()
    assert (paid.inputs, paid.fee, paid.change_outlook) == ((ours,), 400, None)


def test_flood_that_trickles_in_is_merged_in_one_line(world, alice):
    stranger = world.wallet("stranger", policy=Policy(automatic=False))
    stranger.grant(100_000)
    world.advance(7 * DAY - 3_000)
    world.operator.configure(max_tx_weight=6_000)
    alice.sync()
    for _ in range(FLOOD // 4):
        stranger.send([(alice.address(), 330)] * 4).result()
        world.run(20)
        assert alice.health().ok
    world.run(400)

    (merge,) = alice.history(kind="refresh")
    assert (merge.status, len(merge.inputs)) == ("successful", FLOOD)
    assert 1 < len(merge.outputs) == len(alice.vtxos()) < FLOOD // 4, "it took several intents"
    assert alice.balance().spendable == FLOOD * 330
    assert_at_rest(alice)
    assert_audited(alice)


@pytest.mark.parametrize("count", [2, FLOOD])
def test_flood_that_costs_more_than_it_holds_is_left_and_a_good_coin_goes_on(world, alice, count):
    *flood, good = alice.grant(*[330] * count, LARGE)
    alice.deposit(100_000, onchain=True)
    world.operator.configure(fees=FeePrograms(offchain_input="400.0"))
    alice.sync()
    for hours in (6 * 24 + 1, 18, 3, 1.5):
        world.advance(hours * 3600)
        world.run(700)
        assert alice.health().ok

    (refresh,) = alice.history(kind="refresh")
    assert (refresh.inputs, refresh.fee, refresh.status) == ((good,), 400, "successful")
    assert alice.history(kind="exit") == []
    assert {coin.outpoint for coin in alice.vtxos() if coin.amount == 330} == set(flood)


def test_flood_hides_no_large_coin_from_health(world, shop, monkeypatch):
    monkeypatch.setattr("arknode.api.health.sample.SAMPLE", 4)
    shop.grant(*[330] * 10)
    world.advance(3600)
    (large,) = shop.grant(LARGE)
    shop.prepare(shop.address(), 1_000, vtxos=[large])
    world.advance(7 * DAY - 8 * 3600 + 1_800)

    def level():
        return next(alert.level for alert in shop.health().alerts if alert.code == "near_expiry")

    assert level() == "warning"
    world.advance(2 * 3600)
    assert level() == "critical"
