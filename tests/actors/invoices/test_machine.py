"""The invoice's machine, over every short history."""

import contextlib
from itertools import permutations, product

from arknode.actors.invoices.machine import MACHINE
from arknode.messages.actions import Finality, Status
from arknode.messages.errors import Refused
from arknode.messages.invoices import (
    CancelInvoice,
    CreateInvoice,
    DeadlinePassed,
    Invoice,
    InvoiceStatus,
    SeenInTime,
)
from arknode.messages.receipts import ReceiptChanged

BLANK = Invoice("id", 1, CreateInvoice(100, lifetime=10), 0, "ark", "chain", "{}")
STANDINGS = (
    (Status.PENDING, Finality.UNCONFIRMED),
    (Status.SUCCESSFUL, Finality.SETTLED),
    (Status.SUCCESSFUL, Finality.LOST),
    (Status.FAILED, Finality.LOST),
)
RECEIPTS = {"part": (40, 10), "whole": (100, 5), "late": (60, 11)}


def receipt(id, standing=STANDINGS[1]):
    return ReceiptChanged(id, "ark", *RECEIPTS[id], *standing, ())


def after(*events):
    invoice = BLANK
    for event in events:
        invoice = MACHINE.advance(invoice, event, 0).state
    return invoice


def test_every_drawn_move_and_status_is_reached_and_each_change_is_told_once():
    events = [receipt(id, standing) for id, standing in product(RECEIPTS, STANDINGS)]
    events += [DeadlinePassed(), CancelInvoice(), SeenInTime("late")]
    seen, todo, moves = {BLANK}, [BLANK], set()
    while todo:
        old = todo.pop()
        for event in events:
            with contextlib.suppress(Refused):
                step = MACHINE.advance(old, event, 0)
                new = step.state
                assert (new.status in [it.change for it in step.commands]) == (
                    new.status is not old.status
                )
                assert MACHINE.advance(new, event, 0).commands == ()
                moves.add((MACHINE.label(old), MACHINE.label(new)))
                todo += [new] if new not in seen else []
                seen.add(new)
    assert {(a, b) for a, b in moves if a != b} == set(MACHINE.diagram.edges)
    assert {it.status for it in seen} == set(InvoiceStatus)


def test_the_order_of_news_does_not_matter():
    cases = {("part",): "expired", ("part", "late"): "paid_late", ("whole", "late"): "overpaid"}
    for ids, status in cases.items():
        orders = permutations([*map(receipt, ids), DeadlinePassed()])
        assert {after(*order).status for order in orders} == {status}
