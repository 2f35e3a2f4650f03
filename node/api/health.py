"""Whether a wallet needs attention. The cost does not grow with the number of its VTXOs."""

from __future__ import annotations

import enum
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from arknode.actors.books.passes import progress_of
from arknode.actors.exit.schedule import unpublished
from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.scripts import address_of, current_lock
from arknode.api.views import Json, as_json
from arknode.engine.link import Link
from arknode.home import config
from arknode.messages.coins import Purpose, Vtxo
from arknode.messages.errors import ArknodeError
from arknode.messages.exit import EXIT, Exiting
from arknode.messages.fraud import FRAUD
from arknode.messages.receiver import RECEIVER, Receiving
from arknode.messages.scanner import SCANNER
from arknode.messages.wallet import WALLET
from arknode.protocol.address import dust_limit
from arknode.protocol.exit import publishing_fee
from arknode.storage.actions import ACTIONS, OPEN
from arknode.storage.backup import COPY, blind_spots, stale_problem
from arknode.storage.balance import (
    LIVE_CATEGORIES,
    Balance,
    Category,
    expiry_time,
    read_balance,
    scan_problem,
)
from arknode.storage.coins import coins_in
from arknode.storage.exits import JOBS
from arknode.storage.fraud import is_watching
from arknode.storage.receiver import INCOMING
from arknode.storage.rotation import FEE_RATE
from arknode.storage.runtime import DEAD, STATES
from arknode.storage.scanner import FEE_TOPIC, OWED, UNLEARNT, halt_problem, unlearnt_problems
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, TIP

LOW_DISK_BYTES = 128 << 20
_SAMPLE = 100
"""Rows read from each list: for coins, those that expire first."""
_LIVE = (*LIVE_CATEGORIES, Category.ASKING, Category.RESERVED)
_RESTORED_SECONDS = 7 * 86_400
_LOST_STREAMS = 2
"""One reconnection is routine."""


class Level(enum.StrEnum):
    OK = "ok"
    NOTICE = "notice"
    WARNING = "warning"
    CRITICAL = "critical"  # The node cannot do its work, or money is at risk.


@dataclass(frozen=True, slots=True)
class Alert:
    level: Level
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Health:
    alerts: tuple[Alert, ...]
    """The gravest first."""
    running: bool
    balance: Balance
    pending: int
    dead_letters: int
    height: int
    next_expiry: int | None
    at: int

    @property
    def level(self) -> Level:
        return self.alerts[0].level if self.alerts else Level.OK

    @property
    def ok(self) -> bool:
        """Nothing is critical. There may be warnings."""
        return self.level is not Level.CRITICAL

    def as_json(self) -> Json:
        summary = {"ok": self.ok, "level": self.level.value}
        return {**summary, **as_json(self), "balance": self.balance.as_json()}


def examine(link: Link) -> Health:
    running, now = link.is_running(), link.now()
    policy, alerts = _process(link, running)
    with link.store.read() as view:
        categories = (islice(coins_in(view, category), _SAMPLE) for category in _LIVE)
        coins = [coin.vtxo for category in categories for coin in category]
        balance, dead, time = read_balance(view, now), DEAD.count(view), expiry_time(view, now)
        alerts += [
            *_servers(view),
            *_unlearnt(view, policy),
            *_holds(view, now),
            *_work(view, dead),
        ]
        coins = [vtxo for vtxo in coins if urgency(vtxo, time, policy) < Urgency.EXPIRED]
        alerts += [
            *_expiry(coins, balance, time, policy),
            *_fee_coins(view, coins, balance.onchain),
        ]
        pending, height = OPEN.count(view), TIP.need(view).header.block.height
    alerts.sort(key=lambda alert: -list(Level).index(alert.level))
    expiry = min((vtxo.expires_at for vtxo in coins if vtxo.expires_at > time), default=None)
    return Health(tuple(alerts), running, balance, pending, dead, height, expiry, int(now))


def _process(link: Link, running: bool) -> tuple[Policy, list[Alert]]:
    policy, alerts = Policy(), []
    if inside := link.inside():
        dispatcher, policy = inside
        if dispatcher.problem:
            alerts.append(Alert(Level.CRITICAL, "disk_failing", dispatcher.problem.message))
    else:
        try:
            policy = config.load(link.directory).policy
        except ArknodeError as error:
            alerts.append(Alert(Level.CRITICAL, error.code, error.message))
    if not running:
        text = "no node is running, so payments go unnoticed and coins are not refreshed"
        alerts.append(Alert(Level.CRITICAL if inside else Level.WARNING, "not_running", text))
    try:
        if (free := shutil.disk_usage(link.store.path).free) < LOW_DISK_BYTES:
            text = f"only {free >> 20} MiB are free for the store"
            alerts.append(Alert(Level.WARNING if free >> 20 else Level.CRITICAL, "disk_low", text))
    except OSError as error:
        text = f"cannot look at {link.store.path}: {error.strerror}"
        alerts.append(Alert(Level.CRITICAL, "disk_failing", text))
    return policy, alerts


def _servers(view: View) -> Iterator[Alert]:
    """As each reader last found them. No request is made."""
    listing, terms = progress_of(view, RECEIVER), progress_of(view, WALLET).problem
    if terms and terms.is_outage and listing.finished:
        terms = None  # The terms are fetched rarely, so the listing has the later word.
    found = {p.code: p.message for p in (terms, listing.problem) if p}
    stream = STATES.get(view, RECEIVER)
    if isinstance(stream, Receiving) and not stream.listening and stream.reconnects > _LOST_STREAMS:
        found.setdefault("operator_unreachable", "the operator's event stream keeps failing")
    if problem := progress_of(view, SCANNER).problem:
        found[problem.code] = problem.message
    for code, message in found.items():
        yield Alert(Level.CRITICAL, code, message)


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
        yield Alert(Level.WARNING, "chain_incomplete", "; ".join(p.message for p in problems))
    elif not OWED.is_empty(view):
        text = "some on-chain addresses are yet to be asked about, so a deposit may not show"
        yield Alert(Level.NOTICE, "chain_catching_up", text)
    if (problem := UNLEARNT.get(view, FEE_TOPIC)) and policy.fallback_fee_rate:
        yield Alert(Level.NOTICE, "no_fee_rate", problem.message)
    elif problem:
        text = f"{problem.message}. Until then no automatic exit can save a coin"
        yield Alert(Level.WARNING, "no_fee_rate", text)


def _holds(view: View, now: float) -> Iterator[Alert]:
    stale, copy = stale_problem(view), COPY.get(view)
    for problem in filter(None, (halt_problem(view), stale)):
        yield Alert(Level.CRITICAL, problem.code, problem.message)
    if not stale and (incomplete := scan_problem(view)):
        yield Alert(Level.WARNING, "scan_incomplete", f"{incomplete}; the balance may be too low")
    if copy and not stale and now < copy.reconciled_at + _RESTORED_SECONDS:
        yield Alert(Level.NOTICE, "restored", blind_spots(copy).message)


def _work(view: View, dead: int) -> Iterator[Alert]:
    if dead:
        text = f"{dead} message(s) could not be handled: see `arknode dead-letters`"
        yield Alert(Level.WARNING, "dead_letters", text)
    postponed: Alert | None = None
    for id in islice(OPEN.keys(view), _SAMPLE):
        action = ACTIONS.need(view, id)
        if action.parked and action.problem:
            text = f"{action.kind} {id} waits for {action.parked}: {action.problem.message}"
            if action.owner == WALLET and action.not_before:
                postponed = postponed or Alert(Level.NOTICE, "operation_postponed", text)
                continue
            yield Alert(Level.WARNING, "operation_stuck", text)
            break
    if postponed:
        yield postponed
    for claim in islice(INCOMING.values(view), _SAMPLE):
        if claim.is_stuck and claim.problem:
            text = f"{claim.vtxo.outpoint} is not verified: {claim.problem.message}"
            yield Alert(Level.WARNING, "unverified", text)
            break


def _expiry(coins: list[Vtxo], balance: Balance, now: int, policy: Policy) -> Iterator[Alert]:
    due = [v for v in coins if urgency(v, now, policy) > Urgency.FINE]
    if due:
        critical = any(urgency(vtxo, now, policy) is Urgency.CRITICAL for vtxo in due)
        hours = (min(vtxo.expires_at for vtxo in due) - now) / 3600
        text = f"coins are due for a refresh, and the first expires in {hours:.1f} h"
        level = Level.CRITICAL if critical else Level.WARNING
        yield Alert(level, "near_expiry", f"{text}: run `arknode refresh`")
    if balance.recoverable:
        text = f"{balance.recoverable} sat are expired, swept or below dust"
        yield Alert(Level.WARNING, "recoverable", f"{text}: `arknode refresh` recovers them")


def _fee_coins(view: View, coins: list[Vtxo], held: int) -> Iterator[Alert]:
    """Judged by the deepest coin in the sample. `exit_quote` prices them all."""
    if not coins:
        return
    vtxo, lock = max(coins, key=lambda vtxo: vtxo.depth), current_lock(view, Purpose.ONCHAIN)
    path = [step.tx for step in unpublished(view, vtxo.outpoint.txid).values()]
    stored = FEE_RATE.get(view, "")
    if stored is None:
        needed, cost = 1, "its cost is unknown, for want of a fee rate"
    else:
        needed = publishing_fee(path, float(stored)) + dust_limit(lock.script)
        cost = f"one takes {needed} sat on chain at {float(stored):g} sat/vB"
    if path and held < needed:
        yield Alert(
            Level.WARNING,
            "no_fee_coin",
            f"no fee coin could fund an exit: {cost}, "
            f"and the wallet has {held}; pay {address_of(lock, IDENTITY.need(view).network)}",
        )
