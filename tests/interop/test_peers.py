"""arknode beside the official SDK, under each operator."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.books import assert_at_rest
from tests.interop.flows import board, confirm, deposit, wait_for_spendable

pytestmark = pytest.mark.interop


def test_they_share_a_round_and_pay_each_other(network, wallet, sdk_wallet):
    ours, theirs = wallet(network), sdk_wallet(network)
    network.fund(theirs.boarding_address(), 50_000)
    deposit(network, ours, 100_000)

    network.gather(2)
    with ThreadPoolExecutor() as pool:
        commitment = pool.submit(theirs.board)
        assert confirm(network, ours, ours.board()).txid == commitment.result()
    network.gather(1)
    theirs.wait_for_vtxos(50_000)

    ours.send(theirs.address(), 30_000).result(30)
    theirs.wait_for_vtxos(50_000, 30_000)
    theirs.send(ours.address(), 60_000)  # Two coins, one of which we made.
    wait_for_spendable(ours, 130_000)

    confirm(network, ours, ours.refresh(all=True))
    assert {coin.finality for coin in ours.vtxos()} == {"settled"}
    assert_at_rest(ours)


def test_a_mnemonic_moves_from_the_sdk_to_arknode(network, wallet, sdk_wallet):
    theirs = sdk_wallet(network)
    network.fund(theirs.boarding_address(), 50_000)
    network.mine()
    theirs.board()
    network.fund(theirs.boarding_address(), 7_000)
    network.mine()
    theirs.wait_for_vtxos(50_000)

    ours = wallet(network, theirs.mnemonic)
    assert ours.address() == theirs.address()
    assert ours.address(boarding=True) == theirs.boarding_address()
    wait_for_spendable(ours, 50_000)
    assert ours.balance().boarding == 7_000


def test_a_mnemonic_moves_from_arknode_to_the_sdk(network, wallet, sdk_wallet):
    ours, payee = wallet(network), wallet(network)
    board(network, ours, 100_000)
    ours.send(payee.address(), 30_000).result(30)

    theirs = sdk_wallet(network, ours.mnemonic())
    assert theirs.address() == ours.address()
    theirs.wait_for_vtxos(70_000)

    theirs.send(payee.address(), 20_000)  # And we notice what it spends.
    wait_for_spendable(ours, 50_000)
    assert_at_rest(ours)
