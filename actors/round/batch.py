"""A round in a batch: from its acknowledgement to its last signature, or to losing touch.

A rule raises `ProtocolError` or `Refused` if the session must not go on.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.policy import Custody
from arknode.actors.round import attempts, checks
from arknode.actors.round import steps as do
from arknode.actors.round.endings import abort, engage, wait, withdraw
from arknode.actors.round.registration import allow, begin, register
from arknode.actors.round.steps import Facts, Step, first, step
from arknode.actors.rules.batches import check_lifetime, listed
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.scripts import spend_of
from arknode.messages.backup import OUTCOME_UNKNOWN
from arknode.messages.coins import Commitment, Provenance, Vtxo
from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import BatchFailed, BatchFinalized, BatchStarted, StreamEnded
from arknode.messages.round import (
    Ack,
    Alarm,
    Attempt,
    CheckUnseen,
    ForfeitsWanted,
    NoncesIn,
    Registered,
    SendForfeits,
    SendNonces,
    SignTree,
    TreeProposed,
    Waiver,
)
from arknode.messages.round_state import (
    Acked,
    InBatch,
    NoncesSent,
    Queued,
    Registering,
    Round,
    SignaturesSent,
    Signing,
    TreeSigned,
    Withdrawing,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.signing import Replacement
from arknode.messages.vtxo import ForfeitRequest
from arknode.protocol.forfeit import build_forfeit
from arknode.protocol.psbt import Psbt

PARK_SECONDS = 3


def on_registered(round: Round, news: Registered, facts: Facts) -> Step:
    round, phase = replace(round, intents=(*round.intents[-7:], news.intent)), round.phase
    if not isinstance(phase, Registering):
        return step(round)
    round = replace(round, phase=Queued(phase.cosigner), problem=None)
    return on_batch_started(round, phase.early, facts) if phase.early else step(round)


def on_batch_started(round: Round, started: BatchStarted, facts: Facts) -> Step:
    phase, policy = round.phase, facts.policy
    assert isinstance(phase, Registering | Queued | Acked)
    ours = listed(started, round.intents)
    if not ours and isinstance(phase, Registering):
        # An orphan of ours that blocks registration is out of the queue while its batch runs.
        return register(replace(round, phase=replace(phase, early=started)), facts)
    if not ours or not started.batch or _is_in(round, started.batch):
        return step(round)
    lifetime = check_lifetime(started.lifetime, policy.lifetime_floor(facts.terms.network))
    if isinstance(phase, Acked):  # Or batch after batch could hold the coins until they expire.
        if round.retries >= policy.round_tries:
            raise Refused("the operator starts batches and finishes none", "batch_failed")
        round = replace(round, retries=round.retries + 1)
    round = replace(round, phase=Acked(started.batch, lifetime, phase.cosigner))
    return first(
        do.EnsureReserved(),
        *engage(round, True),
        Ack(facts.key, round.session, ours[-1]),
        do.CancelAlarm(Alarm.REGISTER),
        allow(facts, policy.finalization_seconds),
        then=note_exposure(round, None, facts),
    )


def on_tree_proposed(round: Round, proposal: TreeProposed, facts: Facts) -> Step:
    assert isinstance(round.phase, Acked)
    if not _is_in(round, proposal.batch) or not round.cosigns:
        return step(round)
    tree = checks.check_tree(round, round.phase, proposal, facts.terms)
    claims = round.claims + tree.branch.outpoints
    offered = None
    if facts.policy.custody is Custody.SIGNER:
        offered = checks.replacement(
            round, facts.key, Psbt.from_base64(proposal.commitment).tx, tree
        )
    return step(
        replace(round, phase=NoncesSent(proposal.batch, tree), claims=claims),
        do.Claim(tree.branch.outpoints),
        SendNonces(facts.key, round.session, proposal.batch, tree.branch, offered),
    )


def on_nonces(round: Round, news: NoncesIn, facts: Facts) -> Step:
    assert isinstance(round.phase, NoncesSent)
    if not _is_in(round, news.batch):
        return step(round)
    tree = round.phase.tree
    cosigned = (*round.cosigned[-7:], tree.commitment)
    signed = replace(round, phase=TreeSigned(news.batch, tree), cosigned=cosigned)
    return step(signed, SignTree(facts.key, round.session, news.batch, news.nonces))


def on_forfeits_wanted(round: Round, wanted: ForfeitsWanted, facts: Facts) -> Step:
    """The point of no return. All that an exit needs is stored in the commit that lets it out."""
    if not _is_in(round, wanted.batch):
        return step(round)
    tree = round.phase.tree if isinstance(round.phase, NoncesSent | TreeSigned) else None
    cleared = checks.check_final(round, tree, wanted, facts)
    tx = cleared.commitment.tx
    if tx.txid in round.dead:
        raise Refused(f"commitment {tx.txid} can never confirm", Cause.COMMITMENT_REPLAYED)
    if not tree and not wanted.unseen:
        # No tree ties it to this round, so it could be one that paid the same address long ago.
        check = CheckUnseen(facts.key, round.session, tx.txid, replace(wanted, unseen=True))
        if cleared.connectors or round.deposits:
            return step(round, check)
        return first(
            check, then=_expose(replace(round, unchecked=(*round.unchecked[-7:], tx.txid)))
        )
    path = Provenance(cleared.ancestors, {tx.txid: Commitment(tx.serialize(), int(facts.now))})
    added = attempts.add(round, Attempt(tx.txid, cleared.outpoints, round.outputs), path)
    sent = replace(added.state, phase=SignaturesSent(wanted.batch))
    offered = None
    if facts.policy.custody is Custody.SIGNER:
        offered = checks.replacement(round, facts.key, tx, tree)
        offered = replace(offered, signatures=wanted.signatures, links=cleared.links)
    return step(sent, *added.commands, *_sign(round, cleared, offered, facts))


def _sign(
    round: Round, cleared: checks.Cleared, offered: Replacement | None, facts: Facts
) -> list[do.Forfeit]:
    script = facts.terms.forfeit_script
    requests = tuple(
        (coin.outpoint, ForfeitRequest(package.action, facts.address, connector, script))
        for package in round.packages
        for coin in package.forfeits
        if (connector := cleared.connectors.get(coin.outpoint))
    )
    unverified = tuple(
        build_forfeit(spend_of(coin), connector, script)
        for coin in round.unverified
        if (connector := cleared.connectors.get(coin.outpoint))
    )
    commitment = cleared.commitment if round.deposits else None
    send = SendForfeits(facts.key, round.session, round.inputs, unverified, commitment, offered)
    return [do.Forfeit(requests, send)] if requests or unverified or round.deposits else []


def on_batch_finalized(round: Round, news: BatchFinalized, facts: Facts) -> Step:
    if not _is_in(round, news.batch):
        return step(round)
    if isinstance(round.phase, SignaturesSent):
        return _await_commitment(replace(round, problem=None), facts)
    problem = Problem("batch_failed", "the batch ended without asking for our part")
    exposed = _expose(round)
    return first(*exposed.commands, then=abort(exposed.state, facts, problem, retry=True))


def on_batch_failed(round: Round, news: BatchFailed, facts: Facts) -> Step:
    phase, policy = round.phase, facts.policy
    if not _is_in(round, news.batch):
        return step(round)
    if isinstance(phase, Acked) and round.retries < policy.round_tries and not round.attempts:
        # A batch that lacked other people's acknowledgements leaves our intent queued.
        # The stream is kept, since the next batch may start before another could open.
        again = replace(round, phase=Registering(phase.cosigner), retries=round.retries + 1)
        return first(allow(facts, policy.registration_seconds), then=register(again, facts))
    problem = Problem("batch_failed", f"the operator's batch failed: {news.reason[:300]}")
    return abort(round, facts, problem, retry=True, heard_end=True)


def on_stream_ended(round: Round, news: StreamEnded, facts: Facts) -> Step:
    lost = news.reason if news.retry_after else f"lost the operator's events: {news.reason}"
    return _lose_touch(round, facts, Problem("operator_unreachable", lost, news.retry_after))


def on_stalled(round: Round, _: do.DeadlinePassed, facts: Facts) -> Step:
    stalled = Problem("round_timeout", f"the batch stalled after we reached {round.phase.label()}")
    return _lose_touch(round, facts, stalled, heard_end=True)


def on_restart(round: Round, _: do.Restarted, facts: Facts) -> Step:
    if facts.inherited and not round.attempts:
        # The wallet that this is a backup of may have seen the batch through: ask first.
        return wait(replace(round, problem=OUTCOME_UNKNOWN, retry=True), facts)
    match round.phase:
        case Registering() | Queued():
            return begin(round, None, facts)  # Our intent may still be queued.
        case Withdrawing():
            return withdraw(round, facts)
        case SignaturesSent():  # Our last signatures may still be on their way.
            return _await_commitment(round, facts)
    problem = Problem("interrupted", "the node stopped in the middle of a batch")
    return _lose_touch(round, facts, problem)


def on_waiver(round: Round, news: Waiver, facts: Facts) -> Step:
    return note_exposure(replace(round, waived_at=news.at), None, facts)


def note_exposure(round: Round, _: object, facts: Facts) -> Step:
    """Note whether the running batch could end without us. Coins can expire while it runs."""
    unsigned = isinstance(round.phase, Signing) and not round.exposed
    return _expose(round) if unsigned and not _needs_our_signature(round, facts) else step(round)


def _needs_our_signature(round: Round, facts: Facts) -> bool:
    def needs_forfeit(vtxo: Vtxo) -> bool:
        # The operator counts expiry from a slightly different moment.
        soon = facts.expiry_now + min(3600, vtxo.lifetime // 20)
        lapsed = urgency(vtxo, soon, facts.policy) is Urgency.EXPIRED
        waived = round.waived_at is not None and soon >= round.waived_at
        return not (lapsed or waived or vtxo.dispute or vtxo.called_swept)

    held = (coin.vtxo for coin in facts.coins.values())
    # A contract's coin joins a round only once it has expired.
    claimed = any(coin.lock.custom is None for coin in round.unverified)
    return bool(round.deposits or claimed) or any(map(needs_forfeit, held))


def _expose(round: Round) -> Step:
    return attempts.claim(replace(round, exposed=True), ())


def _lose_touch(round: Round, facts: Facts, problem: Problem, heard_end: bool = False) -> Step:
    """We will not hear its batch end. A payment must not be called failed on a guess.

    Once only forfeits are missing, an operator can do without them, for reasons that we cannot see.
    """
    is_last = isinstance(round.phase, TreeSigned if round.cosigns else Acked)
    pays = any(output.payment for output in round.outputs)
    noted = _expose(round) if pays and is_last and not round.deposits else step(round)
    ended = abort(noted.state, facts, problem, retry=True, heard_end=heard_end)
    return first(*noted.commands, then=ended)


def _await_commitment(round: Round, facts: Facts) -> Step:
    return first(
        do.Tell(SCANNER, LookNow(eager=True)),
        do.SetAlarm(Alarm.PARK, PARK_SECONDS),
        then=wait(round, facts, outlast_batch=True),
    )


def _is_in(round: Round, batch: str) -> bool:
    return isinstance(round.phase, InBatch) and round.phase.batch == batch
