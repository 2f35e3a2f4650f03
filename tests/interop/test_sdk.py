"""The official SDK runs the same flows against each operator."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from embit import ec, script
from embit.networks import NETWORKS

from tests.interop.sdk.peer import SdkError

pytestmark = pytest.mark.interop


def onchain_address():
    return script.p2tr(ec.PrivateKey(os.urandom(32))).address(NETWORKS["regtest"])


def board(network, wallet, sats):
    network.fund(wallet.boarding_address(), sats)
    network.mine()
    commitment = wallet.board()
    network.mine()
    return commitment


def test_sdk_boards_settles_sends_and_offboards(network, sdk_wallet):
    alice, bob = sdk_wallet(network), sdk_wallet(network)

    commitment = board(network, alice, 100_000)
    (boarded,) = alice.wait_for_vtxos(100_000)
    assert network.esplora(f"/tx/{commitment}/status")["confirmed"]
    assert network.onchain_balance(alice.boarding_address()) == 0

    renewal = alice.settle()
    network.mine()
    (renewed,) = alice.wait_for_vtxos(100_000)
    assert renewed["txid"] != boarded["txid"]
    assert network.wait_for_spend(boarded)["settledBy"] == renewal

    payment = alice.send(bob.address(), 30_000)
    (received,) = bob.wait_for_vtxos(30_000)
    assert (received["txid"], received["state"]) == (payment, "preconfirmed")
    alice.wait_for_vtxos(70_000)

    alice_exit, bob_exit = onchain_address(), onchain_address()
    with ThreadPoolExecutor() as pool:
        leaving = [
            pool.submit(alice.offboard, alice_exit, 20_000),
            pool.submit(bob.offboard, bob_exit),
        ]
    for each in leaving:
        each.result()
    network.mine()
    assert network.onchain_balance(alice_exit) == 20_000
    assert network.onchain_balance(bob_exit) == 30_000
    alice.wait_for_vtxos(50_000)
    bob.wait_for_vtxos()


def test_sdk_finishes_a_payment_cut_off_before_finalize(network, sdk_wallet):
    alice, bob = sdk_wallet(network), sdk_wallet(network)
    board(network, alice, 100_000)
    (coin,) = alice.wait_for_vtxos(100_000)

    with pytest.raises(SdkError, match="finalize was dropped"):
        alice.send(bob.address(), 30_000, finalize=False)
    pending = network.wait_for_spend(coin)["arkTxid"]
    assert bob.vtxos() == []

    assert alice.finalize_pending() == [pending]
    assert bob.wait_for_vtxos(30_000)[0]["txid"] == pending


def test_sdk_pays_the_operators_fees(network, sdk_wallet):
    network.set_intent_fees(
        onchain_input="200.0", offchain_input="amount * 0.01", offchain_output="50.0"
    )
    alice = sdk_wallet(network)

    board(network, alice, 100_250)
    alice.wait_for_vtxos(100_000)

    with pytest.raises(SdkError, match="INTENT_INSUFFICIENT_FEE"):
        alice.settle([(alice.address(), 98_951)])
    alice.settle()
    alice.wait_for_vtxos(98_950)
