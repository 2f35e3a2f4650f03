"""Turning a plan into an out-of-round transfer, for whichever actor needs one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.rules import cosigning, inheritance
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import Held, find_own, input_of, spend_of
from arknode.messages.actions import Action, Stage
from arknode.messages.errors import Cause, NotFound, Refused
from arknode.messages.frozen import replace
from arknode.messages.round import Output
from arknode.messages.transfer import (
    Accepted,
    Plan,
    Prepared,
    Session,
    Submitting,
    transfer_address,
)
from arknode.messages.vtxo import MANAGER, Relay, ReserveSpend
from arknode.protocol.ancestry import MAX_ANCESTORS
from arknode.protocol.assets import taken_from
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.offchain import Transfer, build_transfer, checkpoint_delay
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend, verify_leaf_spend
from arknode.protocol.taproot import TapTree
from arknode.storage.coins import VTXOS, find_custom
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


def spends(plan: Plan) -> list[Spend]:
    """Its inputs in their order, without any witness data."""
    leaves = (
        Spend(each.outpoint, each.amount, TapTree(each.tree), each.leaf) for each in plan.leaves
    )
    return [*map(spend_of, plan.inputs), *leaves]


@lru_cache(maxsize=64)  # The wallet builds it for its id, and a worker again to sign it.
def build(plan: Plan) -> Transfer:
    return build_transfer(spends(plan), plan.txouts, plan.checkpoint_script)


def pending_proof(plan: Plan) -> Psbt:
    """What another party signs for `Consent.lookup`."""
    return build_proof(IntentMessage(IntentKind.GET_PENDING_TX).encode(), spends(plan))


def check(plan: Plan) -> None:
    """Raise unless it can be built, and each consent is to just this plan."""
    ark_tx = build(plan).ark_tx
    for consent in plan.consents:
        cosigning.attach(ark_tx, consent.key, consent.ark_tx, "the transfer")
        cosigning.attach(pending_proof(plan), consent.key, consent.lookup, "the transfer's proof")


def checkpoint_script(view: View, policy: Policy) -> bytes:
    """The operator's, unless it would let the operator steal a payment."""
    terms = TERMS.need(view)
    delay = checkpoint_delay(terms.checkpoint_script, terms.forfeit_key)
    if delay.approx_seconds < policy.checkpoint_floor(terms.network):
        message = f"the operator could take a payment's checkpoint after only {delay}"
        raise Refused(message, "unsafe_checkpoint_delay")
    return terms.checkpoint_script


def plan_for(view: View, coins: Sequence[Held], outputs: Sequence[Output], policy: Policy) -> Plan:
    """Refuses a payment that the operator could steal, or that its payee could not verify."""
    script = checkpoint_script(view, policy)
    if not inheritance.is_verifiable(view, [coin.outpoint for coin in coins]):
        message = f"the payment would have over {MAX_ANCESTORS} ancestors: refresh its coins first"
        raise Refused(message, Cause.ANCESTRY_TOO_LARGE)
    return Plan(tuple(map(input_of, coins)), tuple(outputs), script)


def open_transfer(turn: Turn, action: Action, session: Session) -> Action:
    """For a plan of the wallet's coins: reserve them, save the action, and hand both on."""
    plan = session.plan
    tx, inputs = build(plan).ark_tx.tx, tuple(coin.outpoint for coin in plan.inputs)
    _reserve(turn, session)
    prepared = isinstance(session.phase, Prepared)
    change = [output.amount for output in plan.outputs if not output.payment]
    vtxos = [VTXOS.need(turn.txn, outpoint).vtxo for outpoint in inputs]
    opened = replace(
        action,
        owner=transfer_address(tx.txid),
        parked="a commit or an abort" if prepared else "",
        problem=None,
        txid=tx.txid,
        inputs=inputs,
        outputs=tuple(map(tx.outpoint, range(len(plan.outputs)))),
        amount=-sum(output.amount for output in plan.outputs if output.payment),
        change=sum(change),
        change_outlook=inheritance.outlook(vtxos, len(change)) if change else None,
    )
    ledger.retract(turn, opened, Stage.PREPARED if prepared else Stage.SUBMITTED)
    turn.call(opened.owner, session)
    return ledger.get(turn.txn, action.id)


def start(
    turn: Turn,
    action: Action,
    plan: Plan,
    *,
    cosigned: Transfer | None = None,
    watcher: str = "",
    subject: str = "payment",
) -> Action:
    """Spend coins under any script. The transfer saves the blank `action`, and ends it.

        coin = LeafInput(outpoint, amount, tree.scripts, leaf, ((key, key_ref),), MyWitness(id))
        plan = Plan((), outputs, checkpoint_script(turn.txn, policy), leaves=(coin,))
        start(turn, Action(turn.fresh_id(), kind, int(turn.now)), plan, watcher=turn.address)

    Each such coin must have been saved with `Keep`, and is marked spent at the end, when our
    outputs are admitted and the `watcher` is told `TransferEnded`. If its leaf has a condition,
    name the data with a record that subclasses `effects.spending.Witness`.

    If a leaf names other parties, put their `Consent` in the plan. The watcher is then told
    `TransferCosigned`, and either sends the action's owner each party's `PeerSigned`, or leaves it
    to one of them to finalize. If the plan was submitted elsewhere, give what the operator signed
    as `cosigned`, with any further signatures on the checkpoints.

    Nothing watches such a coin on chain for the transfer: tell it `Published` or `Outspent`.
    """
    for coin in plan.leaves:
        if not find_custom(turn.txn, coin.outpoint):
            raise NotFound(f"{coin.outpoint} is not saved, so it cannot be spent")
    with ledger.refusing():
        check(plan)
        phase = _joined(plan, cosigned) if cosigned else Submitting()
    tx, inputs = build(plan).ark_tx.tx, [coin.outpoint for coin in plan.inputs]
    session = Session(action.id, plan, phase, "", True, watcher, subject)
    _reserve(turn, session)
    outputs = {tx.outpoint(vout): output for vout, output in enumerate(plan.outputs)}
    ours = {at: output for at, output in outputs.items() if find_own(turn.txn, output.script)}
    kept = sum(output.amount for output in ours.values() if not output.payment)
    opened = replace(
        action,
        owner=transfer_address(tx.txid),
        txid=tx.txid,
        inputs=(*inputs, *(coin.outpoint for coin in plan.leaves)),
        outputs=tuple(ours),
        amount=kept - sum(coin.amount for coin in plan.inputs),
    )
    turn.cause = ledger.record(turn, opened).id
    ledger.advance(turn, action.id, Stage.SUBMITTED)
    turn.call(opened.owner, session)
    return ledger.get(turn.txn, action.id)


def _reserve(turn: Turn, session: Session) -> None:
    """Each of the wallet's coins, with the assets that the transaction takes from it."""
    phase, tx = session.phase, build(session.plan).ark_tx.tx
    signed = phase.submits > 0 if isinstance(phase, Submitting) else isinstance(phase, Accepted)
    engaged = not isinstance(phase, Prepared)
    if events := tuple(
        (coin.outpoint, ReserveSpend(session.action, signed, taken_from(tx, vin), engaged))
        for vin, coin in enumerate(session.plan.inputs)
    ):
        turn.call(MANAGER, Relay(events))


def _joined(plan: Plan, cosigned: Transfer) -> Accepted:
    """No checkpoint is signed unless the Ark transaction that answers it can be published."""
    given, built = ((each.ark_tx, *each.checkpoints) for each in (cosigned, build(plan)))
    if [(psbt.txid, psbt.spent) for psbt in given] != [(psbt.txid, psbt.spent) for psbt in built]:
        raise Refused("the operator has signed another transfer", "transfer_mismatch")
    for index in range(len(cosigned.ark_tx.inputs)):
        verify_leaf_spend(cosigned.ark_tx, index)
    for checkpoint in cosigned.checkpoints:
        entry = checkpoint.inputs[0]
        unsigned = [key for key in entry.leaf.keys if not entry.signature(key, entry.leaf.hash)]
        verify_leaf_spend(checkpoint, 0, skip=unsigned)
    return cosigning.phase_of(plan, cosigned)
