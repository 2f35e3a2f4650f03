"""A shop's invoices offer Lightning, and are paid once whichever way the money comes."""

import pytest

from arknode import Refused
from tests.actors.lightning.scenes import ARRIVES, ASKED, HOUR, assert_sound


def test_an_invoice_offers_lightning_and_is_paid_in_full_by_it(world, payee):
    invoice = payee.invoices.create(ASKED, key="order", label="tea")
    assert invoice.uri.endswith(f"&lightning={invoice.lightning}")
    assert payee.invoices.create(ASKED, key="order", label="tea") == invoice
    world.lightning.pay(invoice.lightning)
    paid = payee.invoices.wait(invoice.id)
    assert (paid.status, paid.paid, paid.lightning) == ("paid", ASKED, "")
    assert [(it.amount, it.fee, it.address) for it in payee.history()] == [
        (ARRIVES, ASKED - ARRIVES, invoice.address)
    ]
    assert_sound(payee, ARRIVES)


@pytest.mark.parametrize("sats", [ASKED, 1_000, 0], ids=["paid", "underpaid", "cancelled"])
def test_a_second_payment_over_lightning_goes_back_to_its_payer(world, payer, payee, sats):
    invoice = payee.invoices.create(ASKED)
    if sats:
        payer.send(invoice.address, sats).result()
    else:
        payee.invoices.cancel(invoice.id)
    world.run(1)
    world.lightning.pay(invoice.lightning)
    assert payee.lightning.wait(invoice.lightning).problem.code == "invoice_closed"
    world.advance(4 * HOUR)
    assert world.lightning.payment(invoice.lightning).state == "failed"
    assert payee.invoices.get(invoice.id).paid == sats
    assert_sound(payee, sats)


def test_a_renewed_lightning_invoice_asks_for_what_is_due(world, payer, payee):
    first = payee.invoices.create(ASKED)
    payer.send(first.address, 5_000).result()
    world.run(1)
    renewed = payee.invoices.renew_lightning(first.id)
    assert renewed.lightning in renewed.due_uri and "lightning" not in renewed.uri
    world.lightning.pay(first.lightning)
    world.lightning.pay(renewed.lightning)
    world.run(10)
    assert payee.invoices.get(first.id).paid == ASKED


def test_a_solver_that_is_gone_leaves_the_other_ways(world, payee):
    assert not payee.invoices.create(ASKED, lightning=False).lightning
    assert not payee.invoices.create(100).lightning
    with pytest.raises(Refused, match="amount_out_of_range"):
        payee.invoices.create(100, lightning=True)
    world.solver.faults.silent = True
    assert "lightning" not in payee.invoices.create(ASKED).uri
