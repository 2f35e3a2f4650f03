"""The on-chain wallet keeps what a lockup's exit would take."""

import pytest

from arknode import FundsLocked
from arknode.sim.transport import Fault
from tests.actors.exit.test_fee_coins import fee_alert
from tests.actors.lightning.scenes import AMOUNT, ASKED, FEE, losing, stuck, use
from tests.books import outside_address


def test_a_sweep_leaves_the_fees_for_a_wallet_whose_only_coin_is_a_lockup(world, alice):
    alice.grant(AMOUNT + FEE)
    plain = alice.exit_quote(all=True).fee_coins_needed
    stuck(world, use(world, alice))
    assert not alice.vtxos() and fee_alert(alice)
    alice.deposit(10_000, onchain=True)
    with pytest.raises(FundsLocked, match="kept for the fees of an exit"):
        alice.spend_onchain(outside_address(), 9_500)
    assert alice.sweep(outside_address()).result().change > plain
    assert not fee_alert(alice)


def test_a_lockup_and_its_change_pay_for_their_ancestors_once(world, payer):
    stuck(world, payer)
    assert f"takes {payer.exit_quote(all=True).fee_coins_needed} sat" in fee_alert(payer)


def test_nothing_is_kept_once_the_payment_is_made(world, alice):
    alice.grant(AMOUNT + FEE)
    use(world, alice).pay(world.lightning.invoice(AMOUNT)).result(60)
    assert not fee_alert(alice)


def test_a_claim_that_hangs_needs_fees(world, payee):
    swap = payee.lightning.invoice(ASKED)
    assert not fee_alert(payee)
    losing(payee, "/tx/submit", Fault.LOSE, times=100)
    world.lightning.pay(swap.invoice)
    assert world.run_until(lambda: payee.lightning.swap(swap.id).status == "claiming", 600)
    assert not payee.vtxos() and fee_alert(payee)
