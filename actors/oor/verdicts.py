"""What a verified arrival or spend does to the wallet."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books import holdings, ledger, transfers
from arknode.actors.books.exits import force_exit
from arknode.actors.books.stranded import is_unsweepable
from arknode.actors.flow import Flows
from arknode.actors.oor import movements
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, find_own
from arknode.messages.actions import (
    Action,
    AssetMove,
    Kind,
    OperationEnded,
    Payment,
    Stage,
    Status,
    netted,
)
from arknode.messages.coins import AUTO, Coin, ExitTrigger, Provenance
from arknode.messages.disputes import NO_DISPUTE, Dispute, DisputeCause
from arknode.messages.errors import Cause, Refused
from arknode.messages.frozen import replace
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import Verdict
from arknode.messages.round import Output
from arknode.messages.transfer import Failed, Plan, Session, Submitting
from arknode.messages.vtxo import Amend, Release, SpentElsewhere
from arknode.protocol.ancestry import Role
from arknode.protocol.assets import given_to
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS, CLAIMS
from arknode.storage.addresses import OWNERS
from arknode.storage.ancestry import ANCESTORS, SPENT_BEFORE_RESTORE, ark_spender
from arknode.storage.assets import moves, proven
from arknode.storage.coins import VTXOS, is_known
from arknode.storage.exits import find_job
from arknode.storage.receiver import INCOMING, INCOMING_SETTLED, watch_on
from arknode.storage.transfers import ENDED_TRANSFERS
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


def is_in_hand(view: View, vtxo: IndexedVtxo) -> bool:
    """An output that one of our own operations will account for, or an input that it spent."""
    if CLAIMS.has(view, vtxo.outpoint):
        return True
    by = vtxo.ark_txid or vtxo.settled_by
    coin = VTXOS.get(view, vtxo.outpoint) if by else None
    action = ACTIONS.get(view, coin.holder) if coin and coin.holder else None
    return bool(action and action.txid == by)


def apply(turn: Turn, verdict: Verdict, past: bool, policy: Policy) -> None:
    txn, vtxo = turn.txn, verdict.judged
    exposed = verdict.on_chain and VTXOS.has(txn, vtxo.outpoint)
    if (is_in_hand(txn, vtxo) and not exposed) or SPENT_BEFORE_RESTORE.has(txn, vtxo.outpoint):
        return
    if verdict.provenance:
        _store(turn, verdict.provenance, past, policy)
        if not is_known(txn, vtxo.outpoint):
            _admit(turn, vtxo, past, policy)
    coin = VTXOS.get(txn, vtxo.outpoint)
    # A coin that is listed as unspent may still be an ancestor of one that we hold.
    spent_by = verdict.spent_by or (verdict.provenance and ark_spender(txn, vtxo.outpoint))
    if coin and verdict.unfinished:
        _adopt(turn, coin, verdict.unfinished)
    elif coin and spent_by:
        _debit(turn, coin, spent_by, vtxo.ark_txid if verdict.spent_by else spent_by, past, policy)
    elif coin and verdict.on_chain and _may_exit(txn, coin):
        force_exit(turn, vtxo.outpoint, ExitTrigger.MANUAL)
    elif spent_by and not is_known(txn, vtxo.outpoint):
        SPENT_BEFORE_RESTORE.put(txn, vtxo.outpoint)
        movements.credit(turn, vtxo, _made_by(vtxo), True, policy)
        movements.debit(turn, vtxo, spent_by, True, policy)


def _may_exit(view: View, coin: Coin) -> bool:
    """On chain it needs no fee coin, so an exit that was given up is worth another try."""
    job = find_job(view, coin.vtxo.outpoint)
    return job is None or (job.retriable and not is_unsweepable(view, coin))


def _store(turn: Turn, provenance: Provenance, past: bool, policy: Policy) -> None:
    """An ancestry that passes through a coin that we hold proves that coin spent."""
    holdings.keep_provenance(turn, provenance, policy)
    for txid in provenance.ancestors:
        for outpoint, _ in _inputs(turn.txn, txid):
            if coin := VTXOS.get(turn.txn, outpoint):
                _debit(turn, coin, txid, txid, past, policy)


def _admit(turn: Turn, vtxo: IndexedVtxo, past: bool, policy: Policy) -> None:
    watches = (watch_on(turn.txn, script) for _, script in _inputs(turn.txn, vtxo.outpoint.txid))
    if watched := next((each for each in watches if each and each.is_ours), None):
        _admit_refund(turn, vtxo, watched.owner)
        return
    is_payment = not past and not _is_change(turn.txn, vtxo)
    turn.cause = holdings.receipt_id(vtxo.outpoint) if is_payment else ""
    output = Output(vtxo.amount, vtxo.script, payment=is_payment)
    claim = INCOMING.get(turn.txn, vtxo.outpoint)
    taken = holdings.take(turn, vtxo.outpoint, output, vtxo, claim.paid_at if claim else 0)
    if taken and not is_payment:
        verified = replace(vtxo, preconfirmed=taken.preconfirmed, assets=proven(turn.txn, taken))
        movements.credit(turn, verified, _made_by(verified), past, policy)
        ledger.funds_moved(turn)


def _admit_refund(turn: Turn, vtxo: IndexedVtxo, owner: str) -> None:
    """Another party has sent back what we had locked in a contract."""
    if taken := holdings.take(turn, vtxo.outpoint, Output(vtxo.amount, vtxo.script), vtxo):
        refund = Action(holdings.receipt_id(vtxo.outpoint), Kind.REFUND, int(turn.now))
        refund = replace(
            refund, stage=Stage.COMMITTED, amount=vtxo.amount, assets=moves(turn.txn, [taken])
        )
        refund = replace(refund, outputs=(vtxo.outpoint,), txid=vtxo.outpoint.txid)
        turn.tell(owner, OperationEnded.of(ledger.finish(turn, refund)))


def _is_change(view: View, vtxo: IndexedVtxo) -> bool:
    """It comes back from a spend of ours, and not to an address that a payer was given."""
    own = find_own(view, vtxo.script)
    if own is None or own.label or own.amount:
        return False
    if OWNERS.has(view, address_of(own.lock, IDENTITY.need(view).network)):
        return False
    if ANCESTORS.need(view, vtxo.outpoint.txid).ancestor.role is Role.TREE:
        for key in INCOMING_SETTLED.keys(view, f"{_made_by(vtxo)} "):
            problem = INCOMING.need(view, key.partition(" ")[2]).problem
            if problem is None or problem.code == Cause.BUSY:
                raise Refused(
                    "it may replace a coin of ours whose spend is not proven yet", Cause.BUSY
                )
        return movements.has_spent(view, _made_by(vtxo))
    return any(find_own(view, script) for _, script in _inputs(view, vtxo.outpoint.txid))


def _made_by(vtxo: IndexedVtxo) -> str:
    in_batch = vtxo.commitments and not vtxo.preconfirmed
    return vtxo.commitments[0] if in_batch else vtxo.outpoint.txid


def _inputs(view: View, txid: str) -> Iterator[tuple[Outpoint, bytes]]:
    """The VTXOs that a stored Ark transaction spends, each with its script."""
    payment = ANCESTORS.need(view, txid).ancestor
    for checkpoint in payment.parents if payment.role is Role.ARK else ():
        spent = ANCESTORS.need(view, checkpoint).ancestor.tx.inputs[0].outpoint
        yield spent, ANCESTORS.need(view, spent.txid).ancestor.tx.output(spent.vout).script


def _debit(turn: Turn, coin: Coin, txid: str, ark_txid: str, past: bool, policy: Policy) -> None:
    vtxo = coin.vtxo
    if any(flow.will_book(turn.txn, txid) for flow in Flows.of(turn)):
        raise Refused(f"an operation has yet to book {txid}", Cause.BUSY)
    if coin.holder not in ("", AUTO):
        holder = ledger.get(turn.txn, coin.holder)
        if not holder.parked or holder.txid == txid:
            raise Refused(f"operation {coin.holder} has yet to settle {vtxo.outpoint}", Cause.BUSY)
    ledger.relay(turn, [vtxo.outpoint], SpentElsewhere(txid))
    spent = IndexedVtxo(vtxo.outpoint, vtxo.amount, b"", vtxo.created_at, 0, ark_txid=ark_txid)
    movements.debit(turn, replace(spent, assets=proven(turn.txn, vtxo)), txid, past, policy)


def _given_away(view: View, plan: Plan) -> tuple[AssetMove, ...]:
    tx, change = transfers.build(plan).ark_tx.tx, enumerate(plan.outputs)
    kept = (pair for vout, out in change if not out.payment for pair in given_to(tx, vout))
    return netted(moves(view, (), (VTXOS.need(view, c.outpoint).vtxo for c in plan.inputs)), kept)


def _adopt(turn: Turn, coin: Coin, plan: Plan) -> None:
    """Finish a payment that we signed and then lost track of, or wrongly gave up on."""
    inputs = [each.outpoint for each in plan.inputs]
    coins = [VTXOS.get(turn.txn, outpoint) for outpoint in inputs]
    if any(each and each.holder not in ("", AUTO) for each in coins):
        raise Refused("an input of an unfinished payment is in use", Cause.BUSY)
    if not all(coins):  # The last of its inputs to be verified takes it up.
        held = Amend(dispute=Dispute(DisputeCause.PAYMENT_UNFINISHED))
        ledger.relay(turn, [coin.vtxo.outpoint], held)
        return
    earlier = ENDED_TRANSFERS.get(turn.txn, transfers.build(plan).txid)
    if (
        earlier
        and isinstance(earlier.phase, Failed)
        and earlier.phase.problem.code == Cause.INPUTS_GONE
    ):
        return  # It would only fail again.
    action = ledger.get(turn.txn, earlier.action) if earlier and not earlier.parent else None
    if action and action.status is not Status.FAILED:
        # It was built afresh when the operator denied having this try, so both would be paid.
        ledger.relay(turn, inputs, Amend(dispute=Dispute(DisputeCause.PAYMENT_CANNOT_FINISH)))
        return
    ledger.relay(turn, inputs, Release(AUTO))
    ledger.relay(turn, inputs, Amend(dispute=NO_DISPUTE))
    if earlier and action:
        plan = earlier.plan
    else:
        paid = tuple(Payment("", out.script, out.amount) for out in plan.outputs if out.payment)
        action = Action(turn.fresh_id(), Kind.SEND, int(turn.now), payments=paid)
        action = replace(action, assets=_given_away(turn.txn, plan))
    turn.cause = action.id
    action = ledger.revive(turn, replace(action, problem=None))
    transfers.open_transfer(turn, action, Session(action.id, plan, Submitting(submits=1)))
