"""The operator and the chain source."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.passes import progress_of
from arknode.actors.policy import Policy
from arknode.actors.wallet.terms import objection
from arknode.api.health.alert import Alert, Level, Subject
from arknode.messages.exit import EXIT, Exiting
from arknode.messages.fraud import FRAUD
from arknode.messages.receiver import RECEIVER, Receiving
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER
from arknode.messages.wallet import WALLET, WalletState
from arknode.storage.exits import JOBS
from arknode.storage.fraud import is_watching
from arknode.storage.runtime import STATES
from arknode.storage.scanner import FEE_TOPIC, OWED, UNLEARNT, unlearnt_problems
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

_OBJECTIONS = ("operator_key_changed", "wrong_operator", "wrong_network")
_LOST_STREAMS = 2
"""One reconnection is routine."""


def alerts(subject: Subject) -> Iterator[Alert]:
    yield from _servers(subject.view)
    yield from _unlearnt(subject.view, subject.policy)


def operator_problems(view: View) -> list[Problem]:
    """As each reader last found them. No request is made."""
    listing, terms = progress_of(view, RECEIVER), progress_of(view, WALLET).problem
    if terms and terms.is_outage and listing.finished:
        terms = None  # The terms are fetched rarely, so the listing has the later word.
    wallet = STATES.get(view, WALLET)
    if isinstance(wallet, WalletState) and wallet.offered:
        terms = objection(TERMS.need(view), wallet.offered)
    elif terms and terms.code in _OBJECTIONS:
        terms = None  # The user has answered it since.
    found = {problem.code: problem for problem in (terms, listing.problem) if problem}
    stream = STATES.get(view, RECEIVER)
    if isinstance(stream, Receiving) and not stream.listening and stream.reconnects > _LOST_STREAMS:
        lost = Problem("operator_unreachable", "the operator's event stream keeps failing")
        found.setdefault(lost.code, lost)
    return list(found.values())


def _servers(view: View) -> Iterator[Alert]:
    for problem in operator_problems(view):
        yield _failing(problem, "operator_url")
    if lost := progress_of(view, SCANNER).problem:
        yield _failing(lost, "the chain source")


def _failing(problem: Problem, setting: str) -> Alert:
    remedy = f". The node keeps trying; if this lasts, check {setting} in arknode.toml"
    return Alert(Level.CRITICAL, problem.code, problem.message + remedy * problem.is_outage)


def _unlearnt(view: View, policy: Policy) -> Iterator[Alert]:
    """What a chain source that answers has left unanswered."""
    if progress_of(view, SCANNER).problem:
        return
    problems, exiting = unlearnt_problems(view), STATES.get(view, EXIT)
    if is_watching(view) and (problem := progress_of(view, FRAUD).problem):
        problems.append(problem)
    if isinstance(exiting, Exiting) and exiting.unlearnt and not JOBS.is_empty(view):
        problems.append(exiting.unlearnt)
    if problems:
        text = "; ".join(problem.message for problem in problems)
        remedy = "The node asks again; if this lasts, name another chain source in arknode.toml"
        yield Alert(Level.WARNING, "chain_incomplete", f"{text}. {remedy}")
    elif not OWED.is_empty(view):
        text = "some on-chain addresses are yet to be asked about, so a deposit may not show"
        yield Alert(Level.NOTICE, "chain_catching_up", f"{text}: keep the node running")
    if (problem := UNLEARNT.get(view, FEE_TOPIC)) and policy.fallback_fee_rate:
        yield Alert(Level.NOTICE, "no_fee_rate", problem.message)
    elif problem:
        text = f"{problem.message}. Until then payouts wait, and an automatic exit guesses"
        yield Alert(Level.WARNING, "no_fee_rate", text)
