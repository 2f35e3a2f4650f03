"""One connection to the operator, from registering an intent to sending the last signature."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.round import attempts, checks, packages, refusals
from arknode.actors.round.endings import engage, outlast_batch, stumble, wait
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import spend_of
from arknode.messages.actions import Stage
from arknode.messages.codec import Record
from arknode.messages.coins import Commitment, Provenance, Vtxo
from arknode.messages.errors import Refused
from arknode.messages.operator import BatchFailed, BatchFinalized, BatchStarted, StreamEnded
from arknode.messages.round import (
    Ack,
    Alarm,
    AskWaiver,
    Attempt,
    CheckUnseen,
    ForfeitsWanted,
    Listen,
    Listening,
    NoncesIn,
    Phase,
    Register,
    Registered,
    Rejected,
    Repriced,
    Round,
    SendForfeits,
    SendNonces,
    SignTree,
    TreeProposed,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.vtxo import MANAGER, ForfeitRequest, Relay, Relayed
from arknode.protocol.forfeit import build_forfeit
from arknode.storage.balance import expiry_time
from arknode.storage.coins import VTXOS
from arknode.storage.wallet import TERMS

LISTEN_SECONDS = 15
PARK_SECONDS = 3
_QUEUED = (Phase.REGISTERING, Phase.REGISTERED)
_IN_BATCH = (Phase.ACKED, Phase.NONCES_SENT, Phase.TREE_SIGNED, Phase.SIGNATURES_SENT)


def begin(turn: Turn, round: Round) -> Round:
    """Listen first: a quick operator starts the batch before it answers the registration."""
    session = round.session + 1
    cosigns = not all(output.onchain for output in round.outputs)
    turn.effect(Listen(turn.key, session, tuple(coin.outpoint for coin in round.inputs), cosigns))
    if round.waived_at is None and not (round.deposits or round.exposed or round.attempts):
        youngest = max(_vtxos(turn, round), key=lambda vtxo: vtxo.expires_at, default=None)
        if youngest:
            turn.effect(AskWaiver(youngest.outpoint))
    turn.cancel_timer(Alarm.ASK)
    turn.set_timer(Alarm.DEADLINE, LISTEN_SECONDS, Wake(Alarm.DEADLINE))
    fresh = replace(round, session=session, registering=False, early=None, batch="", cosigner=b"")
    return replace(fresh, phase=Phase.REGISTERING, commitment="", branch=None, unanswered=0)


def register(turn: Turn, round: Round) -> Round:
    if round.phase is not Phase.REGISTERING or round.registering or not round.cosigner:
        return round
    terms = TERMS.need(turn.txn)
    vtxos = () if round.attempts or round.exposed else _vtxos(turn, round)
    listed_price = terms.fees.reads("inputType", "birth", "expiry")
    look_up = tuple(vtxo.outpoint for vtxo in vtxos if listed_price or vtxo.assets or vtxo.refusals)
    turn.effect(
        Register(turn.key, round.session, round.inputs, round.outputs, terms.digest, look_up)
    )
    return replace(round, registering=True)


def hear(turn: Turn, round: Round, news: Record, policy: Policy) -> Round:
    """Raises `ProtocolError` or `Refused` if the session must not go on."""
    phase = round.phase
    match news:
        case Listening(cosigner) if phase is Phase.REGISTERING:
            _allow(turn, policy.registration_seconds)
            for package in round.packages:
                if not round.attempts:
                    ledger.advance(turn, package.action, Stage.SUBMITTED)
            return register(turn, replace(round, cosigner=cosigner))
        case Registered(intent):
            round = replace(round, intents=(*round.intents[-7:], intent), registering=False)
            if phase is Phase.REGISTERING:
                round = replace(round, phase=Phase.REGISTERED, problem=None)
                return _join(turn, round, round.early, policy) if round.early else round
        case Rejected() if phase is Phase.REGISTERING:
            return refusals.rejected(turn, replace(round, registering=False), news)
        case Repriced(vtxos) if phase is Phase.REGISTERING:
            return refusals.repriced(turn, round, vtxos)
        case BatchStarted() if phase in _QUEUED or phase is Phase.ACKED:
            return _join(turn, round, news, policy)
        case TreeProposed(batch) if phase is Phase.ACKED and batch == round.batch:
            return _cosign(turn, round, news)
        case NoncesIn(batch, nonces) if phase is Phase.NONCES_SENT and batch == round.batch:
            turn.effect(SignTree(turn.key, round.session, batch, nonces))
            return replace(round, phase=Phase.TREE_SIGNED)
        case ForfeitsWanted(batch) if phase in _IN_BATCH[:-1] and batch == round.batch:
            return _forfeit(turn, round, news, policy)
        case BatchFinalized(batch) if phase in _IN_BATCH and batch == round.batch:
            if phase is not Phase.SIGNATURES_SENT:
                problem = Problem("batch_failed", "the batch ended without asking for our part")
                return stumble(turn, _expose(turn, round), problem, retry=True)
            turn.tell(SCANNER, LookNow(eager=True))
            turn.set_timer(Alarm.PARK, PARK_SECONDS, Wake(Alarm.PARK))
            return wait(turn, outlast_batch(turn, replace(round, problem=None)))
        case BatchFailed(batch, reason) if phase in _IN_BATCH and batch == round.batch:
            problem = Problem("batch_failed", f"the operator's batch failed: {reason[:300]}")
            if phase is Phase.ACKED and round.retries < policy.round_tries and not round.attempts:
                # A batch that lacked other people's acknowledgements leaves our intent queued.
                # The stream is kept, since the next batch may start before another could open.
                _allow(turn, policy.registration_seconds)
                again = replace(round, phase=Phase.REGISTERING, batch="", registering=False)
                return register(turn, replace(again, retries=round.retries + 1, unanswered=0))
            return stumble(turn, round, problem, retry=True, heard_end=True)
        case StreamEnded(reason, wait_for) if phase.in_session and phase is not Phase.WITHDRAWING:
            lost = reason if wait_for else f"lost the operator's events: {reason}"
            problem = Problem("operator_unreachable", lost, wait_for)
            return stumble(turn, unheard(turn, round), problem, retry=True)
        case Rejected() | BatchStarted() | TreeProposed() | NoncesIn() | ForfeitsWanted():
            pass  # Another batch's, or too late.
        case BatchFinalized() | BatchFailed() | StreamEnded() | Listening() | Repriced():
            pass
        case _:
            raise Unexpected(news)
    return round


def _allow(turn: Turn, seconds: float) -> None:
    """A slow operator gets two of its sessions, but cannot name a time that outlasts our coins."""
    sessions = min(2 * TERMS.need(turn.txn).longest_session, 10 * seconds)
    turn.set_timer(Alarm.DEADLINE, max(seconds, sessions), Wake(Alarm.DEADLINE))


def _vtxos(turn: Turn, round: Round) -> Iterator[Vtxo]:
    held = (VTXOS.get(turn.txn, coin.outpoint) for coin in round.forfeits)
    return (coin.vtxo for coin in held if coin)


def _join(turn: Turn, round: Round, started: BatchStarted, policy: Policy) -> Round:
    listed = set(started.intent_hashes)
    ours = [id for id in round.intents if hashlib.sha256(id.encode()).hexdigest() in listed]
    if not ours:
        if round.phase is not Phase.REGISTERING:
            return replace(round, early=None)
        # An orphan of ours that blocks registration is out of the queue while its batch runs.
        return register(turn, replace(round, early=started))
    if started.batch == round.batch:
        return round
    terms = TERMS.need(turn.txn)
    lifetime = checks.check_lifetime(started.lifetime, policy.lifetime_floor(terms.network))
    if round.phase is Phase.ACKED:  # Or batch after batch could hold the coins until they expire.
        if round.retries >= policy.round_tries:
            raise Refused("the operator starts batches and finishes none", "batch_failed")
        round = replace(round, retries=round.retries + 1)
    for package in round.packages:
        packages.mark_pending(turn, package)
    engage(turn, round, True)
    turn.effect(Ack(turn.key, round.session, ours[-1]))
    turn.cancel_timer(Alarm.REGISTER)
    _allow(turn, policy.finalization_seconds)
    round = replace(round, phase=Phase.ACKED, batch=started.batch, lifetime=lifetime, early=None)
    return reckon(turn, round, policy)


def reckon(turn: Turn, round: Round, policy: Policy) -> Round:
    """Note whether the running batch could end without us. Coins can expire while it runs."""
    unsigned = round.phase in _IN_BATCH[:-1] and not round.exposed
    lapsed = unsigned and not _needs_our_signature(turn, round, policy)
    return _expose(turn, round) if lapsed else round


def unheard(turn: Turn, round: Round) -> Round:
    """We will not hear its batch end. A payment must not be called failed on a guess.

    Once only forfeits are missing, an operator can do without them, for reasons that we cannot see.
    """
    last = Phase.ACKED if all(output.onchain for output in round.outputs) else Phase.TREE_SIGNED
    pays = any(output.payment for output in round.outputs)
    return _expose(turn, round) if pays and round.phase is last and not round.deposits else round


def _expose(turn: Turn, round: Round) -> Round:
    return attempts.claim(turn, replace(round, exposed=True), ())


def _needs_our_signature(turn: Turn, round: Round, policy: Policy) -> bool:
    def needs_forfeit(vtxo: Vtxo) -> bool:
        # The operator counts expiry from a slightly different moment.
        soon = expiry_time(turn.txn, turn.now) + min(3600, vtxo.lifetime // 20)
        lapsed = urgency(vtxo, soon, policy) is Urgency.EXPIRED
        waived = round.waived_at is not None and soon >= round.waived_at
        return not (lapsed or waived or vtxo.dispute or vtxo.called_swept)

    return bool(round.deposits or round.unverified) or any(map(needs_forfeit, _vtxos(turn, round)))


def _cosign(turn: Turn, round: Round, proposal: TreeProposed) -> Round:
    if all(output.onchain for output in round.outputs):
        return round
    txid, branch = checks.check_tree(round, proposal, TERMS.need(turn.txn))
    ledger.claim(turn, branch.outpoints)
    turn.effect(SendNonces(turn.key, round.session, round.batch, branch))
    round = replace(round, commitment=txid, branch=branch, claims=round.claims + branch.outpoints)
    return replace(round, phase=Phase.NONCES_SENT)


def _forfeit(turn: Turn, round: Round, wanted: ForfeitsWanted, policy: Policy) -> Round:
    """The point of no return. All that an exit needs is stored in the commit that lets it out."""
    cleared = checks.check_final(turn.txn, turn.address, round, wanted)
    tx = cleared.commitment.tx
    if any(attempt.txid == tx.txid and attempt.dead for attempt in round.attempts):
        raise Refused(f"commitment {tx.txid} can never confirm", "commitment_replayed")
    if not round.branch and not wanted.unseen:
        # No tree ties it to this round, so it could be one that paid the same address long ago.
        turn.effect(CheckUnseen(turn.key, round.session, tx.txid, replace(wanted, unseen=True)))
        return round if cleared.connectors or round.deposits else _expose(turn, round)
    script = TERMS.need(turn.txn).forfeit_script
    requests = tuple(
        (coin.outpoint, ForfeitRequest(package.action, turn.address, connector, script))
        for package in round.packages
        for coin in package.forfeits
        if (connector := cleared.connectors.get(coin.outpoint))
    )
    forfeits = turn.call_for(MANAGER, Relay(requests), Relayed).forfeits
    forfeits += tuple(
        build_forfeit(spend_of(coin), connector, script)
        for coin in round.unverified
        if (connector := cleared.connectors.get(coin.outpoint))
    )
    commitment = Commitment(tx.serialize(), int(turn.now))
    provenance = Provenance(cleared.ancestors, {tx.txid: commitment})
    attempt = Attempt(tx.txid, cleared.outpoints, round.outputs)
    round = attempts.add(turn, round, attempt, provenance, policy)
    if forfeits or round.deposits:
        to_sign = cleared.commitment if round.deposits else None
        turn.effect(SendForfeits(turn.key, round.session, round.inputs, forfeits, to_sign))
    return replace(round, phase=Phase.SIGNATURES_SENT, branch=None)
