"""A transfer's calls to the operator and the signer."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial

from arknode.actors.books import transfers
from arknode.actors.books.stranded import published
from arknode.actors.effects import spending
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer
from arknode.actors.ports import ArkCode, OperatorRefused
from arknode.actors.rules import cosigning
from arknode.actors.rules.selection import REQUEST_REFUSALS
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import find_own
from arknode.messages.coins import Provenance
from arknode.messages.errors import Cause, SignerRefused, SignerWait, Unreachable
from arknode.messages.operator import IndexedVtxo
from arknode.messages.runtime import Effect, Problem
from arknode.messages.signing import OperatorSigned
from arknode.messages.transfer import (
    AskOutcome,
    AwaitingPeer,
    Cosigned,
    Declined,
    Finalized,
    FinalizeTransfer,
    Inquire,
    NotTaken,
    Outcome,
    Plan,
    SignCheckpoints,
    Signed,
    Stranded,
    SubmitTransfer,
)
from arknode.protocol.errors import ScriptError
from arknode.protocol.intent import IntentKind
from arknode.protocol.offchain import Transfer
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        SubmitTransfer: partial(_submit, env),
        Inquire: partial(_inquire, env),
        AskOutcome: partial(_ask_outcome, env),
        SignCheckpoints: partial(_sign_checkpoints, env),
        FinalizeTransfer: partial(_finalize, env),
    }


def _submit(env: Environment, effect: SubmitTransfer, _: Emit) -> Signed | Cosigned | Declined:
    plan, operator = effect.plan, env.operator
    try:
        ours = spending.for_submit(env, plan)
    except (ScriptError, SignerRefused) as error:  # The operator would refuse it as it is.
        return Declined(Problem.of(error), ArkCode.INVALID_PSBT_INPUT.value, of_request=True)
    try:
        try:
            reply = operator.submit_transfer(ours.ark_tx, ours.checkpoints, effect.digest)
        except OperatorRefused as refusal:
            if refusal.number != ArkCode.VTXO_ALREADY_REGISTERED:
                raise
            with contextlib.suppress(OperatorRefused):  # An intent that a failed round left behind.
                operator.delete_intent(spending.prove(env, plan, IntentKind.DELETE))
            reply = operator.submit_transfer(ours.ark_tx, ours.checkpoints, effect.digest)
    except OperatorRefused as refusal:
        stale = refusal.number == ArkCode.DIGEST_MISMATCH
        terms, coin = operator.terms() if stale else None, refusal.metadata.get("vtxo_outpoint", "")
        of_request = refusal.code in REQUEST_REFUSALS
        return Declined(Problem.of(refusal), refusal.number, terms, coin, of_request)
    try:
        return _taken(env, plan, spending.accept_reply(env, plan, ours, reply))
    except SignerWait as wait:  # As a "later", it would say that the operator has not been asked.
        raise Unreachable(wait.message, wait.code) from None


def _inquire(env: Environment, effect: Inquire, _: Emit) -> Signed | Cosigned | NotTaken | Stranded:
    plan, operator = effect.plan, env.operator
    unsigned = transfers.build(plan)
    txid, txids = unsigned.txid, [checkpoint.txid for checkpoint in unsigned.checkpoints]
    listed = operator.vtxos_at([spend.outpoint for spend in transfers.spends(plan)])
    if not any(vtxo.spent and vtxo.ark_txid == txid for vtxo in listed):
        return NotTaken(tuple(vtxo for vtxo in listed if vtxo.spent))
    proof = spending.prove(env, plan, IntentKind.GET_PENDING_TX)
    if reply := spending.find_pending(env, proof, txid):
        # If it can be neither published nor finalized, our signatures only give its inputs away.
        is_cut_off = any(vtxo.swept and not vtxo.unrolled for vtxo in listed)
        if is_cut_off and (stranded := _stranded(env, listed)):
            return stranded
        both = spending.accept_reply(env, plan, spending.for_submit(env, plan), reply)
        return _taken(env, plan, both)
    # Another node with our keys, or another party, has finalized it.
    found = operator.virtual_txs([txid, *txids])
    if txid not in found:
        raise Unreachable("the operator has taken the payment, but does not show it")
    ours, checkpoints = spending.for_submit(env, plan), [found[id] for id in txids if id in found]
    return _taken(env, plan, spending.accept(env, plan, ours, found[txid], checkpoints))


def _taken(env: Environment, plan: Plan, both: Transfer) -> Signed | Cosigned:
    """We sign the checkpoints only once the operator's signatures on everything are verified."""
    if plan.leaves:
        both.ark_tx.finalize()  # Raises if the operator has let it pass without some party.
        if isinstance(phase := cosigning.phase_of(plan, both), AwaitingPeer):
            return phase.cosigned
    return _countersign(env, plan, both)


def _sign_checkpoints(env: Environment, effect: SignCheckpoints, _: Emit) -> Signed:
    return _countersign(env, effect.plan, cosigning.parsed(effect.cosigned))


def _countersign(env: Environment, plan: Plan, both: Transfer) -> Signed:
    basis = OperatorSigned(both.ark_tx)
    final = tuple(spending.signed(env, plan, each, basis).serialize() for each in both.checkpoints)
    return Signed(both.ark_tx.serialize(), final)


def _ask_outcome(env: Environment, effect: AskOutcome, _: Emit) -> Outcome:
    """The outputs exist only once it is finalized. Ours need the signed checkpoints."""
    txid = transfers.build(effect.plan).txid
    with env.store.read() as view:
        ours = [vout for vout, out in enumerate(effect.plan.outputs) if find_own(view, out.script)]
    listed = env.operator.vtxos_at([Outpoint.of(txid, ours[0] if ours else 0)])
    if not listed:
        return Outcome(None)
    return Outcome(Tracer(env).trace(listed[0]) if ours else Provenance({}, {}))


def _finalize(env: Environment, effect: FinalizeTransfer, _: Emit) -> Finalized | Stranded:
    def is_done() -> bool:
        return bool(env.operator.vtxos_at([Outpoint.of(effect.txid, 0)]))

    if not (effect.ask_first and is_done()):
        checkpoints = [Psbt.parse(raw) for raw in effect.signed.checkpoints]
        try:
            env.operator.finalize_transfer(effect.txid, checkpoints)
        except OperatorRefused:
            if not is_done():  # It refuses the repeat of a finalization that it accepted.
                inputs = [each.tx.inputs[0].outpoint for each in checkpoints]
                if stranded := _stranded(env, env.operator.vtxos_at(inputs)):
                    return stranded
                raise
    return Finalized()


def _stranded(env: Environment, listed: Sequence[IndexedVtxo]) -> Stranded | None:
    """That refusal is for good, even after a reorg, and its repeats no longer name the cause."""
    unrolled = next((vtxo.outpoint for vtxo in listed if vtxo.unrolled), None)
    if unrolled is None:
        return None
    message = f"the operator has seen {unrolled} on chain, so it will never finalize this payment"
    problem = Problem(Cause.INPUTS_GONE, f"{message}: exit its inputs")
    return Stranded(problem, published(env.chain, listed))
