"""What users do with VTXOs. Each starts an operation and walks away, so that operations overlap."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial

from arknode.api.operation import Operation
from arknode.sim.plays import (
    Plays,
    fresh_address,
    fund,
    pay_stranger,
    place,
    some_amount,
    some_coins,
)
from arknode.sim.run import Run, User

PLAYS = Plays()


def _payee(run: Run, user: User, rng: random.Random) -> tuple[str, bytes]:
    payee = rng.choice([other for other in run.users if other.node.process.alive] or [user])
    return fresh_address(run, payee)


def _pay(run: Run, user: User, rng: random.Random, method: Callable[..., Operation]) -> object:
    amount = some_amount(user.node.balance().spendable, rng)
    address, script = _payee(run, user, rng)
    return place(run, user, partial(method, address, amount), {script: amount})


@PLAYS.weight(5)
def deposit(run: Run, user: User, rng: random.Random) -> object:
    return fund(run, user, rng.randint(2_000, 300_000))


@PLAYS.weight(5)
def board(run: Run, user: User, rng: random.Random) -> object:
    return user.node.board()


@PLAYS.weight(20)
def send(run: Run, user: User, rng: random.Random) -> object:
    return _pay(run, user, rng, user.node.send)


@PLAYS.weight(4)
def send_in_round(run: Run, user: User, rng: random.Random) -> object:
    return _pay(run, user, rng, partial(user.node.send, in_round=True))


@PLAYS.weight(3)
def send_to_several(run: Run, user: User, rng: random.Random) -> object:
    share = user.node.balance().spendable // 3
    rows = {_payee(run, user, rng): some_amount(share, rng) for _ in range(rng.randint(2, 3))}
    recipients = [(address, amount) for (address, _), amount in rows.items()]
    call = partial(user.node.send, recipients, in_round=rng.random() < 0.3)
    return place(run, user, call, {script: amount for (_, script), amount in rows.items()})


@PLAYS.weight(1)
def send_all(run: Run, user: User, rng: random.Random) -> object:
    address, script = _payee(run, user, rng)
    return place(run, user, partial(user.node.send, address, all=True), {script: None})


@PLAYS.weight(3)
def prepare(run: Run, user: User, rng: random.Random) -> object:
    return _pay(run, user, rng, user.node.prepare)


@PLAYS.weight(4)
def commit_or_cancel(run: Run, user: User, rng: random.Random) -> object:
    if not (pending := user.node.pending()):
        return None
    prepared = [movement for movement in pending if movement.stage == "prepared"]
    decide = rng.choice((user.node.commit, user.node.cancel)) if prepared else user.node.cancel
    return decide(rng.choice(prepared or pending).id)


@PLAYS.weight(6)
def repeat(run: Run, user: User, rng: random.Random) -> object:
    """As a host does that never heard the outcome."""
    orders = [order for order in run.orders if order.user is user and not order.forgotten]
    return rng.choice(orders[-4:]).place() if orders else None


@PLAYS.weight(5)
def refresh(run: Run, user: User, rng: random.Random) -> object:
    coins = some_coins(user, rng) if rng.random() < 0.6 else []
    return user.node.refresh(coins or None, all=not coins, merge=rng.random() < 0.3)


@PLAYS.weight(2)
def leave(run: Run, user: User, rng: random.Random) -> object:
    coins = some_coins(user, rng, 1)
    return pay_stranger(run, user, user.node.leave, vtxos=coins) if coins else None


@PLAYS.weight(3)
def offboard(run: Run, user: User, rng: random.Random) -> object:
    coins = some_coins(user, rng)
    return pay_stranger(run, user, user.node.offboard, vtxos=coins) if coins else None


@PLAYS.weight(4)
def send_onchain(run: Run, user: User, rng: random.Random) -> object:
    amount = some_amount(user.node.balance().spendable, rng)
    return pay_stranger(run, user, user.node.send_onchain, amount)


@PLAYS.weight(1)
def exit(run: Run, user: User, rng: random.Random) -> object:
    coins = some_coins(user, rng)
    return user.node.exit(coins) if coins else None
