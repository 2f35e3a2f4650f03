"""The indexer's claims that wait to be verified, and the retries of those that fail."""

from __future__ import annotations

import math
from collections.abc import Iterable

from arknode.actors.books import ledger
from arknode.actors.flow import Flows
from arknode.actors.oor import claims, movements, verdicts
from arknode.actors.policy import Policy
from arknode.actors.rules import listing
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import OperationEnded, Status
from arknode.messages.coins import Expired, Live, Provenance
from arknode.messages.disputes import NO_DISPUTE, Dispute, DisputeCause
from arknode.messages.errors import Cause, Refused
from arknode.messages.frozen import replace
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import Check, CheckDue, Incoming, ScriptMoved, Verdict
from arknode.messages.restore import RESTORER, Review
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Amend
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.errors import ProtocolError, VerificationError
from arknode.storage.addresses import issued_at
from arknode.storage.ancestry import ANCESTORS, SPENT_BEFORE_RESTORE
from arknode.storage.balance import SCAN
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.exits import JOBS
from arknode.storage.receiver import INCOMING, INCOMING_DUE, INCOMING_SETTLED, watch_on
from arknode.storage.txn import Txn, View, ordinal
from arknode.storage.wallet import IDENTITY, TERMS

BATCH = 128
ATTEMPTS = backoff(0.5, 3600, attempts=20)
CLAIM_AGAIN_SECONDS = 3600
_LONGEST_WAIT = 2 * CLAIM_AGAIN_SECONDS


def is_news(view: View, vtxo: IndexedVtxo) -> bool:
    outpoint = vtxo.outpoint
    if ENDED_VTXOS.has(view, outpoint) or SPENT_BEFORE_RESTORE.has(view, outpoint):
        return False
    if VTXOS.has(view, outpoint):
        changed = vtxo.spent or _is_relisted(view, vtxo) or _is_out_unasked(view, vtxo)
        return changed or INCOMING.has(view, outpoint)
    return find_own(view, vtxo.script) is not None or bool(watch_on(view, vtxo.script))


def _is_out_unasked(view: View, vtxo: IndexedVtxo) -> bool:
    """It is on chain by no exit of this store's: a lost one's, say, or another node's."""
    return vtxo.unrolled and not JOBS.has(view, vtxo.outpoint)


def _is_relisted(view: View, vtxo: IndexedVtxo) -> bool:
    return listing.is_outdated(VTXOS.need(view, vtxo.outpoint).vtxo, vtxo, TERMS.need(view))


def note(turn: Turn, vtxos: Iterable[IndexedVtxo], cursor: int) -> None:
    """Every change before the `cursor` has been noted already."""
    txn, now = turn.txn, int(turn.now)
    # What a scan finds from before this store was made is history, and no news to the host.
    history_ends = IDENTITY.need(txn).created_at if SCAN.has(txn, "") else -1
    for vtxo in vtxos:
        if watched := watch_on(txn, vtxo.script):
            turn.tell(watched.owner, ScriptMoved(vtxo))
            continue
        if not is_news(txn, vtxo):
            continue
        known = INCOMING.get(txn, vtxo.outpoint)
        if verdicts.is_in_hand(txn, vtxo):
            # No operation can use a coin that is on chain, and none would start its exit.
            held = VTXOS.has(txn, vtxo.outpoint) and not vtxo.spent
            if held and known is None and _is_out_unasked(txn, vtxo):
                _put(txn, Incoming(vtxo, now))
        elif VTXOS.has(txn, vtxo.outpoint) and not vtxo.spent:
            if _is_relisted(txn, vtxo):
                listed = listing.as_listed(VTXOS.need(txn, vtxo.outpoint).vtxo, vtxo)
                ledger.relay(turn, [vtxo.outpoint], listing.amendment(listed))
            if known and known.vtxo.spent and known.is_stuck:  # It takes back its claim.
                _remove(txn, vtxo.outpoint)
                ledger.relay(turn, [vtxo.outpoint], Amend(dispute=NO_DISPUTE))
                ledger.funds_moved(turn)
            elif known is None and _is_out_unasked(txn, vtxo):
                _put(txn, Incoming(vtxo, now))
        elif known is None or known.vtxo != vtxo:
            past = bool(known and known.past) or vtxo.created_at <= history_ends
            paid_at = (known and known.paid_at) or _paid_at(txn, vtxo, cursor, now)
            due = max(0, min(vtxo.created_at, now))
            _put(txn, Incoming(vtxo, due, past=past, paid_at=paid_at))


def _paid_at(view: View, vtxo: IndexedVtxo, cursor: int, now: int) -> int:
    """The operator's word, but not before the address was out or last seen unpaid, nor to come."""
    own = find_own(view, vtxo.script)
    earliest = IDENTITY.need(view).created_at
    issued = issued_at(view, own.lock) if own else 0
    if issued:  # One that a scan has found may have been paid before we watched it.
        earliest = max(issued, cursor)
    return min(max(vtxo.created_at, earliest), now) if vtxo.created_at > 0 else now


def retry_all(turn: Turn) -> None:
    for incoming in INCOMING.values(turn.txn):
        if incoming.problem:
            attempts = 0 if incoming.past else incoming.attempts  # A scan waits for its verdict.
            _put(turn.txn, replace(incoming, due=int(turn.now), attempts=attempts))


def take_due(turn: Turn) -> Check | None:
    """The next claims to check, oldest coin first. With none due, set a timer for the next."""
    due: list[Incoming] = []
    for key in INCOMING_DUE.keys(turn.txn):
        at, outpoint = key.split(" ")
        # A longer wait is one that began before the clock was set back.
        if len(due) == BATCH or 0 < int(at, 16) - turn.now <= _LONGEST_WAIT:
            if not due:
                turn.set_timer("check", int(at, 16) - turn.now, CheckDue())
            break
        due.append(INCOMING.need(turn.txn, outpoint))
    due.sort(key=lambda claim: (claim.vtxo.created_at, not claim.vtxo.spent))
    past = tuple(claim.vtxo.outpoint for claim in due if claim.past)
    return Check(tuple(claim.vtxo for claim in due), past) if due else None


def conclude(turn: Turn, judged: Iterable[Verdict], policy: Policy) -> None:
    mark, proven = movements.mark(turn.txn), Provenance({}, {})
    for verdict in judged:
        if verdict.provenance:
            proven.ancestors.update(verdict.provenance.ancestors)
            proven.commitments.update(verdict.provenance.commitments)
            if leaves := verdict.provenance.delegated:
                proven = replace(proven, delegated=proven.delegated + leaves)
        incoming = INCOMING.get(turn.txn, verdict.judged.outpoint)
        if incoming is None:
            continue
        if claims.is_running(turn.txn, verdict.judged.outpoint):  # Its end decides.
            _put(turn.txn, replace(incoming, due=None))
            continue
        objections = (flow.withholds(turn, incoming, verdict) for flow in Flows.of(turn))
        problem = next(filter(None, objections), None)
        problem = problem or _apply(turn, verdict, proven, incoming.past, policy)
        turn.cause = ""
        if incoming.vtxo != verdict.judged:
            continue  # The indexer has said more meanwhile.
        if problem:
            _put_off(turn, incoming, problem, policy)
        else:
            _remove(turn.txn, incoming.vtxo.outpoint)
    movements.announce(turn, mark)
    if SCAN.has(turn.txn, ""):
        turn.tell(RESTORER, Review())


def _apply(
    turn: Turn, verdict: Verdict, proven: Provenance, past: bool, policy: Policy
) -> Problem | None:
    try:
        with turn.atomic():
            verdicts.apply(turn, _whole(turn.txn, verdict, proven), past, policy)
    except (ProtocolError, Refused) as error:
        return Problem.of(error)
    # Its spend may have been booked while the check ran.
    return None if ENDED_VTXOS.has(turn.txn, verdict.judged.outpoint) else verdict.problem


def _whole(view: View, verdict: Verdict, proven: Provenance) -> Verdict:
    """A verdict leaves out what earlier ones proved, and those may not have been taken in."""
    if verdict.provenance is None:
        return verdict
    missing, waiting = dict[str, Ancestor](), [verdict.judged.outpoint.txid]
    while waiting:
        if (txid := waiting.pop()) not in missing and not ANCESTORS.has(view, txid):
            if txid not in proven.ancestors:  # It was stored when the check ran.
                raise VerificationError(f"its ancestor {txid} is not stored", "ancestor_missing")
            missing[txid] = proven.ancestors[txid]
            waiting += missing[txid].parents
    ancestors = dict(sorted(missing.items(), key=lambda item: item[1].depth))
    roots = (id for ancestor in ancestors.values() for id in ancestor.lifetimes)
    commitments = {id: proven.commitments[id] for id in roots if id in proven.commitments}
    delegated = tuple(txid for txid in proven.delegated if txid in ancestors)
    return replace(verdict, provenance=Provenance(ancestors, commitments, delegated))


def claim_ended(turn: Turn, ended: OperationEnded) -> None:
    outpoint = claims.coin_of(turn.txn, ended.id)
    if ended.status is Status.SUCCESSFUL:
        _remove(turn.txn, outpoint)
        SPENT_BEFORE_RESTORE.put(turn.txn, outpoint)
    elif incoming := INCOMING.get(turn.txn, outpoint):
        _put(turn.txn, replace(incoming, due=int(turn.now) + CLAIM_AGAIN_SECONDS))


def _put_off(turn: Turn, incoming: Incoming, problem: Problem, policy: Policy) -> None:
    outpoint, attempts = incoming.vtxo.outpoint, incoming.attempts + (not problem.retry_after)
    # Trouble that says nothing about the coin never uses up its attempts.
    patient = problem.is_outage or problem.code == Cause.BUSY
    delay = problem.retry_after or min(ATTEMPTS.delay(attempts), 60 if patient else 3600)
    due = None if ATTEMPTS.gives_up(attempts) and not patient else math.ceil(turn.now + delay)
    incoming = replace(incoming, due=due, attempts=attempts, problem=problem)
    _put(turn.txn, incoming)
    if patient or not incoming.is_stuck:
        return
    coin = VTXOS.get(turn.txn, outpoint)
    if coin is None:
        reason = f"a payment of {incoming.vtxo.amount} sat is not credited: {problem.message}"
        if policy.automatic and claims.start(turn, incoming, problem):
            reason += "; it will be once a round has swapped it for a new coin"
            _put(turn.txn, replace(incoming, due=None))
    else:
        reason = f"the operator calls {outpoint} spent, but shows no proof: {problem.message}"
        if isinstance(coin.state, Live | Expired):
            ledger.relay(
                turn, [outpoint], Amend(dispute=Dispute(DisputeCause.UNPROVEN_SPEND, reason))
            )
    ledger.warn(turn, Problem(problem.code, reason), (outpoint,))


def _put(txn: Txn, incoming: Incoming) -> None:
    outpoint = incoming.vtxo.outpoint
    _remove(txn, outpoint)
    INCOMING.put(txn, outpoint, incoming)
    if incoming.vtxo.settled_by:
        INCOMING_SETTLED.put(txn, f"{incoming.vtxo.settled_by} {outpoint}")
    if incoming.due is not None:
        INCOMING_DUE.put(txn, f"{ordinal(incoming.due)} {outpoint}")


def _remove(txn: Txn, outpoint: str) -> None:
    if old := INCOMING.get(txn, outpoint):
        INCOMING.delete(txn, outpoint)
        INCOMING_SETTLED.delete(txn, f"{old.vtxo.settled_by} {outpoint}")
        INCOMING_DUE.delete(txn, f"{ordinal(old.due or 0)} {outpoint}")
