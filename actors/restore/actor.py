"""The restorer: walks the keys up to a gap, then waits until all that they hold is taken in."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors import scripts
from arknode.actors.books import addresses, ledger
from arknode.actors.books.key_epochs import add_epoch
from arknode.actors.books.passes import progress_of
from arknode.actors.flow import Rank
from arknode.actors.policy import BLOCK
from arknode.actors.restore import copies
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Kind
from arknode.messages.codec import Record
from arknode.messages.coins import OwnScript, Purpose
from arknode.messages.exit import WaitingForDelay
from arknode.messages.progress import Ticket
from arknode.messages.receiver import RECEIVER, CatchUp, CheckDue, Resubscribe
from arknode.messages.restore import (
    ARK_GAP,
    RESTORER,
    Phase,
    Restoration,
    Restore,
    Review,
    Survey,
    Surveyed,
    TryAgain,
)
from arknode.messages.rotation import UNUSED_KEYS
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import WALLET, CheckTerms
from arknode.protocol.keys import RECEIVE
from arknode.storage.actions import OPEN
from arknode.storage.backup import stale_copy
from arknode.storage.balance import SCAN
from arknode.storage.delegate_keys import DELEGATE_KEYS
from arknode.storage.exits import JOBS
from arknode.storage.receiver import INCOMING
from arknode.storage.scanner import OWED, owe, unlearnt_problems
from arknode.storage.txn import Txn, View
from arknode.storage.wallet import IDENTITY

KEYS_AT_ONCE = 100
EPOCHS_SCANNED = UNUSED_KEYS
"""Past the last used epoch, this many are scanned up to the gap."""
EPOCHS_PROBED = 20
"""And this many are tried at their first key, where a rotation forwards the coins."""
RETRY = backoff(0.5, 300)
QUIET_FAILURES = 3
QUIET_SECONDS = 120
RECENT_SECONDS = 3600
_PAUSE = 0.05


class Restorer(DurableActor):
    kind = RESTORER
    rank = Rank.RESTORER
    singleton = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return state.phase.value if isinstance(state, Restoration) else "-"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        before = turn.state_as(Restoration)
        if (copy := stale_copy(turn.txn)) and not copy.opened_at:
            state = _go_on(turn, copies.open_copy(turn, copy, before))
            before = None  # Even if the plan is that of a scan in the backup, it is published.
        elif isinstance(message, Restore):
            state = _start(turn, before, message)
        elif before is None and SCAN.has(turn.txn, ""):  # The wallet was made from given words.
            state = _go_on(turn, Restoration(Restore()))
        elif before is None or before.phase is Phase.COMPLETE:
            return None
        else:
            state = _advance(turn, before, message)
        if state != before:
            turn.become(state)
            _publish(turn, state)
        return None


def _start(turn: Turn, state: Restoration | None, scope: Restore) -> Restoration:
    adds_delegate = bool(addresses.keep_delegate_keys(turn.txn, scope.delegates))
    if state is None or state.phase is Phase.COMPLETE:
        known = state.keys_known if state else not SCAN.has(turn.txn, "")
        spared = _just_searched(turn, state, scope) if state and adds_delegate else ()
        return _go_on(turn, Restoration(scope, keys_known=known, spared=spared))
    delays = tuple(dict.fromkeys((*state.scope.delays, *scope.delays)))
    delegates = tuple(dict.fromkeys((*state.scope.delegates, *scope.delegates)))
    wider = Restore(max(scope.gap, state.scope.gap), delays, delegates)
    if wider != state.scope:
        return _go_on(turn, Restoration(wider, keys_known=state.keys_known))
    return _again(turn, state)


def _just_searched(turn: Turn, last: Restoration, scope: Restore) -> tuple[int, ...]:
    """No on-chain script names a delegate, and an explorer's allowance is about one scan."""
    is_recent = 0 <= turn.now - last.ended_at < RECENT_SECONDS
    return last.reached if is_recent and set(scope.delays) <= set(last.scope.delays) else ()


def _again(turn: Turn, state: Restoration) -> Restoration:
    """The user has asked, and is told of trouble only if it comes back."""
    running = state.phase is Phase.KEYS and not turn.has_timer("retry")
    state = replace(state, failures=0, problem=None)
    return state if running else _go_on(turn, state)


def _advance(turn: Turn, state: Restoration, message: Record) -> Restoration:
    awaited = _next_survey(turn.txn, state) if state.phase is Phase.KEYS else None
    match message:
        case Started():
            return _go_on(turn, state)
        case Review(retry=True):
            return _again(turn, state)
        case TryAgain() if state.problem and state.problem.retry_after and _is_saving(turn.txn):
            # It would use up the server's allowance again, and the scan has no deadline.
            waiting = Problem(
                state.problem.code, "a refresh or an exit goes first under the rate limit", BLOCK
            )
            return _put_off(turn, state, waiting)
        case TryAgain():
            return _go_on(turn, state)
        case Review():
            return (
                _review(turn, state)
                if state.phase is Phase.COINS and not turn.has_timer("retry")
                else state
            )
        case Surveyed(survey) if _serves(survey, awaited):
            return _go_on(turn, _take_in(turn.txn, state, message))
        case EffectFailed(Survey() as survey, problem) if _serves(survey, awaited):
            if stale_copy(turn.txn):
                turn.tell(WALLET, CheckTerms())  # The survey waits for the present ones.
            return _put_off(turn, state, problem)
        case Surveyed() | EffectFailed():
            return state  # Of a scan that a wider one has replaced.
    raise Unexpected(message)


def _serves(survey: Survey, awaited: Survey | None) -> bool:
    """An epoch may have opened since it was sent, which changes only how far the scan goes."""
    return awaited is not None and replace(survey, end=awaited.end, ahead=awaited.ahead) == awaited


def _is_saving(view: View) -> bool:
    """Whether a coin's refresh or exit needs the chain source now."""
    started = (ledger.get(view, id) for id, owner in OPEN.items(view) if owner != WALLET)
    return any(action.kind is Kind.REFRESH for action in started) or any(
        not isinstance(job.state, WaitingForDelay) for job in JOBS.values(view)
    )


def _go_on(turn: Turn, state: Restoration) -> Restoration:
    turn.cancel_timer("retry")
    if state.phase is Phase.KEYS and (survey := _next_survey(turn.txn, state)):
        turn.effect(survey)
        return state
    if state.phase is Phase.KEYS:
        for purpose in Purpose:
            addresses.give_out(turn, purpose)
        if not DELEGATE_KEYS.is_empty(turn.txn):  # Another wallet may show one as its only address.
            copies.watch(turn.txn, Purpose.VTXO, 0, [0])
        copies.set_addresses_aside(turn.txn)
        turn.tell(RECEIVER, Resubscribe())
    listing = turn.call_for(RECEIVER, CatchUp(full=True, retry=True), Ticket).number
    look = turn.call_for(SCANNER, LookNow(), Ticket).number
    state = replace(state, phase=Phase.COINS, keys_known=True, listing=listing, look=look)
    return _review(turn, state)


def _next_survey(view: View, state: Restoration) -> Survey | None:
    epochs = len(IDENTITY.need(view).xpubs)
    if state.epoch >= epochs + EPOCHS_PROBED:
        return None
    delays, delegates = state.scope.delays, state.scope.delegates
    if state.index >= _horizon(state, epochs):
        start = max(state.index, state.ark_index)
        end = min(start + ARK_GAP, _horizon(state, epochs, ARK_GAP))
        return Survey(state.epoch, start, end, delays, ark_only=True, delegates=delegates)
    end = min(state.index + KEYS_AT_ONCE, _horizon(state, epochs))
    later = (
        replace(state, epoch=n, last_used=-1)
        for n in range(state.epoch + 1, epochs + EPOCHS_PROBED)
    )
    ahead = tuple(_horizon(each, epochs) for each in (state, *later))
    return Survey(state.epoch, state.index, end, delays, ahead, False, delegates, _spared(state))


def _spared(state: Restoration) -> int:
    return state.spared[state.epoch] if state.epoch < len(state.spared) else 0


def _horizon(state: Restoration, epochs: int, least: int = 0) -> int:
    """Only the first epoch past the known ones is worth the wide gap, at 22 requests each."""
    gap = max(state.scope.gap, least if state.epoch <= epochs else 0)
    return state.last_used + 1 + gap if state.epoch < epochs + EPOCHS_SCANNED else 1


def _take_in(txn: Txn, state: Restoration, found: Surveyed) -> Restoration:
    identity, survey = IDENTITY.need(txn), found.survey
    epochs = len(identity.xpubs)
    state = replace(state, failures=0, problem=None)
    copies.note_key(txn, survey.epoch, found.xpub)
    if len(found.xpubs) > epochs:
        for xpub in found.xpubs[epochs:]:
            add_epoch(txn, xpub)
        state = replace(state, spared=state.spared[:epochs])  # The later ones were only sampled.
        if state.epoch >= epochs + EPOCHS_SCANNED:  # It, and those before it, were only probed.
            return replace(state, epoch=epochs + EPOCHS_SCANNED)
    last_used = max([state.last_used, *(lock.key.index for lock in found.used)])
    _remember(txn, state, found)
    state = replace(
        state,
        index=state.index if survey.ark_only else survey.end,
        ark_index=max(state.ark_index, survey.end),
        last_used=last_used,
        checked=state.checked + max(0, survey.end - max(survey.start, state.ark_index)),
        # What the indexer alone has shown is found again, when the rest are asked that far.
        used=state.used + (0 if survey.ark_only else len(found.used)),
    )
    epochs = len(IDENTITY.need(txn).xpubs)
    if state.index < _horizon(state, epochs) or state.ark_index < _horizon(state, epochs, ARK_GAP):
        return state
    earlier = (*state.reached, *[0] * state.epoch)[: state.epoch]
    state = replace(state, reached=(*earlier, max(state.index, _spared(state))))
    return replace(state, epoch=state.epoch + 1, index=0, ark_index=0, last_used=-1)


def _remember(txn: Txn, state: Restoration, found: Surveyed) -> None:
    """An unpaid address below a paid one was handed out too, and may yet be paid."""
    gap = max(state.scope.gap, ARK_GAP if found.survey.ark_only else 0)
    for purpose in Purpose:
        given = (lock for lock in found.used if lock.key.branch == RECEIVE)
        top = max((lock.key.index for lock in given if lock.purpose is purpose), default=0)
        below = range(max(0, found.survey.start - gap), top)
        copies.watch(txn, purpose, state.epoch, below)
    for lock in sorted(found.used, key=lambda lock: lock.key.index):
        addresses.note_paid(txn, lock)
        if scripts.find_own(txn, lock.script) is None:
            addresses.remember(txn, OwnScript(lock))
    owe(txn, (lock.script for lock in found.used if lock.purpose is not Purpose.VTXO))


def _review(turn: Turn, state: Restoration) -> Restoration:
    for address, ticket in ((RECEIVER, state.listing), (SCANNER, state.look)):
        progress = progress_of(turn.txn, address)
        if progress.finished < ticket:
            turn.set_timer("review", _PAUSE, Review())
            return state
        if ticket and progress.problem:
            return _put_off(turn, state, progress.problem)
    if state.look and not OWED.is_empty(turn.txn):
        if unlearnt := unlearnt_problems(turn.txn):
            return _put_off(turn, state, unlearnt[0])
        turn.set_timer("review", _PAUSE, Review())
        return state
    # From here on the receiver calls for a review after each of its verdicts.
    state, stuck = replace(state, listing=0, look=0, failures=0), None
    stale = stale_copy(turn.txn) is not None
    for claim in (claim for claim in INCOMING.values(turn.txn) if claim.past or stale):
        if not claim.is_stuck:
            return replace(state, problem=None)
        # One bad claim must not keep a backup from spending, but an outage says nothing of it.
        if not stale or (claim.problem and claim.problem.is_outage):
            stuck = stuck or claim
    if stuck and stuck.problem:
        message = f"{stuck.vtxo.outpoint} is not verified: {stuck.problem.message}"
        return replace(state, problem=Problem(stuck.problem.code, message))
    return replace(state, phase=Phase.COMPLETE, problem=None, ended_at=int(turn.now))


def _put_off(turn: Turn, state: Restoration, problem: Problem) -> Restoration:
    if wait := problem.retry_after:  # No failure, but a long wait is worth telling.
        turn.set_timer("retry", wait, TryAgain())
        message = f"{problem.message}; the scan goes on in {wait:.0f} s"
        # A backup holds back its refreshes until it is told, so there short waits add up.
        waited = turn.now - copy.opened_at if (copy := stale_copy(turn.txn)) else 0
        is_long = waited + wait > QUIET_SECONDS
        return replace(state, problem=replace(problem, message=message) if is_long else None)
    failures = state.failures + 1
    turn.set_timer("retry", RETRY.delay(failures), TryAgain())
    return replace(state, failures=failures, problem=problem if failures > QUIET_FAILURES else None)


def _publish(turn: Turn, state: Restoration) -> None:
    if state.phase is Phase.COMPLETE:
        SCAN.delete(turn.txn, "")
        copies.reconciled(turn)
        return
    SCAN.put(turn.txn, "", state.problem.message if state.problem else "")
    if state.phase is Phase.COINS or state.problem:
        turn.tell(RECEIVER, CheckDue())  # It has held back what it found so far.
    if state.problem:
        copies.let_refreshes_go(turn)
        ledger.warn(turn, Problem("scan_incomplete", f"scan incomplete: {state.problem.message}"))
