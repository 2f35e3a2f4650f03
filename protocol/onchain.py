"""On-chain spends of taproot coins, by key or by leaf, sized exactly before they are signed."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from . import schnorr
from .address import dust_limit
from .delay import Delay
from .errors import ProtocolError, ScriptError, SignatureError
from .outpoint import Outpoint
from .psbt import Psbt, PsbtInput, SignRequest
from .script import p2tr, taproot_key
from .taproot import Leaf
from .tx import ANCHOR, Tx, TxIn, TxOut, total

SEQUENCE_REPLACEABLE = 0xFFFFFFFD
MAX_STANDARD_VSIZE = 100_000
# Far above any rate ever needed, so a rate beyond it is in the wrong unit.
MAX_FEE_RATE = 5_000

_BLANK_SIGNATURE = bytes(64)


class InsufficientFunds(ProtocolError):
    code = "insufficient_funds"

    def __init__(self, needed: int, available: int) -> None:
        self.shortfall = needed - available
        super().__init__(
            f"{needed} sats are needed on chain and {available} are usable: {self.shortfall} short"
        )


@dataclass(frozen=True, slots=True)
class Coin:
    """An on-chain output, and how to spend it: by `leaf`, or else by its key path."""

    outpoint: Outpoint
    output: TxOut
    leaf: Leaf | None = None
    sequence: int = SEQUENCE_REPLACEABLE
    condition: tuple[bytes, ...] = ()
    """The witness items that meet the leaf's condition, if it has one."""

    @classmethod
    def by_key(cls, outpoint: Outpoint, amount: int, internal_key: bytes) -> Self:
        return cls(outpoint, TxOut(amount, key_path_script(internal_key)))

    @classmethod
    def by_leaf(cls, outpoint: Outpoint, output: TxOut, leaf: Leaf, delay: Delay) -> Self:
        """A coin behind a leaf that needs only its delay and signatures."""
        if not leaf.opens(output.script):
            raise ScriptError(f"the leaf is not part of {outpoint}", "unknown_leaf")
        return cls(outpoint, output, leaf, delay.sequence)

    @property
    def amount(self) -> int:
        return self.output.amount

    @property
    def keys(self) -> tuple[bytes, ...]:
        """Who must sign. For a key path that is the output key, whose secret is the tweaked one."""
        if self.leaf is not None:
            return self.leaf.keys
        return () if self.output == ANCHOR else (taproot_key(self.output.script),)


ANY_KEY_COIN = Coin(Outpoint.of("00" * 32, 0), TxOut(0, p2tr(bytes(32))))
"""Stands in for a key-path coin that does not exist yet, where only its size matters."""


@dataclass(frozen=True, slots=True)
class Draft:
    """A transaction ready to be signed. `change` is the index of its change output, if any."""

    coins: tuple[Coin, ...]
    outputs: tuple[TxOut, ...]
    change: int | None = None
    version: int = 2

    @property
    def tx(self) -> Tx:
        inputs = tuple(TxIn(coin.outpoint, coin.sequence) for coin in self.coins)
        return Tx(self.version, inputs, self.outputs)

    @property
    def fee(self) -> int:
        return _value(self.coins) - total(self.outputs)

    @property
    def vsize(self) -> int:
        """The size once signed. Taproot signatures have one length, so it is exact."""
        return self.tx.with_witnesses([_blank_witness(coin) for coin in self.coins]).vsize

    @property
    def psbt(self) -> Psbt:
        return Psbt(self.tx, tuple(map(_psbt_input, self.coins)))

    def sign_requests(self) -> tuple[SignRequest, ...]:
        return self.psbt.sign_requests({key for coin in self.coins for key in coin.keys})

    def finalize(self, signatures: Sequence[bytes]) -> Tx:
        """The final transaction, from one signature for each of `sign_requests`, all verified."""
        requests = self.sign_requests()
        if len(signatures) != len(requests):
            message = f"the spend needs {len(requests)} signatures, not {len(signatures)}"
            raise SignatureError(message, "missing_signature")
        psbt = self.psbt.with_signatures(zip(requests, signatures, strict=True))
        for index in {request.index for request in requests}:
            psbt.verify_input(index)
        return psbt.finalize()


def key_path_script(internal_key: bytes) -> bytes:
    """The BIP86 output script of a key."""
    return p2tr(schnorr.tweak_public(internal_key)[0])


def check_dust(amount: int, script: bytes) -> None:
    if amount < (limit := dust_limit(script)):
        message = f"an output of {amount} sats would be under its address's dust limit of {limit}"
        raise ProtocolError(message, "dust")


def fee_at(rate: float, vsize: int) -> int:
    """The fee for `vsize` at `rate` sat/vB, rounded up."""
    if not 0 <= rate <= MAX_FEE_RATE:
        message = f"{rate} sat/vB is not a fee rate from 0 to {MAX_FEE_RATE}"
        raise ProtocolError(message, "invalid_fee_rate")
    return math.ceil(Fraction(str(rate)) * vsize)  # As floats, 1.1 * 100 is over 110.


def send_all(coins: Sequence[Coin], script: bytes, rate: float) -> Draft:
    """All the coins to one script, less the fee."""
    fee = fee_at(rate, _checked(Draft(tuple(coins), (TxOut(0, script),))).vsize)
    check_dust(max(0, _value(coins) - fee), script)
    return Draft(tuple(coins), (TxOut(_value(coins) - fee, script),))


def send(
    coins: Iterable[Coin], outputs: Sequence[TxOut], change_script: bytes, rate: float
) -> Draft:
    """Pay `outputs` from as few of the coins as will do. Change under dust joins the fee."""
    for output in outputs:
        check_dust(output.amount, output.script)
    return fund(Draft((), tuple(outputs)), coins, change_script, lambda size: fee_at(rate, size))


def send_from(
    coins: Sequence[Coin], outputs: Sequence[TxOut], change_script: bytes, rate: float
) -> Draft:
    """Pay `outputs` from every one of the coins."""
    for output in outputs:
        check_dust(output.amount, output.script)
    lean = _checked(Draft(tuple(coins), tuple(outputs)))
    if lean.fee < (fee := fee_at(rate, lean.vsize)):
        raise InsufficientFunds(total(outputs) + fee, _value(coins))
    change = lean.fee - fee_at(rate, Draft(lean.coins, (*outputs, TxOut(0, change_script))).vsize)
    if change < dust_limit(change_script):
        return lean
    return Draft(lean.coins, (*outputs, TxOut(change, change_script)), len(outputs))


def fund(
    draft: Draft, coins: Iterable[Coin], change_script: bytes, fee_for: Callable[[int], int]
) -> Draft:
    """Add coins, largest first, and change, until the draft pays `fee_for` its size."""

    def needed(chosen: tuple[Coin, ...], outputs: tuple[TxOut, ...]) -> int:
        return total(outputs) + fee_for(Draft(chosen, outputs).vsize)

    least_change = TxOut(dust_limit(change_script), change_script)
    with_change = (*draft.outputs, least_change)
    # A transaction needs an output, so a draft without one cannot drop its change.
    leanest = draft.outputs or with_change
    chosen = draft.coins
    for coin in sorted(coins, key=lambda coin: (-coin.amount, coin.outpoint)):
        more = (*chosen, coin)
        if chosen and coin.amount <= needed(more, leanest) - needed(chosen, leanest):
            break  # This coin and the smaller ones cost more to spend than they hold.
        if _value(more) >= needed(more, leanest):
            spare = _value(more) - needed(more, with_change)
            if spare < 0:
                return _checked(Draft(more, draft.outputs, None, draft.version))
            outputs = (*draft.outputs, TxOut(least_change.amount + spare, change_script))
            return _checked(Draft(more, outputs, len(draft.outputs), draft.version))
        chosen = more
    # The shortfall counts the input that would bring it, so that one deposit of it is enough.
    raise InsufficientFunds(needed((*chosen, ANY_KEY_COIN), leanest), _value(chosen))


def _checked(draft: Draft) -> Draft:
    if not draft.coins:
        raise ProtocolError("there are no coins to spend", "no_coins")
    if len({coin.outpoint for coin in draft.coins}) != len(draft.coins):
        raise ProtocolError("a coin is listed twice", "duplicate_input")
    if draft.vsize > MAX_STANDARD_VSIZE:
        raise ProtocolError("the transaction is too large to relay: use fewer coins", "too_large")
    return draft


def _value(coins: Iterable[Coin]) -> int:
    return sum(coin.amount for coin in coins)


def _blank_witness(coin: Coin) -> tuple[bytes, ...]:
    signatures = (_BLANK_SIGNATURE,) * len(coin.keys)
    if coin.leaf is None:
        return signatures
    return (*signatures, *coin.condition, coin.leaf.script, coin.leaf.control_block)


def _psbt_input(coin: Coin) -> PsbtInput:
    if coin.output == ANCHOR:
        return PsbtInput(ANCHOR, final_witness=())
    leaves = (coin.leaf,) if coin.leaf else ()
    return PsbtInput(coin.output, leaves, condition=coin.condition or None)
