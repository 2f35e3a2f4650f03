"""Making the operator prove that a coin of ours was spent: only our own signature will do."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import transfers
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer
from arknode.actors.effects.spending import find_pending
from arknode.actors.policy import Custody
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.scripts import find_own, input_of, spend_of
from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import Cosigned, IndexedVtxo
from arknode.messages.round import Input, Output
from arknode.messages.transfer import Plan
from arknode.protocol.assets import is_extension
from arknode.protocol.errors import VerificationError
from arknode.protocol.intent import IntentKind
from arknode.protocol.offchain import checkpoint_delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.storage.balance import expiry_time
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.expiry import is_cut_short
from arknode.storage.receiver import PROVEN_FORFEITS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


def explain_spend(
    env: Environment, tracer: Tracer, vtxo: IndexedVtxo, is_final: bool
) -> str | Plan:
    """The txid of a verified spend, or the plan of a payment that we signed and must finish."""
    with env.store.read() as view:
        coin = _input(view, vtxo.outpoint, vtxo.amount, vtxo.script)
        held, now = VTXOS.get(view, vtxo.outpoint), expiry_time(view, env.clock())
        if held is None and ENDED_VTXOS.has(view, vtxo.outpoint):
            return ""  # It has been accounted for meanwhile.
        lapsed = held and urgency(held.vtxo, now, env.policy) is Urgency.EXPIRED
        sweepable = held and lapsed and not is_cut_short(view, held.vtxo, now)
        if PROVEN_FORFEITS.has(view, f"{vtxo.settled_by} {vtxo.outpoint}"):
            return vtxo.settled_by
    if not is_final:
        if env.policy.custody is Custody.NONE:
            raise Refused("the wallet that has the key has yet to finish the payment", Cause.BUSY)
        proof = env.prove(IntentKind.GET_PENDING_TX, [coin])
        if pending := find_pending(env, proof, vtxo.ark_txid):
            return _plan_of(env, pending, vtxo.outpoint)
    if vtxo.settled_by:
        if tracer.commitment(vtxo.settled_by).block is None:
            raise Refused(f"commitment {vtxo.settled_by} has yet to confirm", Cause.BUSY)
        if sweepable:
            return vtxo.settled_by  # It needed no forfeit, and we can enforce nothing on it.
    if not vtxo.spent_by:
        raise VerificationError("it names no transaction", "unproven_spend")
    psbt = tracer.shown(vtxo, vtxo.spent_by)
    outpoints = [txin.outpoint for txin in psbt.tx.inputs]
    if vtxo.outpoint not in outpoints:
        raise VerificationError(f"{vtxo.spent_by} does not spend it", "unproven_spend")
    index, spend = outpoints.index(vtxo.outpoint), spend_of(coin)
    real = psbt.with_inputs({index: replace(psbt.inputs[index], witness_utxo=spend.output)})
    real.verify_signature(index, coin.lock.owner, spend.tree.leaf(spend.leaf_script))
    if len(outpoints) == 1:  # A checkpoint, which is valid by itself.
        return vtxo.ark_txid or vtxo.spent_by
    if len(outpoints) != 2 or not vtxo.settled_by:
        raise VerificationError(f"{vtxo.spent_by} belongs to no batch", "unproven_spend")
    tracer.check_connector(vtxo, outpoints[1 - index].txid)
    return vtxo.settled_by


def _plan_of(env: Environment, pending: Cosigned, spent: Outpoint) -> Plan:
    """Rebuilt from our own scripts, and believed only because our signatures are on it."""
    ark_tx = Psbt.from_base64(pending.ark_tx)
    checkpoints = {psbt.txid: psbt for psbt in map(Psbt.from_base64, pending.checkpoints)}
    if not ark_tx.inputs or any(txin.outpoint.txid not in checkpoints for txin in ark_tx.tx.inputs):
        raise VerificationError("a pending payment lacks a checkpoint", "transfer_mismatch")
    spends = [Spend.from_psbt(checkpoints[txin.outpoint.txid], 0) for txin in ark_tx.tx.inputs]
    if all(spend.outpoint != spent for spend in spends):
        raise VerificationError("the pending payment does not spend it", "unproven_spend")
    onward = Spend.from_psbt(ark_tx, 0)
    script = next((leaf for leaf in onward.tree.scripts if leaf != onward.leaf_script), b"")
    with env.store.read() as view:
        terms = TERMS.need(view)
        inputs = tuple(_input(view, s.outpoint, s.amount, s.output.script) for s in spends)
        *made, last = ark_tx.tx.outputs[:-1] or ark_tx.tx.outputs
        packet = last.script if is_extension(last.script) and not last.amount else b""
        outputs = tuple(
            Output(out.amount, out.script, payment=find_own(view, out.script) is None)
            for out in (made if packet else (*made, last))
        )
    delay = checkpoint_delay(script, terms.forfeit_key)
    plan = Plan(inputs, outputs, script, packet=packet)
    ours = transfers.build(plan).ark_tx
    floor = env.policy.checkpoint_floor(terms.network)
    if ours.txid != ark_tx.txid or delay.approx_seconds < floor:
        raise VerificationError("a pending payment is not one we would build", "transfer_mismatch")
    signatures = {
        index: replace(entry, leaf_signatures=ark_tx.inputs[index].leaf_signatures)
        for index, entry in enumerate(ours.inputs)
    }
    ours = ours.with_inputs(signatures)
    for index, coin in enumerate(inputs):
        ours.verify_signature(index, coin.lock.owner, ours.inputs[index].leaf)
    return plan


def _input(view: View, outpoint: Outpoint, amount: int, script: bytes) -> Input:
    if held := VTXOS.get(view, outpoint):
        return input_of(held.vtxo)
    own = find_own(view, script)
    if own is None:
        raise VerificationError(f"{outpoint} is not on a script of ours", "transfer_mismatch")
    return Input(outpoint, amount, own.lock)
