"""One verb, whatever the destination."""

import pytest

from arknode import FeeTooHigh, FundsLocked, InsufficientFunds, InvalidInput, KeyConflict
from arknode.protocol.uri import payment_uri
from tests.books import assert_at_rest, assert_audited, outside_address, paid_onchain

SHOP = outside_address(7)


def test_an_ark_address_is_paid_out_of_round(alice, bob):
    alice.grant(50_000)
    paid = alice.pay(bob.address(), 21_000, key="k", label="rent").result()
    assert (paid.route, paid.kind, paid.fee, paid.label) == ("out_of_round", "send", 0, "rent")
    assert paid.as_json()["route"] == alice.operation(key="k").route == "out_of_round"
    bob.sync()
    assert bob.balance().spendable == 21_000


@pytest.mark.parametrize("route", ["offboard", "round", "onchain"])
def test_an_onchain_address_is_paid_by_what_the_wallet_and_operator_have(world, alice, route):
    world.operator.configure(offboard=route != "round")
    alice.grant(5_000 if route == "onchain" else 50_000)
    alice.deposit(40_000, onchain=True)
    preview = alice.pay(SHOP, 21_000, key="k", dry_run=True)
    assert (preview.route, preview.state, preview.id) == (route, "preview", "")
    assert (paid_onchain(world, SHOP), alice.pending()) == (0, [])

    paid = alice.pay(SHOP, 21_000, key="k").result()
    assert (paid.route, paid.fee, paid.amount) == (route, preview.fee, -21_000 - preview.fee)
    assert paid_onchain(world, SHOP) == 21_000
    assert (alice.balance().onchain == 40_000) == (route != "onchain")
    assert_audited(alice)


def test_a_uri_is_paid_on_ark_if_that_can_be_and_else_on_chain(world, alice, bob):
    alice.grant(30_000)
    alice.deposit(40_000, onchain=True)
    uri = payment_uri(bob.address(), SHOP, 21_000)
    assert [alice.pay(uri).result().route for _ in "12"] == ["out_of_round", "onchain"]
    assert paid_onchain(world, SHOP) == 21_000


def test_a_repeat_is_the_same_operation_though_the_route_would_differ(world, alice, bob):
    alice.deposit(40_000, onchain=True)
    uri = payment_uri(bob.address(), SHOP, 21_000)
    first = alice.pay(uri, key="k").result()
    alice.grant(50_000)
    assert (first.route, alice.pay(uri, dry_run=True).route) == ("onchain", "out_of_round")
    assert alice.pay(uri, key="k").id == first.id

    world.operator.rotate_signer(cutoff=int(world.now) - 1)
    alice.sync()
    world.operator.stop()
    assert alice.pay(uri, key="k").id == first.id
    with pytest.raises(KeyConflict):
        alice.pay(payment_uri(bob.address(), SHOP, 21_001), key="k")
    assert paid_onchain(world, SHOP) == 21_000


def test_a_refusal_names_the_cause_of_the_best_route_and_leaves_nothing(world, alice, bob):
    alice.grant(50_000)
    world.operator.configure(utxo_min_amount=30_000)
    with pytest.raises(FeeTooHigh, match="over the cap of 10"):
        alice.pay(SHOP, 21_000, max_fee=10, key="k")
    with pytest.raises(InsufficientFunds):
        alice.pay(SHOP, 60_000, key="k")
    with pytest.raises(InvalidInput, match="say how much"):
        alice.pay(bob.address())
    with pytest.raises(InvalidInput, match="below the smallest"):
        alice.pay(bob.address(), 100)
    assert len(alice.history()) == 1
    assert_at_rest(alice)


def test_the_coins_that_an_exit_may_need_are_not_chosen(world, alice):
    alice.grant(30_000)
    alice.deposit(40_000, onchain=True)
    with pytest.raises(FundsLocked, match="kept for the fees of an exit"):
        alice.pay(SHOP, 39_500)


def test_a_route_that_pays_now_goes_before_one_that_the_operator_puts_off(world, alice):
    world.operator.configure(offboard=False, max_expiry_gap=6 * 86_400)
    alice.grant(90_000)
    alice.sync()
    put_off = alice.pay(SHOP, 1_000)
    assert (put_off.route, put_off.wait().problem.code) == ("round", "too_young")
    alice.deposit(40_000, onchain=True)
    assert alice.pay(SHOP, 21_000).result().route == "onchain"
    assert alice.pay([(SHOP, 1_000), (SHOP, 2_000)]).result().route == "onchain"
