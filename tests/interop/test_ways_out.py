"""Leaving for the chain: through an operator with no offboard extension, and without one at all."""

import pytest

from arknode import Policy
from tests.books import DAY, assert_at_rest
from tests.interop.flows import (
    board,
    confirm,
    fresh_address,
    mine_until,
    on_each_dialect,
    wait_for_spendable,
)

pytestmark = pytest.mark.interop


@on_each_dialect
def test_offboard_and_send_onchain_go_through_a_round_and_say_so(network, wallet):
    alice, address = wallet(network), fresh_address()
    board(network, alice, 100_000)

    paid = confirm(network, alice, alice.send_onchain(address, 25_000))
    assert "round" in paid.note
    assert (network.onchain_balance(address), alice.balance().spendable) == (25_000, 75_000)

    assert "round" in confirm(network, alice, alice.offboard(address, all=True)).note
    assert network.onchain_balance(address) == 100_000
    assert_at_rest(alice)


@on_each_dialect
def test_warns_of_a_branch_that_a_leaving_neighbour_made_unrelayable(network, wallet):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 100_000)
    board(network, bob, 50_000)
    network.gather(2)
    leaving, staying = alice.leave(fresh_address(), all=True), bob.refresh(all=True)
    assert confirm(network, alice, leaving).txid == confirm(network, bob, staying).txid
    assert "unrelayable_branch" in [event.code for event in bob.events()]


@pytest.mark.rule("FF20")
@pytest.mark.parametrize("source", ["esplora", "bitcoind"])
def test_bitcoin_core_relays_the_exit_of_a_coin_six_payments_deep(arkd, wallet, source):
    core = {"bitcoind": arkd.bitcoind.url, "bitcoind_cookie": arkd.bitcoind.cookie}
    core["policy"] = Policy(fallback_fee_rate=2)  # On regtest, Core has no estimate.
    alice, bob = wallet(arkd), wallet(arkd, **(core if source == "bitcoind" else {}))
    board(arkd, alice, 100_000)
    for _ in range(5):
        alice.send(alice.receive(), all=True).result(30)
    alice.send(bob.address(), all=True).result(30)
    wait_for_spendable(bob, 100_000)
    assert bob.vtxos()[0].depth == 13
    arkd.fund(bob.address(onchain=True), 50_000)
    arkd.mine()
    arkd.stop_operator()
    bob.sync()

    address = fresh_address()
    leaving = bob.exit(all=True, to=address)
    mine_until(arkd, [bob], lambda: bob.exits()[0].phase == "waiting_for_delay", "the ancestry")
    arkd.skip_time(DAY + 3600)
    mine_until(arkd, [bob], lambda: leaving.status != "pending", "the sweep")

    fee = leaving.result().fee
    assert arkd.onchain_balance(address) + bob.balance().onchain + fee == 150_000
    assert arkd.onchain_balance(address) > 99_000
    assert_at_rest(bob)


@pytest.mark.rule("X7", "X8")
def test_a_payer_who_publishes_the_coin_they_spent_does_not_get_it(arkd, wallet):
    alice, bob = wallet(arkd), wallet(arkd)
    board(arkd, alice, 100_000)
    arkd.fund(bob.address(onchain=True), 50_000)
    old_state = [transaction.hex for transaction in alice.export_exit()]
    alice.send(bob.address(), all=True).result(30)
    wait_for_spendable(bob, 100_000)
    received = bob.vtxos()[0].outpoint

    arkd.bitcoind.call("generateblock", "raw(51)", old_state)
    mine_until(arkd, [bob], lambda: bob.exits(), "the fraud watch")
    mine_until(arkd, [bob], lambda: bob.exits()[0].phase == "waiting_for_delay", "the payment")
    assert arkd.esplora(f"/tx/{received[:64]}/status")["confirmed"]
