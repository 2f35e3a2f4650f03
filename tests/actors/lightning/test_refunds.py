"""An invoice's refund to a Lightning destination."""

import pytest

from arknode import Refused
from tests.actors.lightning.scenes import AMOUNT, FEE, FUNDS
from tests.books import outside_address

ADDRESS = "carol@example.com"


@pytest.fixture
def invoice(payer, bob):
    made = payer.invoices.create(AMOUNT)
    bob.grant(AMOUNT)
    bob.pay(made.uri).result()
    return payer.invoices.wait(made.id, timeout=60)


@pytest.mark.parametrize("form", ["{bolt11}", ADDRESS, "bitcoin:{onchain}?lightning=" + ADDRESS])
def test_all_that_was_paid_goes_back_once(world, payer, invoice, form):
    to = form.format(bolt11=world.lightning.invoice(AMOUNT, "tea"), onchain=outside_address())
    refund = payer.invoices.refund(invoice.id, to).result()
    assert [paid.amount for paid in refund.payments] == [AMOUNT]
    assert payer.invoices.refund(invoice.id, to).id == refund.id
    assert payer.invoices.get(invoice.id).refunded == AMOUNT
    assert FUNDS - FEE <= payer.balance().total <= FUNDS


def test_a_lightning_invoice_for_more_is_refused(world, payer, invoice):
    with pytest.raises(Refused, match=f"at most {AMOUNT} sat"):
        payer.invoices.refund(invoice.id, world.lightning.invoice(AMOUNT + 1, "tea"))
