"""One connection to the operator, from registering an intent to sending the last signature."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from arknode.actors import ledger
from arknode.actors.expiry import Urgency, urgency
from arknode.actors.holdings import watch_commitment
from arknode.actors.policy import Policy
from arknode.actors.ports import ArkCode
from arknode.actors.round import checks
from arknode.actors.round.endings import stumble, wait
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.codec import Record
from arknode.messages.coins import Commitment, Provenance
from arknode.messages.errors import Refused
from arknode.messages.operator import BatchFailed, BatchFinalized, BatchStarted, StreamEnded
from arknode.messages.round import (
    Ack,
    Alarm,
    Attempt,
    ForfeitsWanted,
    Listen,
    Listening,
    NoncesIn,
    Phase,
    Register,
    Registered,
    Rejected,
    Round,
    SendForfeits,
    SendNonces,
    SignTree,
    TreeProposed,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Eventuality, LookNow
from arknode.messages.vtxo import MANAGER, Engage, ForfeitRequest, Relay, Relayed
from arknode.storage.ancestry import put_provenance
from arknode.storage.balance import expiry_time
from arknode.storage.coins import VTXOS
from arknode.storage.wallet import TERMS

REGISTER_AGAIN_SECONDS = 2
PARK_SECONDS = 3
_QUEUED = (Phase.REGISTERING, Phase.REGISTERED)
_IN_BATCH = (Phase.ACKED, Phase.NONCES_SENT, Phase.TREE_SIGNED, Phase.SIGNATURES_SENT)
_PASSING = (None, ArkCode.INTERNAL_ERROR, ArkCode.VTXO_ALREADY_REGISTERED)
"""Answers to a registration that may mean that an intent of ours is queued already."""


def begin(turn: Turn, round: Round, policy: Policy) -> Round:
    """Listen first: a quick operator starts the batch before it answers the registration."""
    session = round.session + 1
    cosigns = not all(output.onchain for output in round.outputs)
    turn.effect(Listen(turn.key, session, tuple(coin.outpoint for coin in round.inputs), cosigns))
    turn.cancel_timer(Alarm.ASK)
    turn.set_timer(Alarm.DEADLINE, policy.registration_seconds, Wake(Alarm.DEADLINE))
    fresh = replace(round, session=session, registering=False, early=None, batch="", cosigner=b"")
    return replace(fresh, phase=Phase.REGISTERING, commitment="", branch=None)


def register(turn: Turn, round: Round) -> Round:
    if round.phase is not Phase.REGISTERING or round.registering or not round.cosigner:
        return round
    digest = TERMS.need(turn.txn).digest
    turn.effect(Register(turn.key, round.session, round.inputs, round.outputs, digest))
    return replace(round, registering=True)


def hear(turn: Turn, round: Round, news: Record, policy: Policy) -> Round:
    """Raises `ProtocolError` or `Refused` if the session must not go on."""
    phase = round.phase
    match news:
        case Listening(cosigner):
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
            return _rejected(turn, replace(round, registering=False), news)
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
                return stumble(turn, round, problem, retry_in=0)
            turn.tell(SCANNER, LookNow(eager=True))
            turn.set_timer(Alarm.PARK, PARK_SECONDS, Wake(Alarm.PARK))
            patience = 2 * TERMS.need(turn.txn).session_seconds
            return wait(turn, replace(round, problem=None), patience)
        case BatchFailed(batch, reason) if phase in _IN_BATCH and batch == round.batch:
            problem = Problem("batch_failed", f"the operator's batch failed: {reason[:300]}")
            if phase is Phase.ACKED and round.retries < policy.round_tries and not round.attempts:
                # A batch that lacked other people's acknowledgements leaves our intent queued.
                return begin(turn, replace(round, retries=round.retries + 1), policy)
            return stumble(turn, round, problem, retry_in=0, heard_end=True)
        case StreamEnded(reason) if phase.in_session and phase is not Phase.WITHDRAWING:
            problem = Problem("operator_unreachable", f"lost the operator's events: {reason}")
            return stumble(turn, round, problem, retry_in=0.2 if round.cosigner else None)
        case Rejected() | BatchStarted() | TreeProposed() | NoncesIn() | ForfeitsWanted():
            pass  # Another batch's, or too late.
        case BatchFinalized() | BatchFailed() | StreamEnded():
            pass
        case _:
            raise Unexpected(news)
    return round


def _rejected(turn: Turn, round: Round, news: Rejected) -> Round:
    if news.number in _PASSING:
        turn.set_timer(Alarm.REGISTER, REGISTER_AGAIN_SECONDS, Wake(Alarm.REGISTER))
        return replace(round, problem=news.problem)
    # New terms deserve a new package; and the fault may be that of another package in the round.
    retry = news.terms is not None or len(round.packages) > 1
    round = replace(round, terms=news.terms)
    return stumble(turn, round, news.problem, retry_in=0 if retry else None)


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
    for package in round.packages:
        ledger.relay(turn, (coin.outpoint for coin in package.forfeits), Engage(package.action))
    turn.effect(Ack(turn.key, round.session, ours[-1]))
    turn.cancel_timer(Alarm.REGISTER)
    patience = max(policy.finalization_seconds, 2 * terms.session_seconds)
    turn.set_timer(Alarm.DEADLINE, patience, Wake(Alarm.DEADLINE))
    exposed = round.exposed or not _needs_our_signature(turn, round, policy)
    round = replace(round, batch=started.batch, lifetime=lifetime, early=None, exposed=exposed)
    return replace(round, phase=Phase.ACKED)


def _needs_our_signature(turn: Turn, round: Round, policy: Policy) -> bool:
    # The operator counts expiry from a slightly different moment.
    soon = expiry_time(turn.txn, turn.now) + 3600
    vtxos = (VTXOS.need(turn.txn, coin.outpoint).vtxo for coin in round.forfeits)
    return bool(round.deposits) or any(
        not vtxo.dispute and urgency(vtxo, soon, policy) is not Urgency.EXPIRED for vtxo in vtxos
    )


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
    script = TERMS.need(turn.txn).forfeit_script
    requests = tuple(
        (coin.outpoint, ForfeitRequest(package.action, turn.address, connector, script))
        for package in round.packages
        for coin in package.forfeits
        if (connector := cleared.connectors.get(coin.outpoint))
    )
    forfeits = turn.call_for(MANAGER, Relay(requests), Relayed).forfeits
    commitment = Commitment(tx.serialize(), int(turn.now))
    put_provenance(turn.txn, Provenance(cleared.ancestors, {tx.txid: commitment}))
    ledger.claim(turn, cleared.outpoints)
    watch_commitment(turn, tx.txid, policy.final_confirmations)
    inputs = tuple(txin.outpoint for txin in tx.inputs)
    turn.call(SCANNER, Eventuality(tx.txid, turn.address, inputs))
    for package in round.packages:
        ledger.advance(turn, package.action, Stage.COMMITTED, tx.txid)
    if forfeits or round.deposits:
        to_sign = cleared.commitment if round.deposits else None
        turn.effect(SendForfeits(turn.key, round.session, round.inputs, forfeits, to_sign))
    earlier = tuple(attempt for attempt in round.attempts if attempt.txid != tx.txid)
    return replace(
        round,
        phase=Phase.SIGNATURES_SENT,
        attempts=(*earlier, Attempt(tx.txid, cleared.outpoints)),
        claims=tuple(dict.fromkeys(round.claims + cleared.outpoints)),
        branch=None,
    )
