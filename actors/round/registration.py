"""Gathering packages into an intent, and offering it until the operator takes it or says no."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.ports import ArkCode
from arknode.actors.round import steps as do
from arknode.actors.round.endings import abort
from arknode.actors.round.steps import Command, Facts, Step, first, step
from arknode.actors.rules.batches import LISTEN_SECONDS, patience
from arknode.actors.rules.listing import amendment
from arknode.messages.actions import Stage
from arknode.messages.errors import Cause, Refused
from arknode.messages.round import (
    Alarm,
    AskWaiver,
    FeeRaised,
    Listen,
    Listening,
    Package,
    Register,
    Rejected,
    Repriced,
)
from arknode.messages.round_state import Registering, Rejection, Round
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import WALLET

REGISTER_AGAIN_SECONDS = 2
MAX_UNANSWERED = 3
_PASSING = (None, ArkCode.INTERNAL_ERROR, ArkCode.VTXO_ALREADY_REGISTERED)
"""Answers that may mean that an intent of ours is queued already."""


def on_package(round: Round, package: Package, facts: Facts) -> Step:
    others = tuple(old for old in round.packages if old.action != package.action)
    # Even with no delay it fires after this commit, whose other packages can still join.
    start = [] if round.packages else [do.SetAlarm(Alarm.START, package.delay or 0)]
    return step(replace(round, packages=(*others, package)), *start)


def on_late_package(round: Round, _: Package, facts: Facts) -> Step:
    raise Refused(f"{facts.address} has already registered its intent", "round_closed")


def begin(round: Round, _: object, facts: Facts) -> Step:
    """Listen first: a quick operator starts the batch before it answers the registration."""
    session, inputs = round.session + 1, tuple(coin.outpoint for coin in round.inputs)
    calls: list[Command] = [Listen(facts.key, session, inputs, round.cosigns)]
    unsigned = not (round.deposits or round.exposed or round.attempts)
    if round.waived_at is None and unsigned and facts.coins:
        youngest = max(facts.coins.values(), key=lambda coin: coin.vtxo.expires_at)
        calls.append(AskWaiver(youngest.vtxo.outpoint))
    return step(
        replace(round, phase=Registering(), session=session),
        *calls,
        do.CancelAlarm(Alarm.ASK),
        do.SetAlarm(Alarm.DEADLINE, LISTEN_SECONDS),
    )


def on_listening(round: Round, news: Listening, facts: Facts) -> Step:
    assert isinstance(round.phase, Registering)
    listening = replace(round, phase=replace(round.phase, cosigner=news.cosigner))
    return first(
        allow(facts, facts.policy.registration_seconds),
        *([] if round.attempts else [do.Advance(Stage.SUBMITTED)]),
        then=register(listening, facts),
    )


def on_register_due(round: Round, _: do.RegisterDue, facts: Facts) -> Step:
    return register(round, facts)


def register(round: Round, facts: Facts) -> Step:
    phase, terms = round.phase, facts.terms
    assert isinstance(phase, Registering)
    if phase.in_flight or not phase.cosigner:
        return step(round)
    vtxos = [] if round.attempts or round.exposed else [c.vtxo for c in facts.coins.values()]
    listed_price = terms.fees.reads("inputType", "birth", "expiry")
    look_up = tuple(vtxo.outpoint for vtxo in vtxos if listed_price or vtxo.assets or vtxo.refusals)
    return step(
        replace(round, phase=replace(phase, in_flight=True)),
        Register(facts.key, round.session, round.inputs, round.outputs, terms.digest, look_up),
    )


def on_rejected(round: Round, news: Rejected, facts: Facts) -> Step:
    assert isinstance(round.phase, Registering)
    problem = news.problem
    if problem.retry_after:
        return abort(round, facts, problem, retry=True)
    if news.number in _PASSING:
        unanswered = round.phase.unanswered + 1 if news.number is None else 0
        if unanswered >= MAX_UNANSWERED:
            return abort(round, facts, problem, retry=False)
        phase = replace(round.phase, in_flight=False, unanswered=unanswered)
        again = do.SetAlarm(Alarm.REGISTER, REGISTER_AGAIN_SECONDS)
        return step(replace(round, phase=phase, problem=problem), again)
    changed = news.terms is not None and news.terms != facts.terms
    mail: list[Command] = []
    if round.attempts or round.unchecked:  # The wallet cannot compose it anew.
        if news.terms and changed:
            mail.append(do.Tell(WALLET, news.terms))
        if news.least_fee > sum(package.fee for package in round.packages):
            # Without it, a fee raised after a failed batch would lock the coins until they expired.
            mail.append(do.Tell(WALLET, FeeRaised(facts.address, round.packages, news.least_fee)))
        return first(*mail, then=abort(round, facts, problem, retry=True))
    shared, retry = len(round.packages) > 1, news.terms is not None
    if round.deposits and problem.code == Cause.INVALID_PSBT_INPUT:
        # After a reorg the wallet waits for it to confirm again.
        mail, retry = [do.Tell(SCANNER, LookNow())], True
    refusal = news.refusal and replace(news.refusal, shared=shared)
    rejection = Rejection(news.terms, 0 if changed or shared else news.least_fee, refusal)
    return first(*mail, then=abort(round, facts, problem, retry=retry, rejection=rejection))


def on_relisted(round: Round, news: Repriced, facts: Facts) -> Step:
    problem = Problem("repriced", "the indexer gives a coin another fee, or other assets")
    amending = (do.TellCoins((vtxo.outpoint,), amendment(vtxo)) for vtxo in news.vtxos)
    return first(*amending, then=abort(round, facts, problem, retry=True))


def on_unserved(round: Round, _: do.DeadlinePassed, facts: Facts) -> Step:
    if isinstance(round.phase, Registering) and not round.phase.cosigner:
        deaf = Problem("operator_unreachable", "the operator's event stream did not open")
        return abort(round, facts, deaf, retry=False)
    problem = Problem("round_timeout", "no batch took our intent in time")
    # An operator with a schedule may run batches at other times too, so it was tried first.
    if facts.terms.schedule and (wait := facts.terms.schedule.wait(facts.now)):
        message = "the operator runs no batch until its next session"
        problem = Problem("between_sessions", message, wait)
    return abort(round, facts, round.problem or problem, retry=True)


def allow(facts: Facts, seconds: float) -> do.SetAlarm:
    return do.SetAlarm(Alarm.DEADLINE, patience(facts.terms, seconds))
