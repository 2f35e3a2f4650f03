"""The bounds on amounts, sizes and locktimes, which several calls share."""

from __future__ import annotations

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code
from arknode.protocol.psbt import Psbt, PsbtInput
from arknode.protocol.tx import LOCKTIME_THRESHOLD


def check_amount(index: int, amount: int, least: int, most: int, kind: str) -> None:
    if 0 <= most < amount:
        text = f"output {index} amount is higher than max {kind} amount: {most}"
        raise Code.AMOUNT_TOO_HIGH(text, output_index=index, amount=amount, max_amount=most)
    if amount < least:
        text = f"output {index} amount is lower than min {kind} amount: {least}"
        raise Code.AMOUNT_TOO_LOW(text, output_index=index, amount=amount, min_amount=least)


def check_weight(psbt: Psbt, most: int, what: str) -> None:
    """Weigh it as it will be once every key has signed."""
    weight = psbt.tx.with_witnesses([_blank_witness(entry) for entry in psbt.inputs]).weight
    if weight > most:
        text = f"{what} weight is too high: {weight}"
        raise Code.TX_TOO_LARGE(text, weight=weight, max_weight=most)


def _blank_witness(entry: PsbtInput) -> tuple[bytes, ...]:
    if not entry.leaves:
        return ()
    leaf, signature = entry.leaf, bytes(65 if entry.sighash_type else 64)
    signatures = [signature] * len(leaf.keys)
    return (*signatures, *(entry.condition or ()), leaf.script, leaf.control_block)


def check_unlocked(context: Context, locktime: int) -> None:
    by_time = locktime >= LOCKTIME_THRESHOLD
    reached = context.chain.median_time if by_time else context.chain.height
    if locktime > reached:
        unit = "blocktime" if by_time else "blockheight"
        raise Code.FORFEIT_CLOSURE_LOCKED(
            f"{locktime} > {reached} ({unit})",
            locktime=locktime,
            current_locktime=reached,
            type="time" if by_time else "height",
        )
