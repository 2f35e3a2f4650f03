"""A delegate's waves. One wave registers some due requests, and stays until batches have them.

All its intents name one key, so it signs one tree for them all, and runs one wave at a time.
A rule raises `ProtocolError` or `Refused` if the batch must not go on.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from arknode.actors.delegate import checks
from arknode.actors.delegate.steps import (
    Command,
    Facts,
    KeepBranches,
    SetAlarm,
    Step,
    Trouble,
    step,
)
from arknode.actors.machine import Machine
from arknode.actors.rules.batches import LISTEN_SECONDS, check_lifetime, listed, patience
from arknode.messages import delegate_server as m
from arknode.messages.delegate_server import (
    Acked,
    Delegate,
    ForfeitsSent,
    Idle,
    InBatch,
    NoncesSent,
    Opening,
    Queued,
    Registering,
    Resting,
    TreeSigned,
    Verdict,
)
from arknode.messages.delegate_server import RenewalStatus as Status
from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import BatchFailed, BatchFinalized, BatchStarted
from arknode.messages.round import ForfeitsWanted, Listening, NoncesIn, TreeProposed
from arknode.messages.runtime import Problem

MAX_WAVE_COINS = 1_000
"""Their forfeits go in one call."""
CROWD = 4
"""A script with more requests due than this would wait too long if each had a wave to itself."""
REST_SECONDS = 10
"""Between waves, so that two never count against one window of the operator's rate limit."""
COOL_OFF_SECONDS = 160
"""After a batch that may have got owners convicted. Three convictions in 300 s are a ban."""

MACHINE = Machine[Delegate, Facts, Command](
    m.DELEGATE,
    "Delegate",
    {
        Idle: ("idle", "No request is due"),
        Opening: ("opening", "Opening the operator's event stream"),
        Registering: ("registering", "Reviewing and registering a wave of requests"),
        Queued: ("queued", "Waiting for a batch to call on them"),
        Acked: ("acked", "In a batch, waiting for its tree"),
        NoncesSent: ("nonces_sent", "The tree is checked"),
        TreeSigned: ("tree_signed", "Waiting for the final signatures and the connectors"),
        ForfeitsSent: ("forfeits_sent", "The branches are stored, and the forfeits have left"),
        Resting: ("resting", "Pausing before the next wave"),
    },
    starts=Idle,
    ends=Idle,
    phase_of=lambda state: state.phase,
)
_SIGNING = NoncesSent | TreeSigned
_IN_BATCH = Acked | _SIGNING | ForfeitsSent
_IN_WAVE = Opening | Registering | Queued | _IN_BATCH
_OVER: dict[type, str] = {Resting: "the wave is over"}
_LEFT: dict[type, str] = {Queued: "others of the wave are left", **_OVER}


@MACHINE.on(Idle, m.Wake, {Opening: "requests are due"})
def _begin(state: Delegate, _: m.Wake, facts: Facts) -> Step:
    if not (wave := _pick(facts.due(), state.settings.max_batch) if state.serving else []):
        return step(state)
    ids, coins = tuple(each.id for each in wave), tuple(at for each in wave for at in each.coins)
    # Listen first: a quick operator starts the batch before it answers the registration.
    state = replace(state, phase=Opening(), session=state.session + 1, wave=ids)
    return step(state, m.Listen(state.session, coins), SetAlarm(LISTEN_SECONDS))


@MACHINE.on(Resting, m.Wake, {Idle: "it has rested"})
def _rested(state: Delegate, _: m.Wake, facts: Facts) -> Step:
    return step(replace(state, phase=Idle()))


@MACHINE.on(Opening, Listening, {Registering: "listening"})
def _register(state: Delegate, _: Listening, facts: Facts) -> Step:
    alarm = SetAlarm(facts.policy.registration_seconds + len(state.wave))
    return step(replace(state, phase=Registering()), m.Register(state.session, state.wave), alarm)


@MACHINE.on(Idle | Resting | _IN_WAVE, m.Registered)
def _registered(state: Delegate, news: m.Registered, facts: Facts) -> Step:
    """Even after its wave: the operator never tells an id twice."""
    return step(state, news)


@MACHINE.on(Registering | Queued | _IN_BATCH, m.Reviewed)
def _reviewed(state: Delegate, news: m.Reviewed, facts: Facts) -> Step:
    """What has gone into a tree stays in its batch, whatever a late review says."""
    phase = state.phase
    signing = phase.members if isinstance(phase, NoncesSent | TreeSigned | ForfeitsSent) else ()
    verdicts = [each for each in news.verdicts if each.id in state.wave and each.id not in signing]
    state = replace(_without(state, verdicts), terms=news.terms or state.terms)
    if isinstance(phase, Acked):
        members = tuple(id for id in phase.members if id in state.wave)
        state = replace(state, phase=replace(phase, members=members))
    return step(state, *verdicts)


@MACHINE.on(Registering, m.AllOffered, {Queued: "registered", Acked: "a batch lists some", **_OVER})
def _offered(state: Delegate, _: m.AllOffered, facts: Facts) -> Step:
    assert isinstance(state.phase, Registering)
    early, queued = state.phase.early, _go_on(replace(state, problem=None), (), facts)
    return _join(queued, early, facts) if early else queued


@MACHINE.on(Registering, BatchStarted | BatchFailed | BatchFinalized)
def _note_batch(
    state: Delegate, news: BatchStarted | BatchFailed | BatchFinalized, facts: Facts
) -> Step:
    assert isinstance(state.phase, Registering)
    if isinstance(news, BatchStarted):
        return step(replace(state, phase=Registering(news)))
    is_over = state.phase.early and state.phase.early.batch == news.batch
    return step(replace(state, phase=Registering()) if is_over else state)


@MACHINE.on(Queued, BatchStarted, {Acked: "a batch lists some"})
@MACHINE.on(Acked | ForfeitsSent, BatchStarted, {Acked: "a batch lists some", **_LEFT})
@MACHINE.on(_SIGNING, BatchStarted, _OVER)
def _started(state: Delegate, started: BatchStarted, facts: Facts) -> Step:
    if isinstance(state.phase, Queued):
        return _register_again(_join(step(state), started, facts), started, facts)
    if _is_in(state, started.batch):
        return step(state)
    # An operator runs one batch at a time, and word of the last one's end can come second.
    if isinstance(state.phase, Acked):
        return _join(_go_on(state, (), facts), started, facts)
    problem = Problem("batch_unfinished", "the end of its batch was not heard")
    if isinstance(state.phase, ForfeitsSent):
        unsure = [Verdict(id, Status.SIGNED, problem) for id in state.phase.members]
        return _join(_go_on(state, unsure, facts), started, facts)
    return _trouble(state, Trouble(problem), facts)


@MACHINE.on(Acked, TreeProposed, {NoncesSent: "tree proposed", **_LEFT})
def _tree_proposed(state: Delegate, proposal: TreeProposed, facts: Facts) -> Step:
    phase = state.phase
    assert isinstance(phase, Acked)
    if proposal.batch != phase.batch:
        return step(state)
    if not proposal.nodes:  # No acknowledgement was in time, so the intents are queued again.
        return _go_on(state, (), facts)
    members = [facts.renewal(id) for id in phase.members]
    tree = checks.check_tree(members, proposal, state.key, state.terms.forfeit_key, phase.lifetime)
    if facts.is_signed_for(tree.commitment):
        raise Refused(f"commitment {tree.commitment} is an old one", Cause.COMMITMENT_REPLAYED)
    state = replace(state, phase=NoncesSent(phase.batch, phase.members, tree))
    return step(state, m.SendNonces(state.session, phase.batch, tree.branch))


@MACHINE.on(NoncesSent, NoncesIn, {TreeSigned: "nonces aggregated"})
def _nonces_in(state: Delegate, news: NoncesIn, facts: Facts) -> Step:
    phase = state.phase
    assert isinstance(phase, NoncesSent)
    if news.batch != phase.batch:
        return step(state)
    state = replace(state, phase=TreeSigned(phase.batch, phase.members, phase.tree))
    return step(state, m.SignTree(state.session, phase.batch, news.nonces))


@MACHINE.on(TreeSigned, ForfeitsWanted, {ForfeitsSent: "all is checked"})
def _forfeits_wanted(state: Delegate, wanted: ForfeitsWanted, facts: Facts) -> Step:
    """The point of no return. Every branch is stored in the commit that lets the forfeits out."""
    phase = state.phase
    assert isinstance(phase, TreeSigned)
    if wanted.batch != phase.batch:
        return step(state)
    txid, members = phase.tree.commitment, [facts.renewal(id) for id in phase.members]
    coins = {str(coin) for member in members for coin in member.coins}
    if not wanted.unseen and any(not coins.isdisjoint(topics) for _, topics in wanted.connectors):
        # Our key never changes, so an old tree with the last renewal's leaf could pass for new.
        return step(state, m.CheckUnseen(state.session, txid, replace(wanted, unseen=True)))
    requests = {id: facts.request(id) for id in phase.members}
    cleared = checks.check_final(members, requests, phase.tree, wanted)
    return step(
        replace(state, phase=ForfeitsSent(phase.batch, tuple(cleared.branches), txid)),
        KeepBranches(cleared.commitment, cleared.branches),
        *([m.SendForfeits(cleared.forfeits)] if cleared.forfeits else []),
    )


@MACHINE.on(Acked | ForfeitsSent, BatchFinalized | BatchFailed, _LEFT)
@MACHINE.on(_SIGNING, BatchFinalized | BatchFailed, _OVER)
def _batch_over(state: Delegate, news: BatchFinalized | BatchFailed, facts: Facts) -> Step:
    phase = state.phase
    if not _is_in(state, news.batch):
        return step(state)
    if isinstance(phase, Acked):  # It lacked acknowledgements, and the intents stay queued.
        return _go_on(state, (), facts)
    if isinstance(news, BatchFailed):
        reason = f"the operator's batch failed: {news.reason[:300]}"
    elif isinstance(phase, ForfeitsSent) and news.txid == phase.commitment:
        renewed = [Verdict(id, Status.RENEWED, commitment=news.txid) for id in phase.members]
        return _go_on(state, renewed, facts)
    else:
        reason = "the batch ended without our part"
    return _end(state, facts, Problem("batch_failed", reason), Status.WAITING)


@MACHINE.on(_IN_WAVE, m.Wake, _OVER)
def _timed_out(state: Delegate, _: m.Wake, facts: Facts) -> Step:
    if isinstance(state.phase, Opening):
        problem = Problem("operator_unreachable", "the operator's event stream did not open")
    elif isinstance(state.phase, InBatch):
        problem = Problem("round_timeout", f"the batch stalled at {MACHINE.label(state)}")
    else:
        problem = Problem("round_timeout", "no batch took its intent in time")
    return _end(state, facts, problem)


@MACHINE.on(_IN_WAVE, Trouble, _OVER)
def _trouble(state: Delegate, trouble: Trouble, facts: Facts) -> Step:
    return _end(state, facts, trouble.problem)


@MACHINE.on(Opening | Queued, m.StopServing, _OVER)
def _stop(state: Delegate, _: m.StopServing, facts: Facts) -> Step:
    return _end(state, facts, None)


MACHINE.ignore(m.StopServing | Trouble | Listening | m.Reviewed | m.AllOffered)
MACHINE.ignore(
    BatchStarted | TreeProposed | NoncesIn | ForfeitsWanted | BatchFinalized | BatchFailed
)


def _pick(due: Iterable[m.Renewal], most: int) -> list[m.Renewal]:
    """One request for a script, since a batch that we drop out of convicts it once for each."""
    soonest = list(islice(due, CROWD * most))
    counts = Counter(script for renewal in soonest for script in renewal.scripts)
    wave, taken, coins = list[m.Renewal](), set[bytes](), 0
    for renewal in soonest:
        if len(wave) == most or coins + len(renewal.coins) > MAX_WAVE_COINS:
            break
        if taken.isdisjoint(renewal.scripts):
            wave.append(renewal)
            coins += len(renewal.coins)
            taken.update(script for script in renewal.scripts if counts[script] <= CROWD)
    return wave


def _join(queued: Step, started: BatchStarted, facts: Facts) -> Step:
    state = queued.state
    intents = {intent: id for id in state.wave if (intent := facts.renewal(id).intent)}
    members = tuple(intents[intent] for intent in listed(started, intents))
    if not members or not started.batch:
        return queued
    lifetime = check_lifetime(started.lifetime, facts.policy.lifetime_floor(state.terms.network))
    return step(
        replace(state, phase=Acked(started.batch, members, lifetime)),
        *queued.commands,
        m.Ack(state.session, members),
        SetAlarm(patience(state.terms, facts.policy.finalization_seconds)),
    )


def _register_again(joined: Step, started: BatchStarted, facts: Facts) -> Step:
    """An intent whose id was lost blocks its coins, and the operator requeues it for ever.

    It is out of the queue only while a batch waits for it. One registered then takes its place.
    """
    state = joined.state
    tried = (renewal for renewal in map(facts.renewal, state.wave) if renewal.tries)
    ids = tuple(renewal.id for renewal in tried if not listed(started, [renewal.intent]))
    return step(state, *joined.commands, m.Register(state.session, ids)) if ids else joined


def _go_on(state: Delegate, verdicts: Iterable[Verdict], facts: Facts) -> Step:
    """Out of a batch, to wait for the next if some of the wave is left."""
    state = replace(_without(state, verdicts := list(verdicts)), phase=Queued())
    if not (state.wave and state.serving):
        ended = _end(state, facts, None)
        return step(ended.state, *verdicts, *ended.commands)
    closed = state.terms.schedule.wait(facts.now) if state.terms.schedule else 0
    wait = closed + patience(state.terms, facts.policy.registration_seconds)
    return step(state, *verdicts, SetAlarm(wait))


def _end(
    state: Delegate, facts: Facts, problem: Problem | None, status: Status | None = None
) -> Step:
    """With a problem the wave is put off. Those in a batch get `status`, if one is given."""
    members = state.phase.members if isinstance(state.phase, InBatch) else ()
    tried = state.wave if problem and not isinstance(state.phase, Opening) else ()
    verdicts = (
        Verdict(id, status if status and id in members else facts.renewal(id).status, problem)
        for id in tried
    )
    rest = max(COOL_OFF_SECONDS if members else REST_SECONDS, problem.retry_after if problem else 0)
    ended = replace(state, phase=Resting(), wave=(), problem=problem or state.problem)
    return step(ended, *verdicts, m.HangUp(state.session), SetAlarm(rest))


def _without(state: Delegate, verdicts: Iterable[Verdict]) -> Delegate:
    gone = {verdict.id for verdict in verdicts}
    return replace(state, wave=tuple(id for id in state.wave if id not in gone))


def _is_in(state: Delegate, batch: str) -> bool:
    return isinstance(state.phase, InBatch) and state.phase.batch == batch
