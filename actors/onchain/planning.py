"""From an order to an unsigned transaction: which coins may be spent, and at what fee."""

from __future__ import annotations

from collections.abc import Sequence

from arknode.actors.books.addresses import give_out
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import tree_of
from arknode.messages.actions import Action
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Cause, FeeTooHigh, FundsLocked, InsufficientFunds, InvalidInput
from arknode.messages.exit import Phase as ExitPhase
from arknode.messages.onchain import Broadcast, Order, Phase, Spend
from arknode.messages.runtime import Problem
from arknode.protocol import onchain
from arknode.protocol.exit import exit_coin
from arknode.protocol.onchain import Coin, Draft, fee_at
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.storage.actions import ACTIONS
from arknode.storage.coins import UTXOS
from arknode.storage.exits import JOBS, fee_coins
from arknode.storage.onchain import is_mature, spend_with
from arknode.storage.txn import View

MAX_UNCONFIRMED_CHAIN = 25
"""Bitcoin Core relays no transaction that has more ancestors in the mempool, itself included."""
MAX_SWEPT = 1_000


def coin_of(utxo: Utxo) -> Coin:
    lock = utxo.lock
    if lock.purpose is Purpose.ONCHAIN:
        return Coin(utxo.outpoint, TxOut(utxo.amount, lock.script))
    return exit_coin(utxo.outpoint, utxo.amount, tree_of(lock), [lock.owner])


def named(view: View, order: Order, holder: str) -> list[Utxo]:
    """The coins that an order names. One that cannot be spent refuses them all."""
    if len(set(order.coins)) != len(order.coins):
        raise InvalidInput("a coin is listed twice", "duplicate_input")
    utxos = []
    for outpoint in order.coins:
        utxo = UTXOS.get(view, outpoint)
        if utxo is None:
            raise Problem(Cause.NOT_FOUND, f"the wallet has no on-chain coin {outpoint}").error()
        if problem := obstacle(view, utxo, order, holder):
            raise problem.error()
        utxos.append(utxo)
    return utxos


def obstacle(view: View, utxo: Utxo, order: Order, holder: str = "") -> Problem | None:
    name = f"coin {utxo.outpoint}"
    if utxo.holder not in ("", holder):
        return Problem("funds_locked", f"{name} is held by operation {utxo.holder}")
    if utxo.lock.purpose is Purpose.BOARDING and not is_mature(view, utxo):
        return Problem("timelocked", f"by the chain's time, the timelock of {name} has not passed")
    if utxo.block:
        return None
    # Somebody else's unconfirmed payment can be replaced, so only our own is built upon.
    maker = spend_with(view, utxo.outpoint.txid)
    unsent = maker and maker.phase is Phase.INTERNAL and order.broadcast is Broadcast.NEVER
    if not (unsent or (maker and maker.phase is Phase.ACCEPTED)):
        return Problem("funds_locked", f"{name} is waiting to confirm")
    ancestors = _unconfirmed_ancestors(view, [utxo])
    if any(spend.versions or spend.order.lifts for spend in ancestors):
        return Problem("funds_locked", f"{name} comes of a fee bump, so it must confirm first")
    if len(ancestors) >= MAX_UNCONFIRMED_CHAIN:
        return Problem("funds_locked", f"{name} ends as long a chain as nodes relay unconfirmed")
    return None


def everything(
    view: View, order: Order, purposes: Sequence[Purpose], rate: float
) -> tuple[list[Utxo], dict[Outpoint, Problem]]:
    """The coins that are worth spending now, and why each other one is left."""
    taken, left = list[Utxo](), dict[Outpoint, Problem]()
    for utxo in sorted(UTXOS.values(view), key=lambda utxo: -utxo.amount):
        if utxo.lock.purpose not in purposes:
            continue
        if problem := obstacle(view, utxo, order):
            left[utxo.outpoint] = problem
        elif utxo.amount <= fee_at(rate, _input_vsize(utxo)):
            left[utxo.outpoint] = Problem(
                Cause.DUST, f"coin {utxo.outpoint} is worth less than its fee"
            )
        elif len(taken) == MAX_SWEPT:
            left[utxo.outpoint] = Problem("too_large", "it takes another transaction")
        else:
            taken.append(utxo)
    if not taken:
        raise next(iter(left.values()), Problem("no_coins", "there is nothing to spend")).error()
    return taken, left


def draft(turn: Turn, order: Order, holder: str, rate: float) -> tuple[Draft, list[Utxo]]:
    given = named(turn.txn, order, holder)
    if order.rest:
        made = onchain.send_all([*map(coin_of, given)], order.rest.script, rate)
        return made, given
    if not order.payments:
        raise InvalidInput("there is nobody to pay")
    outputs = [TxOut(paid.amount, paid.script) for paid in order.payments]
    change = give_out(turn, Purpose.ONCHAIN).lock.script
    if given:
        return onchain.send_from([*map(coin_of, given)], outputs, change, rate), given
    wallet = {u.outpoint: u for u in UTXOS.values(turn.txn) if u.lock.purpose is Purpose.ONCHAIN}
    obstacles = {at: obstacle(turn.txn, utxo, order) for at, utxo in wallet.items()}
    free = [coin_of(utxo) for at, utxo in wallet.items() if not obstacles[at]]
    try:
        made = onchain.send(free, outputs, change, rate)
    except onchain.InsufficientFunds as short:
        blocked = [(wallet[at].amount, why) for at, why in obstacles.items() if why]
        if sum(amount for amount, _ in blocked) >= short.shortfall:
            raise FundsLocked(f"{short}; {blocked[0][1].message}") from None
        raise InsufficientFunds(str(short)) from None
    return made, [wallet[coin.outpoint] for coin in made.coins]


def check_rate(rate: float, policy: Policy) -> None:
    if rate > policy.max_fee_rate:
        raise FeeTooHigh(f"{rate:g} sat/vB is over the limit of {policy.max_fee_rate:g} sat/vB")


def check_fee(action: Action, order: Order, fee: int, paid: int, policy: Policy) -> None:
    """Whoever names a rate has chosen the fee. An estimate is somebody else's word."""
    cap = action.max_fee
    if cap is None and order.fee_rate is None:
        cap = policy.fee_cap(paid)
    if cap is not None and fee > cap:
        raise FeeTooHigh(f"the fee of {fee} sat is over the cap of {cap} sat")


def spare_exits(view: View, taken: Sequence[Utxo]) -> None:
    """An exit has deadlines and pays only with confirmed coins, so our change is no use to it."""
    early = (ExitPhase.PENDING, ExitPhase.PUBLISHING)
    jobs = [job for job in JOBS.values(view) if job.phase in early]
    if not jobs:
        return
    needed = sum(max(1, ACTIONS.need(view, job.action).fee - job.paid) for job in jobs)
    gone = {utxo.outpoint for utxo in taken}
    left = sum(utxo.amount for utxo in fee_coins(view) if utxo.block and utxo.outpoint not in gone)
    if left < needed:
        raise FundsLocked(f"exit {jobs[0].action} needs the on-chain coins for its fees")


def _input_vsize(utxo: Utxo) -> int:
    coin = coin_of(utxo)
    return Draft((coin, coin), ()).vsize - Draft((coin,), ()).vsize


def _unconfirmed_ancestors(view: View, utxos: Sequence[Utxo]) -> list[Spend]:
    found, waiting = dict[str, Spend](), list(utxos)
    while waiting:
        maker = spend_with(view, waiting.pop().outpoint.txid)
        if maker and maker.phase is not Phase.PROVEN and maker.txid not in found:
            found[maker.txid] = maker
            waiting += maker.coins
    return list(found.values())
