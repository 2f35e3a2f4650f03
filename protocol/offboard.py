"""Leaving Ark outside a batch: the operator pays on chain, against forfeits bound to that payment.

Output 0 of the offboard transaction is the destination and output 1 funds the connectors. Each
forfeit spends a VTXO and its connector, so it is void unless the offboard transaction confirms.
"""

import enum
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from . import schnorr
from .encoding import compact_size, sized
from .errors import ProtocolError, SignatureError, VerificationError
from .forfeit import Connector
from .onchain import fee_at
from .outpoint import Outpoint
from .script import is_p2tr
from .statement import Statement
from .taproot import Leaf, TapTree
from .tx import ANCHOR, TRUC_VERSION, Tx, TxIn, TxOut

CONNECTOR_AMOUNT = 330
MAX_INPUTS = 100
PREFIX = "/ext/offboard/v1"
BLOCK_SECONDS = 600
"""What the fee schedule counts as one block to expiry."""

_CONNECTOR_VOUT = 1
_MILLION = 1_000_000


class Unspent(enum.IntEnum):
    """The refusals that an operator gives only after it has found every input spendable."""

    ADDRESS_BLOCKED = 1006
    FEE_RATE_STALE = 1007
    AMOUNT_MISMATCH = 1008


@dataclass(frozen=True, slots=True)
class Bracket:
    """The price, in parts per million, of coins with at least `blocks` left to expiry."""

    blocks: int
    ppm: int


@dataclass(frozen=True, slots=True)
class PricedInput:
    amount: int
    blocks_left: int


@dataclass(frozen=True, slots=True)
class FeeSchedule:
    """A base fee, the on-chain bytes, and a share for the time the operator's money is tied up."""

    base: int = 200
    fixed_vbytes: int = 212
    brackets: tuple[Bracket, ...] = (Bracket(97, 1_000), Bracket(199, 4_000), Bracket(2_161, 8_000))

    def __post_init__(self) -> None:
        shares = (0 <= bracket.ppm <= _MILLION for bracket in self.brackets)
        if self.base < 0 or self.fixed_vbytes < 0 or not all(shares):
            message = "the offboard fee schedule has a negative part, or a share above the whole"
            raise ProtocolError(message, "invalid_fee_schedule")

    def ppm(self, blocks_left: int) -> int:
        reached = [(b.blocks, b.ppm) for b in self.brackets if b.blocks <= blocks_left]
        return max(reached, default=(0, 0))[1]

    def fee(
        self, inputs: Sequence[PricedInput], script: bytes, rate: float, amount: int | None = None
    ) -> int:
        """The fee on top of an exact `amount` or, without one, out of the whole of the inputs."""
        uncharged = sum(coin.amount for coin in inputs) if amount is None else amount
        millionths = 0
        for coin in sorted(inputs, key=lambda coin: coin.blocks_left):
            part = min(coin.amount, uncharged)
            millionths += part * self.ppm(coin.blocks_left)
            uncharged -= part
        if uncharged:
            raise ProtocolError(f"the inputs are {uncharged} sats short", "insufficient_funds")
        share = -(-millionths // _MILLION)
        return self.base + fee_at(rate, self.fixed_vbytes + len(script)) + share


@dataclass(frozen=True, slots=True)
class Offer:
    """What an operator advertises: its schedule, and the rate in sat/vB that it quotes now."""

    schedule: FeeSchedule
    rate: float


@dataclass(frozen=True, slots=True)
class Order:
    """What a prepare asks for. Whatever the inputs hold beyond the output is the fee."""

    inputs: tuple[Outpoint, ...]
    output: TxOut
    rate: float
    whole: bool
    """The fee's share is charged on all of the inputs, and not on the output alone."""


@dataclass(frozen=True, slots=True)
class Ownership:
    """One input's proof: its scripts, the leaf that will forfeit it, and its owners' signatures."""

    tree: TapTree
    leaf_script: bytes
    signatures: tuple[bytes, ...]


def change_pieces(change: int, amount: int, fee: int, dust: int = 330) -> tuple[int, ...]:
    """The change of a split. Large change is halved, so the next payment need not lock it all."""
    if change > amount + fee and change // 2 >= dust:
        return change // 2, change - change // 2
    return (change,) if change else ()


def sort_inputs(inputs: Iterable[Outpoint]) -> tuple[Outpoint, ...]:
    """The one order of a request's inputs, which its proofs, connectors and forfeits follow."""
    ordered = tuple(sorted(inputs, key=lambda outpoint: (outpoint.txid, outpoint.vout)))
    _check_count(len(ordered))
    if len(set(ordered)) != len(ordered):
        raise ProtocolError("an input of the offboard is listed twice", "duplicate_input")
    return ordered


def ownership(output: TxOut, inputs: Iterable[Outpoint]) -> Statement:
    """What each input's owners sign. It covers the whole request, so it is no use in another."""
    ordered = sort_inputs(inputs)
    listed = compact_size(len(ordered)) + b"".join(sized(i.encode()) for i in ordered)
    return Statement("offboard-ownership", output.serialize() + listed)


def verify_ownership(
    digest: bytes,
    script: bytes,
    leaf: Leaf,
    signatures: Sequence[bytes],
    operator_keys: Collection[bytes],
) -> None:
    """Check one input's proof: a signature by each owner in its collaborative leaf, in order."""
    operators = set(map(schnorr.xonly, operator_keys))
    owners = [key for key in leaf.keys if key not in operators]
    if not leaf.opens(script) or not 0 < len(owners) < len(leaf.keys):
        raise SignatureError("the proof's leaf is not a collaborative leaf of the input")
    if len(signatures) != len(owners) or not all(
        schnorr.verify(key, digest, signature)
        for key, signature in zip(owners, signatures, strict=True)
    ):
        raise SignatureError("the proof is not signed by each owner of the input")


def leading_outputs(output: TxOut, connector_script: bytes, count: int) -> tuple[TxOut, TxOut]:
    """The first two outputs of the offboard transaction for `count` inputs. Change may follow."""
    _check_count(count)
    return output, TxOut(CONNECTOR_AMOUNT * count, connector_script)


def fan_out(offboard: Tx, count: int) -> Tx | None:
    """The transaction that splits output 1 into connectors. A single input needs none."""
    _check_count(count)
    if count == 1:
        return None
    connector = TxOut(CONNECTOR_AMOUNT, offboard.output(_CONNECTOR_VOUT).script)
    funding = TxIn(offboard.outpoint(_CONNECTOR_VOUT))
    return Tx(TRUC_VERSION, (funding,), (*[connector] * count, ANCHOR))


def connectors(offboard: Tx, count: int) -> tuple[Connector, ...]:
    """The connector of each sorted input."""
    split = fan_out(offboard, count)
    source, vouts = (offboard, [_CONNECTOR_VOUT]) if split is None else (split, list(range(count)))
    return tuple(Connector(source.outpoint(vout), source.output(vout)) for vout in vouts)


def check_prepared(
    offboard: Tx, output: TxOut, count: int, claimed: Sequence[Outpoint] | None = None
) -> None:
    """Check a prepare reply before any forfeit is signed. `claimed` are the connectors it names."""
    _check_count(count)
    if offboard.outputs[:1] != (output,):
        raise VerificationError("the offboard transaction does not pay our address and amount")
    funding = offboard.outputs[_CONNECTOR_VOUT:]
    if not funding or funding[0].amount != CONNECTOR_AMOUNT * count:
        raise VerificationError(f"the offboard transaction does not fund {count} connectors")
    if not is_p2tr(funding[0].script):
        raise VerificationError("the offboard transaction's connector output is not taproot")
    if not offboard.inputs or offboard.locktime:
        raise VerificationError("the offboard transaction has no inputs, or is time-locked")
    if claimed is not None and list(claimed) != [c.outpoint for c in connectors(offboard, count)]:
        raise VerificationError("the reply does not name each input's own connector")


def check_finished(signed: Tx, prepared_txid: str) -> None:
    """Check a finish reply. Only the chain knows the operator's coins, and so judges the rest."""
    if signed.txid != prepared_txid:
        raise VerificationError(f"the operator signed {signed.txid}, not {prepared_txid}")
    for index, txin in enumerate(signed.inputs):
        if not any(txin.witness):
            raise VerificationError(f"input {index} of the offboard transaction is unsigned")


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_INPUTS:
        message = f"an offboard takes from 1 to {MAX_INPUTS} inputs, not {count}"
        raise ProtocolError(message, "input_count")
