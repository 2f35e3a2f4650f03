"""Reading and judging a request to prepare an offboard."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code, Status, refusing
from arknode.devnet.operator.fields import Fields
from arknode.devnet.operator.records import Vtxo
from arknode.protocol import offboard
from arknode.protocol.address import onchain_address
from arknode.protocol.network import Network
from arknode.protocol.offboard import Order, Ownership, PricedInput
from arknode.protocol.onchain import check_dust
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.taproot import TapTree
from arknode.protocol.tx import TxOut


def read_order(fields: Fields) -> Order:
    """Refuses a wrong count of inputs, then an output that would not be relayed."""
    inputs = fields.texts("inputs")
    if not 1 <= len(inputs) <= offboard.MAX_INPUTS:
        text = f"an offboard takes from 1 to {offboard.MAX_INPUTS} inputs, not {len(inputs)}"
        raise Code.OFFBOARD_INPUT_COUNT(text)
    with refusing(Code.OFFBOARD_NONSTANDARD_OUTPUT):
        output = TxOut(fields.integer("amount"), bytes.fromhex(fields.text("script")))
        onchain_address(output.script, Network.REGTEST)
        check_dust(output.amount, output.script)
    with refusing(Status.INVALID_ARGUMENT, "invalid request"):
        outpoints, rate = tuple(map(Outpoint, inputs)), float(fields.text("feeRate"))
    if not math.isfinite(rate):
        raise Status.INVALID_ARGUMENT("invalid value for field feeRate")
    return Order(outpoints, output, rate, fields.text("chargeOn") != "amount")


def check_order(
    context: Context, order: Order, proofs: Sequence[Fields], quoted: Collection[float]
) -> None:
    """A client frees its coins on the later refusals, so none may come before `spendable`."""
    if len(set(order.inputs)) != len(order.inputs):
        raise Code.OFFBOARD_DUPLICATE_INPUT("an input is listed twice")
    _check_proof_count(order, proofs)
    vtxos = [spendable(context, outpoint) for outpoint in order.inputs]
    if order.output.script in context.settings.blocked_scripts:
        raise Code.OFFBOARD_ADDRESS_BLOCKED("the operator does not pay this address")
    if order.rate not in quoted:
        raise Code.OFFBOARD_FEE_RATE_STALE(f"{order.rate:g} sat/vB is not a recent quote")
    _check_amounts(context, order, vtxos)
    check_proofs(context, order, proofs)


def spendable(context: Context, outpoint: Outpoint) -> Vtxo:
    vtxo = context.records.vtxos.get(outpoint)
    if vtxo is None:
        raise Code.OFFBOARD_INPUT_NOT_SPENDABLE(f"{outpoint} is unknown", vtxo_outpoint=outpoint)
    for state, applies in (
        ("spent", vtxo.spent),
        ("unrolled", vtxo.unrolled),
        ("expired", vtxo.is_recoverable(context.now())),
        ("carrying assets, which an offboard would burn", bool(vtxo.assets)),
    ):
        if applies:
            text = f"{outpoint} is {state}"
            raise Code.OFFBOARD_INPUT_NOT_SPENDABLE(text, vtxo_outpoint=outpoint)
    context.check_not_banned(vtxo.script)
    return vtxo


def check_proofs(context: Context, order: Order, proofs: Sequence[Fields]) -> None:
    _check_proof_count(order, proofs)
    digest = offboard.ownership(order.output, order.inputs).digest
    for outpoint, fields in zip(order.inputs, proofs, strict=True):
        with refusing(Code.OFFBOARD_INVALID_PROOF, f"the proof for {outpoint}"):
            proof = Ownership(
                TapTree.decode(bytes.fromhex(fields.text("tapTree"))),
                bytes.fromhex(fields.text("leaf")),
                tuple(map(bytes.fromhex, fields.texts("signatures"))),
            )
            script, leaf = (
                context.records.vtxos[outpoint].script,
                proof.tree.leaf(proof.leaf_script),
            )
            offboard.verify_ownership(digest, script, leaf, proof.signatures, context.keys.signers)
            # An exit leaf without the full delay would outrun the forfeit.
            context.check_script(proof.tree, context.settings.exit_delay, require_exit=False)


def _check_proof_count(order: Order, proofs: Sequence[Fields]) -> None:
    if len(proofs) != len(order.inputs):
        raise Code.OFFBOARD_PROOF_COUNT(f"{len(proofs)} proofs for {len(order.inputs)} inputs")


def _check_amounts(context: Context, order: Order, vtxos: Sequence[Vtxo]) -> None:
    settings, amount, now = context.settings, order.output.amount, int(context.now())
    if 0 <= settings.utxo_max_amount < amount:
        text = f"{amount} sats is above the limit of {settings.utxo_max_amount}"
        raise Code.OFFBOARD_AMOUNT_MISMATCH(text)
    priced = [PricedInput(v.amount, (v.expires_at - now) // offboard.BLOCK_SECONDS) for v in vtxos]
    with refusing(Code.OFFBOARD_AMOUNT_MISMATCH):
        charged = None if order.whole else amount
        least = settings.offboard_fees.fee(priced, order.output.script, order.rate, charged)
    if (fee := sum(vtxo.amount for vtxo in vtxos) - amount) < least:
        text = f"the inputs leave a fee of {fee} sats, and {least} is due"
        raise Code.OFFBOARD_AMOUNT_MISMATCH(text, min_fee=least, actual_fee=fee)
