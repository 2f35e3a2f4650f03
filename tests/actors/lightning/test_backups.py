"""A backup's swaps learn what the lost store did after it was made."""

import pytest

from arknode.sim.transport import Fault
from tests.actors.lightning.scenes import (
    AMOUNT,
    ARRIVES,
    ASKED,
    FEE,
    FUNDS,
    HOUR,
    assert_refunded,
    assert_sound,
    is_in_store,
    lockups,
    losing,
    secret_of,
)


@pytest.mark.parametrize("then", ["at once", "spent", "late", "late and offline"])
def test_an_invoice_that_the_lost_store_claimed_is_received_once(
    world, payee, alice, tmp_path, then
):
    invoice = payee.invoices.create(ASKED)
    payee.backup(tmp_path / "copy")
    world.lightning.pay(invoice.lightning)
    payee.lightning.wait(invoice.lightning)
    if then == "spent":
        payee.send(alice.address(), ARRIVES).result()
    payee.close()
    if "late" in then:
        world.advance(3 * HOUR)
    heir = world.wallet("copy")
    if "offline" in then:
        losing(heir, "/vtxos", Fault.LOSE, times=10**6)
        world.run(60)
        heir.process.intercept = None
    swap = heir.lightning.wait(invoice.lightning, HOUR)
    assert (swap.status, swap.problem) == ("received", None)
    world.advance(5 * HOUR)
    receipts = [(it.id, it.amount) for it in heir.history() if it.amount > 0]
    assert receipts == [(swap.operation, ARRIVES)]
    assert heir.invoices.get(invoice.id).paid == ASKED
    assert_sound(heir, 0 if then == "spent" else ARRIVES)


def test_a_lockup_that_went_back_to_the_solver_is_no_receipt(world, payee, tmp_path):
    swap = payee.lightning.invoice(ASKED)
    payee.backup(tmp_path / "copy")
    payee.close()
    world.lightning.pay(swap.invoice)
    world.run(5)
    world.advance(5 * HOUR)
    world.run(60)
    heir = world.wallet("copy")
    assert lockups(world, heir, swap)[0].spent
    assert heir.lightning.wait(swap.id, HOUR).problem.code == "swap_expired"
    assert not is_in_store(heir, secret_of(heir, swap))
    assert_sound(heir, 0)


def test_a_payment_that_the_lost_store_finished_is_paid_once(world, payer, tmp_path):
    payment = payer.pay(world.lightning.invoice(AMOUNT))
    payer.backup(tmp_path / "copy")
    preimage = payment.result().preimage
    payer.close()
    heir = world.wallet("copy")
    assert heir.operation(payment.id).result().preimage == preimage
    world.run(60)
    assert_sound(heir, FUNDS - AMOUNT - FEE)


@pytest.mark.parametrize("spent", [0, FUNDS])
def test_a_refund_that_the_lost_store_got_ends_the_payment(world, payer, bob, tmp_path, spent):
    world.solver.faults.set(["unroutable"])
    payment = payer.pay(world.lightning.invoice(AMOUNT))
    payer.backup(tmp_path / "copy")
    assert world.run_until(lambda: payment.status == "failed", HOUR)
    if spent:
        payer.send(bob.address(), spent).result()
    payer.close()
    heir = world.wallet("copy")
    assert world.run_until(lambda: not heir.pending(), 600)
    world.run(60)
    assert_refunded(heir, heir.operation(payment.id), FUNDS - spent)
