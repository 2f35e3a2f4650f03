"""A signed transaction's way into a block: the three loops, and what the chain says of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.onchain import books
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.onchain import (
    Broadcast,
    LoopDue,
    Phase,
    Prove,
    Proved,
    SendAll,
    Spend,
    Verdict,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Fate, LookNow, TxNews
from arknode.storage.onchain import IN_PHASE, spend_with, spends_in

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
    match spend.order.broadcast:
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
    elif verdict.refused and spend.tries == 1 and not spend.promoted:
        books.reject(turn, spend, problem)
    else:  # An earlier copy may be out there, and could still confirm.
        books.wait(turn, replace(spend, refusal=problem if verdict.refused else None), problem)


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
    elif news.fate is Fate.DEAD:
        message = f"transaction {news.rival} has spent one of its coins for good"
        books.reject(turn, spend, Problem("double_spent", message), dead=True)
    elif news.fate is Fate.MEMPOOL:
        _accepted(turn, spend)
    elif news.fate is not Fate.UNSEEN:
        books.confirm(turn, spend, news.block)
        if news.fate is Fate.FINAL:
            books.close(turn, spend)
            books.forget(turn, spend)
    elif spend.phase in (Phase.ACCEPTED, Phase.PROVEN):
        _evicted(turn, spend, news.rival)


def _accepted(turn: Turn, spend: Spend) -> None:
    books.wait(turn, replace(books.promote(turn, spend), phase=Phase.ACCEPTED, refusal=None))


def _evicted(turn: Turn, spend: Spend, rival: str) -> None:
    # What an external signer broadcast by itself, we have no signed copy of.
    has_copy = bool(ledger.get(turn.txn, spend.action).raw_tx)
    resends = has_copy and spend.order.broadcast is not Broadcast.NEVER
    cause = f"{rival} spends one of its coins" if rival else "the chain source no longer has it"
    spend = replace(books.promote(turn, spend), phase=Phase.TRIED if resends else Phase.INTERNAL)
    books.wait(turn, spend, Problem("evicted", f"transaction {spend.txid} is gone: {cause}"))


def _hear_of_dropped(turn: Turn, spend: Spend, news: TxNews) -> None:
    """Its coins were freed, so the wallet books them like any that were spent elsewhere."""
    if news.block:
        note = f"transaction {spend.txid} confirmed after it was given up: do not pay again"
        ledger.record(turn, replace(ledger.get(turn.txn, spend.action), note=note))
        outpoints = ledger.get(turn.txn, spend.action).outputs[:1]
        ledger.warn(turn, Problem("confirmed_after_all", note), outpoints)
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
