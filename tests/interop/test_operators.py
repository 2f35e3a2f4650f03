"""arknode runs the same flows against the development operator and against arkd."""

import pytest

from arknode import FeeTooHigh, Node
from tests.books import assert_at_rest
from tests.interop.flows import (
    board,
    confirm,
    deposit,
    die_before,
    fresh_address,
    on_each_dialect,
    wait_for_spendable,
)

pytestmark = pytest.mark.interop


@on_each_dialect
def test_boards_refreshes_pays_and_leaves(network, wallet):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 100_000)
    (boarded,) = alice.vtxos()

    renewal = confirm(network, alice, alice.refresh(all=True))
    txid, vout = boarded.outpoint.split(":")
    assert network.wait_for_spend({"txid": txid, "vout": vout})["settledBy"] == renewal.txid

    alice.send(bob.receive("order-17"), 30_000).result(30)
    received = next(bob.events(follow=True, timeout=30))
    assert (received.kind, received.amount, received.label) == ("received", 30_000, "order-17")
    bob.send(alice.address(), 5_000).result(30)
    wait_for_spendable(alice, 75_000)
    alice.send(bob.address(), 72_000).result(30)  # Two coins.
    wait_for_spendable(bob, 97_000)

    confirm(network, bob, bob.send(alice.address(), 40_000, in_round=True))
    wait_for_spendable(alice, 43_000)
    assert {coin.amount: coin.finality for coin in alice.vtxos()} == {
        3_000: "preconfirmed",
        40_000: "settled",
    }

    address = fresh_address()
    confirm(network, alice, alice.leave(address, all=True))
    assert network.onchain_balance(address) == 43_000
    assert (alice.balance().total, bob.balance().total) == (0, 57_000)
    assert_at_rest(alice)
    assert_at_rest(bob)


@on_each_dialect
def test_pays_from_change_without_waiting_for_the_indexer(network, wallet):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 100_000)
    for payment in [alice.send(bob.address(), 1_000 + n) for n in range(20)]:
        payment.result(60)
    wait_for_spendable(bob, 20_190)
    assert alice.balance().spendable == 79_810


@pytest.mark.rule("FF6")
@pytest.mark.parametrize("store", ["kept", "lost"])
@on_each_dialect
def test_finishes_a_payment_killed_between_submit_and_finalize(network, wallet, store):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 100_000)
    words = alice.mnemonic()
    die_before("finalize_transfer", alice, "send", to=bob.address(), amount=30_000, key="once")
    bob.sync()
    assert bob.balance().total == 0

    with Node.open(alice.directory) if store == "kept" else wallet(network, words) as alice:
        wait_for_spendable(alice, 70_000)
        wait_for_spendable(bob, 30_000)
        assert_at_rest(alice)
    assert len(bob.history()) == 1


@pytest.mark.rule("FF10", "R12")
@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("board", "ack"),
        ("board", "submit_tree_signatures"),
        ("refresh", "ack"),
        ("refresh", "submit_nonces"),
        ("refresh", "submit_forfeits"),
    ],
)
@on_each_dialect
def test_carries_on_after_a_kill_in_mid_round(network, wallet, method, call):
    alice = wallet(network)
    if method == "board":
        deposit(network, alice, 100_000)
    else:
        board(network, alice, 100_000)
    before = {coin.outpoint for coin in alice.vtxos()}
    die_before(call, alice, method, key="once", **({} if method == "board" else {"all": True}))

    with Node.open(alice.directory) as alice:
        confirm(network, alice, alice.operation(key="once"))
        (coin,) = alice.vtxos()
        assert (coin.amount, coin.state) == (100_000, "live")
        assert coin.outpoint not in before
        assert_at_rest(alice)


@pytest.mark.rule("FF12")
@on_each_dialect
def test_pays_the_operators_fees_on_every_path(network, wallet):
    alice, bob = wallet(network), wallet(network)  # Made before the fees, so with stale terms.
    network.set_intent_fees(
        onchain_input="200.0",
        offchain_input="amount * 0.01",
        offchain_output="50.0",
        onchain_output="300.0",
    )
    assert board(network, alice, 100_250).fee == 250

    assert alice.refresh(all=True, dry_run=True).fee == 1_050
    with pytest.raises(FeeTooHigh):
        alice.refresh(all=True, max_fee=1_049)
    assert confirm(network, alice, alice.refresh(all=True)).fee == 1_050

    assert confirm(network, alice, alice.send(bob.address(), 7_860, in_round=True)).fee == 1_090
    address = fresh_address()
    assert confirm(network, alice, alice.leave(address, all=True)).fee == 900 + 50 + 300
    assert network.onchain_balance(address) == 88_750
    assert_at_rest(alice)


@pytest.mark.parametrize(
    "arkd_settings",
    [
        {"ARKD_INDEXER_EXPOSURE": exposure, "ARKD_INDEXER_SIGNING_PRIVKEY": "11" * 32}
        for exposure in ("withheld", "private")
    ],
    ids=["withheld", "private"],
)
@on_each_dialect
def test_receives_through_an_indexer_that_wants_proof(network, wallet):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 100_000)
    alice.send(bob.address(), 30_000).result(30)
    wait_for_spendable(bob, 30_000)


def test_follows_the_chain_through_bitcoind(arkd, wallet):
    core = {"bitcoind": arkd.bitcoind.url, "bitcoind_cookie": arkd.bitcoind.cookie}
    alice, bob = wallet(arkd, **core), wallet(arkd, **core)
    board(arkd, alice, 100_000)
    alice.send(bob.address(), 30_000).result(30)
    wait_for_spendable(bob, 30_000)

    confirm(arkd, bob, bob.leave(bob.address(onchain=True), all=True))
    bob.sync()
    assert bob.balance().onchain == 30_000
    assert_at_rest(bob)
