"""A transfer's calls to the operator and the signer."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from arknode.actors.books import transfers
from arknode.actors.books.stranded import published
from arknode.actors.effects.environment import Environment
from arknode.actors.ports import ArkCode, OperatorRefused
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.errors import Unreachable
from arknode.messages.operator import Cosigned
from arknode.messages.round import Input
from arknode.messages.runtime import Effect, Problem
from arknode.messages.transfer import (
    Declined,
    Finalized,
    FinalizeTransfer,
    Inquire,
    NotTaken,
    Plan,
    Signed,
    Stranded,
    SubmitTransfer,
)
from arknode.protocol.intent import IntentKind
from arknode.protocol.offchain import accept_cosigned
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        SubmitTransfer: partial(_submit, env),
        FinalizeTransfer: partial(_finalize, env),
        Inquire: partial(_inquire, env),
    }


def find_pending(env: Environment, inputs: Sequence[Input], txid: str) -> Cosigned | None:
    pending = env.operator.pending_transfers(env.prove(IntentKind.GET_PENDING_TX, inputs))
    return next((reply for reply in pending if reply.txid == txid), None)


def _submit(env: Environment, effect: SubmitTransfer, _: Emit) -> Signed | Declined:
    plan, operator = effect.plan, env.operator
    ours = transfers.build(plan)
    ark_tx = env.signed(ours.ark_tx, plan.inputs)
    try:
        try:
            reply = operator.submit_transfer(ark_tx, ours.checkpoints, effect.digest)
        except OperatorRefused as refusal:
            if refusal.number != ArkCode.VTXO_ALREADY_REGISTERED:
                raise
            with contextlib.suppress(OperatorRefused):  # An intent that a failed round left behind.
                operator.delete_intent(env.prove(IntentKind.DELETE, plan.inputs))
            reply = operator.submit_transfer(ark_tx, ours.checkpoints, effect.digest)
    except OperatorRefused as refusal:
        stale = refusal.number == ArkCode.DIGEST_MISMATCH
        terms, coin = operator.terms() if stale else None, refusal.metadata.get("vtxo_outpoint", "")
        return Declined(Problem.of(refusal), refusal.number, terms, coin)
    return _countersign(env, plan, *_parsed(reply), ark_tx)


def _inquire(env: Environment, effect: Inquire, _: Emit) -> Signed | NotTaken:
    plan, operator = effect.plan, env.operator
    ours = transfers.build(plan)
    listed = operator.vtxos_at([coin.outpoint for coin in plan.inputs])
    if not any(vtxo.spent and vtxo.ark_txid == ours.txid for vtxo in listed):
        return NotTaken(tuple(vtxo for vtxo in listed if vtxo.spent))
    if reply := find_pending(env, plan.inputs, ours.txid):
        return _countersign(env, plan, *_parsed(reply))
    # Another node with our keys has finalized it.
    txids = [checkpoint.txid for checkpoint in ours.checkpoints]
    found = operator.virtual_txs([ours.txid, *txids])
    if ours.txid not in found:
        raise Unreachable("the operator has taken the payment, but does not show it")
    return _countersign(env, plan, found[ours.txid], [found[id] for id in txids if id in found])


def _finalize(env: Environment, effect: FinalizeTransfer, _: Emit) -> Finalized | Stranded:
    def is_done() -> bool:
        return bool(env.operator.vtxos_at([Outpoint.of(effect.txid, 0)]))

    if not (effect.ask_first and is_done()):
        checkpoints = [Psbt.parse(raw) for raw in effect.signed.checkpoints]
        try:
            env.operator.finalize_transfer(effect.txid, checkpoints)
        except OperatorRefused:
            if not is_done():  # It refuses the repeat of a finalization that it accepted.
                if stranded := _stranded(env, checkpoints):
                    return stranded
                raise
    return Finalized()


def _stranded(env: Environment, checkpoints: Sequence[Psbt]) -> Stranded | None:
    """That refusal is for good, even after a reorg, and its repeats no longer name the cause."""
    listed = env.operator.vtxos_at([each.tx.inputs[0].outpoint for each in checkpoints])
    unrolled = next((vtxo.outpoint for vtxo in listed if vtxo.unrolled), None)
    if unrolled is None:
        return None
    message = f"the operator has seen {unrolled} on chain, so it will never finalize this payment"
    problem = Problem("inputs_gone", f"{message}: exit its inputs")
    return Stranded(problem, published(env.chain, listed))


def _parsed(reply: Cosigned) -> tuple[Psbt, list[Psbt]]:
    return Psbt.from_base64(reply.ark_tx), [Psbt.from_base64(raw) for raw in reply.checkpoints]


def _countersign(
    env: Environment,
    plan: Plan,
    ark_tx: Psbt,
    checkpoints: Sequence[Psbt],
    signed_by_us: Psbt | None = None,
) -> Signed:
    """We sign the checkpoints only once the operator's signatures on everything are verified."""
    ours = transfers.build(plan)
    ours = replace(ours, ark_tx=signed_by_us or env.signed(ours.ark_tx, plan.inputs))
    both = accept_cosigned(ours, ark_tx, checkpoints, {coin.lock.signer for coin in plan.inputs})
    pairs = zip(both.checkpoints, plan.inputs, strict=True)
    final = tuple(env.signed(checkpoint, [coin]).serialize() for checkpoint, coin in pairs)
    return Signed(both.ark_tx.serialize(), final)
