"""Paying by whichever route fits, paying lists, and keeping books all the while."""

from __future__ import annotations

import random
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakKeyDictionary

from arknode.api.statements import Statement
from arknode.messages.actions import Status
from arknode.messages.errors import NotFound
from arknode.protocol.address import onchain_address
from arknode.protocol.network import Network
from arknode.sim import truth
from arknode.sim.plays import Plays, fresh_address, new_key, pay_stranger, place, some_amount
from arknode.sim.run import Order, Run, User
from arknode.sim.violation import Violation

_LONG = 300
"""On-chain rows that no one intent holds."""


@dataclass(slots=True)
class _Notes:
    lists: list[tuple[Order, dict[str, bytes]]] = field(default_factory=list)
    """Each with the script of each row's label."""
    closed: list[tuple[str, int, Statement]] = field(default_factory=list)
    """Each with its user's name and count of restores."""


_NOTES = WeakKeyDictionary[object, _Notes]()


def _notes(run: Run) -> _Notes:
    return _NOTES.setdefault(run, _Notes())


def judge(run: Run) -> None:
    notes = _NOTES.pop(run, _Notes())
    for order, scripts in notes.lists:
        if not order.forgotten:
            _check_rows(run, order, scripts)
    for user in run.users:
        whole, held = user.node.books.statement(), user.node.balance().total
        if (whole.opening, whole.received - whole.sent - whole.fees) != (0, held):
            raise Violation("accounting", f"{user.name} holds {held} sat, and its books do not")
        for name, restores, then in notes.closed:
            is_same_wallet = (name, restores) == (user.name, user.restores)
            if is_same_wallet and user.node.books.statement(0, then.until) != then:
                raise Violation("accounting", f"{name}: the period up to {then.until} has changed")


def _check_rows(run: Run, order: Order, scripts: dict[str, bytes]) -> None:
    name, cap = f"{order.user.name}: {order.key}", order.max_fee
    try:
        operation = order.user.node.operation(key=order.key)
    except NotFound:
        said = dict.fromkeys(scripts, False)
    else:
        said = {row.label: row.status is Status.SUCCESSFUL for row in operation.rows}
        if cap is not None and operation.fee > cap:
            raise Violation("fees", f"{name} paid {operation.fee} sat, over its cap of {cap}")
        if (operation.status is Status.SUCCESSFUL) != all(said.values()):
            raise Violation("paid_once", f"{name} is {operation.status}, and its rows are not")
    for label, script in scripts.items():
        paid = truth.payments_to(run, script, onchain=order.onchain)
        if said.get(label) != (order.payments[script] in paid):
            raise Violation("paid_once", f"{name}: {label} paid {paid}, which its status denies")


PLAYS = Plays(judge=judge)


def _payee(run: Run, user: User, rng: random.Random) -> tuple[str, bytes]:
    alive = [other for other in run.users if other.node.process.alive]
    return fresh_address(run, rng.choice(alive or [user]))


@PLAYS.weight(3)
def pay(run: Run, user: User, rng: random.Random) -> object:
    balance = user.node.balance()
    if rng.random() < 0.6:
        amount = some_amount(rng.choice((balance.spendable, balance.onchain)), rng)
        return pay_stranger(run, user, user.node.pay, amount)
    amount, (address, script) = some_amount(balance.spendable, rng), _payee(run, user, rng)
    return place(run, user, partial(user.node.pay, address, amount), {script: amount})


@PLAYS.weight(3)
def pay_list(run: Run, user: User, rng: random.Random) -> object:
    key, held = new_key(run), user.node.balance().spendable
    ark = [_payee(run, user, rng) for _ in range(rng.randint(1, 3))]
    count = _LONG if held > 400 * _LONG and rng.random() < 0.2 else rng.randint(0, 3)
    scripts = (b"\x00\x14" + f"{key} {row}".encode().ljust(20) for row in range(count))
    chain = [(onchain_address(script, Network.REGTEST), script) for script in scripts]
    share = max(331, held // (len(ark) + count))
    amounts = {script: rng.randint(330, share) for _, script in (*ark, *chain)}
    rows = [(address, amounts[script], script.hex()) for address, script in (*ark, *chain)]
    rng.shuffle(rows)
    cap = rng.choice((None, None, 1_000, 5_000))
    call = partial(user.node.pay, rows, key=key, max_fee=cap)
    blank = Order(user, key, {}, call, False, user.restores, by_row=True, max_fee=cap)
    for onchain, payees in ((False, ark), (True, chain)):
        order = replace(blank, payments={s: amounts[s] for _, s in payees}, onchain=onchain)
        run.orders.append(order)
        _notes(run).lists.append((order, {script.hex(): script for _, script in payees}))
    return call()


@PLAYS.weight(2)
def close_books(run: Run, user: User, rng: random.Random) -> object:
    """Up to its last entry, which is all that a clock that is set back must not disturb."""
    lines = [line for line in user.node.books.statement().lines if not line.estimated]
    statement = user.node.books.statement(0, lines[-1].at) if lines else None
    if statement and statement.closed:
        _notes(run).closed.append((user.name, user.restores, statement))
    return statement
