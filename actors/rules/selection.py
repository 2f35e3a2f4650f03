"""Choosing the coins for a payment. The same coins give the same choice."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules import inheritance
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Payment
from arknode.messages.coins import Coin, Vtxo
from arknode.messages.errors import Cause, FundsLocked, InsufficientFunds, InvalidInput, Refused
from arknode.messages.operator import Terms
from arknode.messages.vtxo import Amend, ReserveSpend
from arknode.protocol.address import ArkAddress, is_ark_address
from arknode.protocol.ancestry import MAX_ANCESTORS
from arknode.protocol.errors import AddressError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import Category, expiry_time, read_balance
from arknode.storage.coins import VTXOS, coins_in, largest_coins, outpoints_in, sizes_from
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

Fee = Callable[[Sequence[Vtxo], int], int]
"""The fee for spending these coins with that much change; no change is zero."""
MAX_PASSES = 100
SHORTLIST = 256
"""How many of the largest coins are read when the soonest to expire do not pay."""
_NEAREST = 4
"""How many of the smallest coins that could pay alone are weighed."""
_AGEING = 86_400
"""Change is a new coin, and an operator may charge more to refresh one younger than this."""
REQUEST_REFUSALS = (
    "amount_too_high",
    "amount_too_low",
    "build_version_too_old",
    "digest_mismatch",
    "intent_insufficient_fee",
    "invalid_intent_message",
    "invalid_intent_timerange",
    "invalid_pkscript",
    "tx_too_large",
)
"""The operator's codes that no one coin can be the cause of."""


@dataclass(frozen=True, slots=True)
class Selection:
    coins: tuple[Vtxo, ...]
    fee: int
    change: int

    @property
    def expires_at(self) -> int:
        return min(coin.expires_at for coin in self.coins)


def payable_signers(view: View, now: float) -> list[bytes]:
    """The operator's key, and its retired ones for as long as it lets their coins be spent."""
    terms = TERMS.need(view)
    return [terms.signer, *(old.key for old in terms.deprecated if not 0 < old.cutoff <= now)]


def spendable(view: View, now: float, among: Iterable[Coin] | None = None) -> Iterator[Vtxo]:
    """Soonest expiry first, and read only as far as needed.

    A coin that the operator would refuse is left out, or it would spoil every payment in turn.
    One that it has refused before, or whose exit delay it now finds too short, may still be taken.
    Those come last and largest first, so that they meet as few other coins as possible.
    """
    time, signers = expiry_time(view, now), payable_signers(view, now)
    terms, doubtful = TERMS.need(view), list[Vtxo]()
    for vtxo in (coin.vtxo for coin in among or coins_in(view, Category.SPENDABLE)):
        usable = vtxo.lock.signer in signers and vtxo.depth + 2 <= MAX_ANCESTORS
        if not usable or 0 < vtxo.expires_at <= time:
            continue
        if _is_doubtful(vtxo, terms):
            doubtful.append(vtxo)
        else:
            yield vtxo
    yield from sorted(doubtful, key=lambda vtxo: (vtxo.refusals, -vtxo.amount))


def _is_doubtful(vtxo: Vtxo, terms: Terms) -> bool:
    delay, least = vtxo.lock.delay, terms.exit_delay.approx_seconds
    return bool(vtxo.refusals or (delay and delay.approx_seconds < least))


def note_refusal(turn: Turn, outpoints: Iterable[Outpoint]) -> None:
    """One of these coins may be why the operator refused a request."""
    for coin in filter(None, (VTXOS.get(turn.txn, outpoint) for outpoint in outpoints)):
        counted = Amend(refusals=coin.vtxo.refusals + 1)
        ledger.relay(turn, [coin.vtxo.outpoint], counted, whole=False)


def spendable_amount(view: View, now: float) -> int:
    """In a crowded wallet the balance stands in, though the operator may refuse part of it."""
    if _is_crowded(view):
        return read_balance(view, now).spendable
    return sum(vtxo.amount for vtxo in spendable(view, now))


def choose(
    view: View,
    now: float,
    amount: int,
    min_change: int,
    max_inputs: int,
    fee: Fee,
    policy: Policy,
    in_round: bool = False,
) -> Selection:
    """The best of a few ways to pay, at a cost that does not grow with the wallet.

    Out of round no coin is taken that the payment can do without, so a small one never passes its
    expiry or its ancestry to a much larger change. A batch makes change afresh, so there only the
    fee counts.
    """
    terms, time = TERMS.need(view), expiry_time(view, now)

    def pay(coins: Sequence[Vtxo]) -> Selection | None:
        return cover(coins, amount, min_change, fee)

    def doubt(way: Selection) -> int:
        return max(_is_doubtful(coin, terms) + coin.refusals for coin in way.coins)

    soonest = _soonest(view, now, amount, min_change, max_inputs, fee)
    nearest = spendable(view, now, _nearest(view, amount + soonest.fee, min_change))
    singles = [way for coin in nearest if (way := pay([coin]))]
    if in_round:  # A later coin may be too young for a batch.
        latest = max(coin.expires_at for coin in soonest.coins)
        ways = [soonest, *(way for way in singles if way.coins[0].expires_at <= latest)]
        return min(ways, key=lambda way: (doubt(way), way.fee))
    ways = [_trimmed(soonest, pay), *singles]
    if not singles:
        largest = list(islice(spendable(view, now, largest_coins(view)), max_inputs))
        ways += islice(filter(None, (pay(largest[: n + 1]) for n in range(len(largest)))), 1)
    # All of a batch count alike, or a large coin would pay only to spare a deeper, smaller one.
    due = (way for way in ways if inheritance.is_due(way.coins, time + _AGEING, policy))
    ending = max((way.expires_at for way in due), default=-1)

    def harm(way: Selection) -> tuple[int, ...]:
        verifiable = inheritance.is_verifiable(view, [coin.outpoint for coin in way.coins])
        soon_refreshed = way.change if way.change > amount and way.expires_at <= ending else 0
        wear = inheritance.wear(view, way.coins, way.change)
        return not verifiable, doubt(way), soon_refreshed, way.fee, wear

    return min(ways, key=harm)


def lasting(
    view: View,
    now: float,
    chosen: Selection,
    until: int,
    min_change: int,
    max_inputs: int,
    policy: Policy,
) -> Selection:
    """For a contract, which inherits its inputs' expiry and cannot be refreshed.

    The same amount out of coins that outlast it, or else of some not yet due for a refresh.
    """
    time, amount = expiry_time(view, now), sum(coin.amount for coin in chosen.coins) - chosen.change

    def is_young(coin: Vtxo) -> bool:
        return coin.expires_at >= time + min(policy.refresh_blocks * BLOCK, coin.lifetime // 4)

    for fits in (lambda coin: is_young(coin) and coin.expires_at >= until, is_young):
        if all(map(fits, chosen.coins)):
            return chosen
        largest = islice(spendable(view, now, largest_coins(view)), SHORTLIST)
        with contextlib.suppress(Refused):
            return select(filter(fits, largest), amount, min_change, max_inputs)
    message = f"the coins that could lock {amount} sat expire too soon"
    raise FundsLocked(f"{message}: renew them first, with `arknode refresh`")


def _nearest(view: View, needed: int, min_change: int) -> Iterator[Coin]:
    """One that fits exactly, and the smallest that leave enough change."""
    exact = (row for row in islice(sizes_from(view, needed), 1) if row[0] == needed)
    for _, outpoint in (*exact, *islice(sizes_from(view, needed + min_change), _NEAREST)):
        yield VTXOS.need(view, outpoint)


def _trimmed(way: Selection, pay: Callable[[Sequence[Vtxo]], Selection | None]) -> Selection:
    for spare in way.coins[:-1]:
        way = pay([coin for coin in way.coins if coin is not spare]) or way
    return way


def _soonest(
    view: View, now: float, amount: int, min_change: int, max_inputs: int, fee: Fee
) -> Selection:
    try:
        return select(_shortlist(view, now, max_inputs), amount, min_change, max_inputs, fee)
    except InsufficientFunds:
        if not _is_crowded(view):
            raise
    held = read_balance(view, now).spendable
    if held < amount:
        raise InsufficientFunds(f"cannot pay {amount} sat out of {held} spendable")
    if next(islice(spendable(view, now), max_inputs, None), None) is None:
        raise FundsLocked(f"cannot pay {amount} sat: most of {held} must be refreshed first")
    raise _too_many(amount, max_inputs)


def _shortlist(view: View, now: float, max_inputs: int) -> Iterator[Vtxo]:
    soonest = set[Outpoint]()
    for vtxo in islice(spendable(view, now), max_inputs + 1):
        soonest.add(vtxo.outpoint)
        yield vtxo
    largest = islice(spendable(view, now, largest_coins(view)), max(SHORTLIST, max_inputs))
    yield from (vtxo for vtxo in largest if vtxo.outpoint not in soonest)


def _is_crowded(view: View) -> bool:
    return next(islice(outpoints_in(view, Category.SPENDABLE), SHORTLIST, None), None) is not None


def named(turn: Turn, holder: str, outpoints: Sequence[Outpoint]) -> list[Vtxo]:
    """The coins that the user chose, if each of them can be spent. Nothing is reserved."""
    if len(set(outpoints)) != len(outpoints):
        raise InvalidInput("the same VTXO is named twice")
    with turn.atomic(keep=False):
        ledger.relay(turn, outpoints, ReserveSpend(holder))
    vtxos = [VTXOS.need(turn.txn, outpoint).vtxo for outpoint in outpoints]
    for vtxo in (vtxo for vtxo in vtxos if vtxo.unconfirmed or vtxo.dispute):
        raise FundsLocked(f"VTXO {vtxo.outpoint} is held: {vtxo.dispute or 'it is unconfirmed'}")
    return vtxos


def no_fee(coins: Sequence[Vtxo], change: int) -> int:
    return 0


def least_fee(needed: Callable[[int], int]) -> int:
    """The lowest fee that covers itself, where paying it shrinks the outputs that are charged."""
    fee, tried = 0, dict[int, int]()
    while fee not in tried and len(tried) < MAX_PASSES:
        tried[fee] = needed(fee)
        fee = tried[fee]
    enough = [offered for offered, wanted in tried.items() if wanted <= offered]
    if not enough:
        raise Refused("the operator's fee grows faster than it can be paid", "invalid_fee_program")
    return min(enough)


def cover(coins: Sequence[Vtxo], amount: int, min_change: int, fee: Fee) -> Selection | None:
    """How exactly these coins pay the amount, if they can."""
    left = sum(coin.amount for coin in coins) - amount
    if left < 0:
        return None
    if left == fee(coins, 0):
        return Selection(tuple(coins), left, 0)
    if left < min_change:
        return None
    charged = least_fee(lambda offered: fee(coins, max(left - offered, min_change)))
    return (
        Selection(tuple(coins), charged, left - charged) if left - charged >= min_change else None
    )


def select(
    coins: Iterable[Vtxo], amount: int, min_change: int, max_inputs: int, fee: Fee = no_fee
) -> Selection:
    """Take coins in the order given; if that needs too many, the largest instead."""
    remaining, taken = iter(coins), list[Vtxo]()
    for coin in remaining:
        taken.append(coin)
        if len(taken) > max_inputs:
            break
        if found := cover(taken, amount, min_change, fee):
            return found
    else:
        raise shortfall(taken, amount, min_change, fee)
    everything = sorted([*taken, *remaining], key=lambda coin: (-coin.amount, coin.outpoint))
    for count in range(1, max_inputs + 1):
        if found := cover(everything[:count], amount, min_change, fee):
            return found
    if cover(everything, amount, min_change, fee) is None:
        raise shortfall(everything, amount, min_change, fee)
    raise _too_many(amount, max_inputs)


def _too_many(amount: int, max_inputs: int) -> Refused:
    message = f"{amount} sat would take more than {max_inputs} coins: merge some with a refresh"
    return Refused(message, "too_many_inputs")


def shortfall(coins: Sequence[Vtxo], amount: int, min_change: int, fee: Fee) -> Refused:
    held = sum(coin.amount for coin in coins)
    charged = fee(coins, 0) if coins else 0
    left = held - amount - charged
    if left < 0:
        plus = f" and a fee of {charged}" if charged else ""
        return InsufficientFunds(f"cannot pay {amount} sat{plus} out of {held} spendable")
    return Refused(
        f"paying {amount} sat would leave {left}, too little to keep as change (the least is "
        f"{min_change}): send everything ({held - charged} sat), or less",
        Cause.CHANGE_TOO_SMALL,
    )


def check_payable(view: View, now: float, payments: Iterable[Payment]) -> None:
    """Judged after the key and before every try: a signer may have lapsed meanwhile."""
    network, signers = TERMS.need(view).network, payable_signers(view, now)
    for payment in payments:
        if is_ark_address(payment.address):
            try:
                ArkAddress.decode(payment.address).check_payable(network, signers)
            except AddressError as error:
                raise InvalidInput(str(error), error.code) from None
