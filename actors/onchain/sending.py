"""A signed transaction's way into a block: the three loops, and what the chain says of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.onchain import books, versions
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.onchain import (
    BUMP_FAILED,
    Broadcast,
    LoopDue,
    Phase,
    Prove,
    Proved,
    SendAll,
    Spend,
    Verdict,
    Version,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Fate, LookNow, TxNews
from arknode.storage.onchain import IN_PHASE, SPENDS, last_seen, spend_with, spends_in

LOOPS = {
    Phase.QUEUED: ("submission", 5),
    Phase.TRIED: ("resolution", 30),
    Phase.ACCEPTED: ("proof", 30),
}


def keep_timers(turn: Turn) -> None:
    for phase, (name, seconds) in LOOPS.items():
        if IN_PHASE.is_empty(turn.txn, f"{phase} "):
            turn.cancel_timer(name)
        elif not turn.has_timer(name):
            turn.set_timer(name, seconds, LoopDue(phase))


def signed(turn: Turn, spend: Spend, raw: bytes) -> None:
    spend = replace(spend, phase=Phase.QUEUED, raw=raw, psbt=b"")
    books.advance(turn, spend, Stage.SUBMITTED)
    ledger.record(turn, replace(ledger.get(turn.txn, spend.action), raw_tx=raw))
    match spend.broadcast:
        case Broadcast.NOW:
            send(turn, [spend], awaited=True)
        case Broadcast.LATER:
            books.wait(turn, spend)
        case Broadcast.NEVER:
            books.wait(turn, replace(books.promote(turn, spend), phase=Phase.INTERNAL))


def run_loop(turn: Turn, phase: Phase) -> None:
    spends = spends_in(turn.txn, phase)
    if phase is not Phase.ACCEPTED:
        send(turn, spends, awaited=phase is Phase.QUEUED)
    elif spends:
        turn.effect(Prove(tuple(spend.txid for spend in spends)))


def send(turn: Turn, spends: Iterable[Spend], awaited: bool) -> None:
    """Count the attempt before it is made. If it is `awaited`, callers wait for its verdict."""
    ordered = _parents_first(spends)
    for spend in ordered:
        spend = replace(spend, phase=Phase.TRIED, tries=spend.tries + 1)
        problem = ledger.get(turn.txn, spend.action).problem
        books.advance(turn, spend, Stage.COMMITTED)
        if not awaited:
            books.wait(turn, spend, problem)
    if ordered:
        turn.effect(SendAll(tuple(spend.raw for spend in ordered)))


def judge(turn: Turn, spend: Spend, verdict: Verdict) -> None:
    problem = verdict.problem
    if spend.phase is not Phase.TRIED:
        return
    if problem is None:
        _accepted(turn, spend)
        turn.tell(SCANNER, LookNow(eager=True))
    elif verdict.refused and fall_back(turn, spend, problem):
        pass
    elif verdict.refused and spend.order.lifts:  # It pays nobody, and its coins are wanted.
        books.reject(turn, spend, problem, dead=True)
    elif verdict.refused and spend.tries == 1 and not (spend.promoted or spend.versions):
        books.reject(turn, spend, problem)
    else:  # An earlier copy may be out there, and could still confirm.
        books.wait(turn, replace(spend, refusal=problem if verdict.refused else None), problem)


def fall_back(turn: Turn, spend: Spend, why: Problem) -> bool:
    """Whether another version took its place: one that is out, or the one before it."""
    seen = last_seen(turn.txn, spend)
    is_new = spend.versions and spend.tries <= 1 and not spend.promoted
    version = seen[0] if seen else spend.versions[-1] if is_new else None
    if version is None or not versions.can_restore(turn.txn, spend, version):
        return False
    restored = versions.restore(turn, spend, version)
    if seen:
        hear(turn, restored, seen[1])
    if (restored := SPENDS.need(turn.txn, spend.action)).phase is not Phase.PROVEN:
        message = f"{spend.txid} did not replace {version.txid}: {why.message}"
        books.wait(turn, restored, Problem(BUMP_FAILED, message))
    return True


def proved(turn: Turn, found: Proved) -> None:
    """Only the scanner reports blocks, since only it would take them back after a reorg."""
    for txid in found.missing:
        if (spend := spend_with(turn.txn, txid)) and spend.phase is Phase.ACCEPTED:
            _evicted(turn, spend, "")
    if found.mined:
        turn.tell(SCANNER, LookNow())


def hear(turn: Turn, spend: Spend, news: TxNews) -> None:
    if spend.phase is Phase.DROPPED:
        _hear_of_dropped(turn, spend, news)
    elif version := spend.version(news.txid):
        _hear_of_other(turn, spend, version, news)
    elif news.fate is Fate.DEAD and (heir := _heir(spend, news.rival)):
        spend = versions.restore(turn, spend, heir)
        versions.forget(turn, spend, spend.versions[-1])
    elif news.fate is Fate.DEAD:
        message = f"transaction {news.rival} has spent one of its coins for good"
        books.reject(turn, spend, Problem("double_spent", message), dead=True)
    elif news.fate is Fate.MEMPOOL:
        _accepted(turn, spend)
    elif news.fate is not Fate.UNSEEN:
        books.confirm(turn, spend, news.block)
        if news.fate is Fate.FINAL:
            if spend.cancels:
                books.end_cancelled(turn, spend)
            books.close(turn, spend)
            books.forget(turn, spend)
    elif spend.phase in (Phase.ACCEPTED, Phase.PROVEN):
        _evicted(turn, spend, news.rival)


def _hear_of_other(turn: Turn, spend: Spend, version: Version, news: TxNews) -> None:
    """In the mempool it changes nothing: the present one is sent until it is taken or refused."""
    if news.fate is Fate.DEAD:
        versions.forget(turn, spend, version)
    elif news.fate is Fate.FINAL or (news.block and versions.can_restore(turn.txn, spend, version)):
        hear(turn, versions.restore(turn, spend, version), news)


def _heir(spend: Spend, rival: str) -> Version | None:
    """The rival, if it is ours. Else one that can outlive it, by spending fewer coins."""
    leaner = [each for each in spend.versions if len(each.coins) < len(spend.coins)]
    return spend.version(rival) or min(leaner, key=lambda each: len(each.coins), default=None)


def _accepted(turn: Turn, spend: Spend) -> None:
    books.wait(turn, replace(books.promote(turn, spend), phase=Phase.ACCEPTED, refusal=None))


def _evicted(turn: Turn, spend: Spend, rival: str) -> None:
    # What an external signer broadcast by itself, we have no signed copy of.
    has_copy = bool(ledger.get(turn.txn, spend.action).raw_tx)
    resends = has_copy and spend.broadcast is not Broadcast.NEVER
    cause = f"{rival} spends one of its coins" if rival else "the chain source no longer has it"
    spend = replace(books.promote(turn, spend), phase=Phase.TRIED if resends else Phase.INTERNAL)
    books.wait(turn, spend, Problem("evicted", f"transaction {spend.txid} is gone: {cause}"))


def _hear_of_dropped(turn: Turn, spend: Spend, news: TxNews) -> None:
    """Its coins were freed, so the wallet books them like any that were spent elsewhere."""
    if news.block:
        note = f"transaction {news.txid} confirmed after it was given up: do not pay again"
        ledger.record(turn, replace(ledger.get(turn.txn, spend.action), note=note))
        outpoints = ledger.get(turn.txn, spend.action).outputs[:1]
        ledger.warn(turn, Problem("confirmed_after_all", note), outpoints)
    if news.fate is Fate.DEAD and news.rival in spend.txids:
        return  # That version has news of its own.
    if news.fate in (Fate.FINAL, Fate.DEAD):
        books.forget(turn, spend)
    for other in spends_in(turn.txn, Phase.DROPPED) if news.fate is Fate.DEAD else ():
        if any(at.txid == spend.txid for at in ledger.get(turn.txn, other.action).inputs):
            _hear_of_dropped(turn, other, news)


def _parents_first(spends: Iterable[Spend]) -> list[Spend]:
    waiting, ordered = {spend.txid: spend for spend in spends}, list[Spend]()
    while waiting:
        ready = [
            txid
            for txid, spend in waiting.items()
            if not any(utxo.outpoint.txid in waiting for utxo in spend.coins)
        ]
        ordered += map(waiting.pop, ready)
    return ordered
