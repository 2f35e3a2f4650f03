"""Invoices: made, paid in parts and either way, cancelled and refunded."""

from __future__ import annotations

import random
from collections import Counter
from functools import partial

from arknode.api.invoice_views import Invoice
from arknode.messages.actions import Finality
from arknode.messages.coins import Purpose
from arknode.protocol.address import ArkAddress, onchain_script
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.sim import truth
from arknode.sim.plays import Plays, fresh_address, place
from arknode.sim.run import DAY, HOUR, Run, User
from arknode.sim.violation import Violation

_OVERDUE = 600
"""By then the node has stopped waiting for the servers' word."""


def judge(run: Run) -> None:
    for user in run.users:
        invoices = user.node.invoices.list()
        if len({it.key for it in invoices}) < len(invoices):
            raise Violation("invoices", f"{user.name} has two invoices under one key")
        for it in invoices:
            fault = _sum_fault(run, user, it) or _status_fault(run, user, it)
            if fault := fault or _refund_fault(run, user, it):
                raise Violation("invoices", f"{user.name}: {it.key} is {it.status}, but {fault}")


def _really_paid(run: Run, it: Invoice) -> dict[str, int]:
    """By outpoint, from the operator's records and the chain."""
    records, chain = run.world.operator.records, run.world.chain
    paid: dict[str, int] = {
        vtxo.outpoint: vtxo.amount
        for vtxo in records.vtxos_of(ArkAddress.decode(it.address).script)
        if all(map(chain.transaction, vtxo.commitment_txids))
    }
    if it.onchain_address:
        script = onchain_script(it.onchain_address, Network.REGTEST)
        for tx in (record.tx for record in chain.history(script)):
            outputs = ((n, out) for n, out in enumerate(tx.outputs) if out.script == script)
            paid |= {Outpoint.of(tx.txid, n): out.amount for n, out in outputs}
    return paid


def _sum_fault(run: Run, user: User, it: Invoice) -> str:
    lost = {at for m in user.node.history() if m.finality is Finality.LOST for at in m.outputs}
    real = sum(sats for at, sats in _really_paid(run, it).items() if at not in lost)
    if (it.paid, it.pending) != (real, 0):
        return f"it shows {it.paid} sat and {it.pending} pending, and was paid {real}"
    for payment in it.payments:
        (at,) = user.node.operation(payment.operation).outputs
        vtxo = run.world.operator.records.vtxos.get(Outpoint(at))
        if payment.late and vtxo and vtxo.created_at < (it.expires_at or 0):
            return f"{at} is called late, and was paid in time"
    return ""


def _status_fault(run: Run, user: User, it: Invoice) -> str:
    in_time = sum(payment.amount for payment in it.payments if not payment.late)
    if in_time >= it.amount:
        allowed = {"paid" if it.paid == it.amount else "overpaid"}
    elif it.paid >= it.amount:
        allowed = {"paid_late"}
    else:
        is_overdue = it.expires_at and user.node.now() > it.expires_at + _OVERDUE
        allowed = set() if is_overdue else {"underpaid" if it.paid else "open"}
        allowed |= {"expired"} if it.expires_at else set()
    if it.status not in allowed and not (it.status == "cancelled" and it.metadata):
        return f"{in_time} of its {it.amount} sat came in time, and {it.paid} in all"
    told = Counter(event.kind for event in user.node.events() if event.invoice == it.id)
    if told["invoice_created"] != 1 or not (it.status == "open" or told[f"invoice_{it.status}"]):
        return f"its events are {dict(told)}"
    return ""


def _refund_fault(run: Run, user: User, it: Invoice) -> str:
    """A restored backup does not know of the refunds that came after it."""
    orders = [order for order in run.orders if _refunds(order.place) == it.id]
    known = [script for order in orders if not order.forgotten for script in order.payments]
    reused = {s for each in run.users for s in each.earlier_scripts.get(Purpose.VTXO, ())}
    is_exact = not any(order.forgotten for order in orders) and reused.isdisjoint(known)
    real = sum(sum(truth.payments_to(run, script, onchain=False)) for script in known)
    most = max(event.amount for event in user.node.events() if event.invoice == it.id)
    if real > most or (real != it.refunded and is_exact):
        return f"{real} sat of {most} went back, and it shows {it.refunded}"
    return ""


def _refunds(call: object) -> object:
    """The id of the invoice that an order's call refunds."""
    return call.keywords.get("id") if isinstance(call, partial) else None


PLAYS = Plays(judge=judge)


def _create(run: Run, user: User, rng: random.Random) -> Invoice:
    amount, expires = rng.randint(1_000, 20_000), rng.choice((None, 1, 60, HOUR, DAY))
    create = partial(user.node.invoices.create, amount, key=f"invoice-{run.steps_taken}")
    if rng.random() < 0.3:
        run.attempt(create, expires=expires)
    return create(expires=expires)


def _some_invoice(run: Run, user: User, rng: random.Random) -> Invoice:
    invoices = user.node.invoices.list()
    return rng.choice(invoices) if invoices and rng.random() < 0.7 else _create(run, user, rng)


@PLAYS.weight(4)
def pay_invoice(run: Run, user: User, rng: random.Random) -> object:
    """Whatever its status, and whether or not its node is up to see it."""
    seller = rng.choice([each for each in run.users if each.node.process.alive] or [user])
    it = _some_invoice(run, seller, rng)
    sats = rng.choice((it.amount, it.amount, max(330, it.due), it.amount // 2, it.amount + 500))
    if it.onchain_address and rng.random() < 0.35:
        outpoint = run.world.chain.fund(onchain_script(it.onchain_address, Network.REGTEST), sats)
        run.funding[outpoint] = sats
        return outpoint
    # An order's scripts are paid once, so the judge of invoices answers for this one.
    return place(run, user, partial(user.node.pay, it.address, sats), {})


@PLAYS.weight(0.7)
def cancel_invoice(run: Run, user: User, rng: random.Random) -> object:
    id = _some_invoice(run, user, rng).id
    user.node.invoices.set_metadata(id, {"to cancel": True})
    return user.node.invoices.cancel(id)


@PLAYS.weight(2)
def refund_invoice(run: Run, user: User, rng: random.Random) -> object:
    """All that is left, a part, or too much."""
    if not (paid := [it for it in user.node.invoices.list() if it.paid]):
        return None
    it, payee = (
        rng.choice(paid),
        rng.choice([u for u in run.users if u.node.process.alive] or [user]),
    )
    address, script = fresh_address(run, payee)
    sats = rng.choice((None, max(330, it.paid // 2), it.refundable + 1))
    refund = partial(user.node.invoices.refund, id=it.id, to=address, amount=sats)
    return place(run, user, refund, {script: sats})
