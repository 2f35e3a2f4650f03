"""Keeps the solvers, opens swaps, and sees to it that one invoice is paid once."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import addresses, ledger
from arknode.actors.flow import Rank
from arknode.actors.lightning import quotes
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, find_own
from arknode.messages.actions import Action
from arknode.messages.codec import Record
from arknode.messages.coins import Lock, Purpose
from arknode.messages.errors import InsufficientFunds, KeyConflict, NotFound, Refused
from arknode.messages.lightning import (
    LIGHTNING,
    Ask,
    DropSolver,
    Failed,
    Invoiced,
    PayQuoted,
    Quoted,
    QuotePay,
    Quoting,
    Receive,
    Solver,
    Swap,
)
from arknode.messages.runtime import Started
from arknode.messages.wallet import Begin
from arknode.protocol.address import ArkAddress
from arknode.protocol.solver_card import Card
from arknode.storage.actions import next_number
from arknode.storage.balance import read_balance
from arknode.storage.lightning import (
    SOLVERS,
    SWAP_NAMES,
    SWAP_ORDER,
    by_address,
    by_hash,
    by_key,
    check_unpaid,
    find_swap,
    named_swap,
    swaps_to,
)
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import IDENTITY

MAX_SOLVERS = 8
QUOTE_SECONDS = 900
"""How long a solver is taken to hold a quote that we never got."""


class Registry(DurableActor):
    kind = LIGHTNING
    rank = Rank.PLANNER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Solver(key):
                if not SOLVERS.has(turn.txn, key) and SOLVERS.count(turn.txn) >= MAX_SOLVERS:
                    raise Refused(f"a wallet uses at most {MAX_SOLVERS} solvers: drop one first")
                SOLVERS.put(turn.txn, key, message)
                return message
            case DropSolver(key):
                if (solver := SOLVERS.get(turn.txn, key)) is None:
                    raise NotFound(f"no solver has the key {key}")
                SOLVERS.delete(turn.txn, key)
                return solver
            case QuotePay():
                return _quote_pay(turn, message)
            case Receive():
                return _receive(turn, message)
            case Begin(Action(request=PayQuoted(id))):
                return turn.call(_fundable(turn.txn, id).actor, message)
            case Swap():  # From a package.
                if find_swap(turn.txn, message.id) is None:
                    return _start(turn, message)
                return turn.call(message.actor, message)
            case Started():
                return None
        raise Unexpected(message)


def _quote_pay(turn: Turn, request: QuotePay) -> Swap:
    txn = turn.txn
    with ledger.refusing():
        invoice = quotes.payable(request.invoice, IDENTITY.need(txn).network, turn.now)
    check_unpaid(txn, invoice.payment_hash)
    solvers, balance = _solvers(txn, is_pay=True), read_balance(txn, turn.now)
    # A quote ties the invoice to our keys for a while, so none is asked for in vain.
    if (missing := invoice.sats - balance.spendable - balance.pending) > 0:
        message = f"cannot pay {invoice.sats} sat and a fee out of {balance.spendable} spendable"
        raise InsufficientFunds(f"{message}: over {missing} sat is missing")
    name = by_hash(invoice.payment_hash, is_pay=True)
    last = named_swap(txn, name)
    last = last if last and last.request == request else None
    if last and _is_usable(last, turn.now):
        return last
    # While a solver may hold a quote, it answers only the very same request.
    held = {a.solver.key: a.rfq_id for a in (last.asks if last else ()) if a.open_until > turn.now}
    own = last.own if last and held else addresses.give_out(turn, Purpose.VTXO).lock
    swap = _start(turn, _blank(turn, request, own, solvers, held))
    SWAP_NAMES.put(txn, name, swap.id)
    return swap


def _is_usable(swap: Swap, now: float) -> bool:
    is_live = isinstance(swap.phase, Quoted) and now <= quotes.last_funding(swap.deal)
    return is_live or isinstance(swap.phase, Quoting)


def _fundable(view: View, id: str) -> Swap:
    if swap := find_swap(view, id):
        payment_hash = swap.offer.contract.payment_hash if swap.offer else b""
        check_unpaid(view, payment_hash)
        if (
            isinstance(swap.phase, Quoted)
            and SWAP_NAMES.get(view, by_hash(payment_hash, True)) == id
        ):
            return swap
    raise Refused("the quote for the invoice has ended: pay it again", "quote_expired")


def _receive(turn: Turn, request: Receive) -> Swap:
    txn = turn.txn
    known = named_swap(txn, by_key(request.key)) if request.key else None
    if known and known.request != request and not _is_declined(known):
        raise KeyConflict(f"the key {request.key!r} belongs to a different swap, {known.id}")
    if known and not _is_declined(known):
        return known
    for each in swaps_to(txn, request.address)[-1:] if request.address else ():
        is_live = isinstance(each.phase, Invoiced) and turn.now < each.deal.expires_at
        if each.request == request and (is_live or isinstance(each.phase, Quoting)):
            return each
    solvers = _solvers(txn, is_pay=False)
    if request.address:
        own = find_own(txn, ArkAddress.decode(request.address).script)
        assert own, "an invoice's address is ours"
    else:  # A fresh address that is never paid would only widen the gap that a restore must cross.
        own = addresses.give_out(turn, Purpose.VTXO)
    blank = _blank(turn, request, own.lock, solvers, {})
    swap = _start(turn, replace(blank, salt=bytes.fromhex(_random_hex(turn))))
    if request.key:
        SWAP_NAMES.put(txn, by_key(request.key), swap.id)
    return swap


def _is_declined(swap: Swap) -> bool:
    """It never had an invoice, so its key is free."""
    return isinstance(swap.phase, Failed) and swap.offer is None


def _solvers(view: View, is_pay: bool) -> list[Solver]:
    if not (every := list(SOLVERS.values(view))):
        message = "Lightning needs a solver, and none is set: see `arknode lightning use`"
        raise Refused(message, "no_solver")
    markets = ((solver, Card.parse(solver.card).market) for solver in every)
    if serving := [solver for solver, it in markets if (it.max_pay if is_pay else it.max_receive)]:
        return serving
    names, what = ", ".join(solver.name for solver in every), "paying" if is_pay else "receiving"
    raise Refused(f"{what} over Lightning is switched off on the card of {names}", "no_solver")


def _blank(
    turn: Turn, request: QuotePay | Receive, own: Lock, solvers: list[Solver], ids: dict[str, str]
) -> Swap:
    now, address = int(turn.now), address_of(own, IDENTITY.need(turn.txn).network)
    asks = (Ask(it, ids.get(it.key) or _random_hex(turn), now + QUOTE_SECONDS) for it in solvers)
    waiting = Quoting(tuple(solver.key for solver in solvers))
    return Swap(turn.fresh_id(), request, now, own, address, tuple(asks), waiting)


def _start(turn: Turn, swap: Swap) -> Swap:
    place = ordinal(next_number(turn.txn, "swap"))
    SWAP_ORDER.put(turn.txn, place, swap.id)
    if isinstance(swap.request, Receive) and swap.request.address:
        SWAP_NAMES.put(turn.txn, by_address(swap.address, place), swap.id)
    return turn.call_for(swap.actor, swap, Swap)


def _random_hex(turn: Turn) -> str:
    """Of 32 bytes."""
    return "".join(turn.fresh_id() for _ in range(4))
