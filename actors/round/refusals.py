"""What a round does when its intent is not registered."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.ports import ArkCode
from arknode.actors.round.endings import stumble
from arknode.actors.rules.listing import amendment
from arknode.actors.rules.surcharge import surcharged
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Vtxo
from arknode.messages.errors import FeeTooHigh
from arknode.messages.round import Alarm, Rejected, Round, Wake
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import WALLET
from arknode.storage.wallet import TERMS

REGISTER_AGAIN_SECONDS = 2
MAX_UNANSWERED = 3
_PASSING = (None, ArkCode.INTERNAL_ERROR, ArkCode.VTXO_ALREADY_REGISTERED)
"""Answers that may mean that an intent of ours is queued already."""


def rejected(turn: Turn, round: Round, news: Rejected) -> Round:
    """Raises `Refused` if the operator asks for a fee that the round cannot pay."""
    if news.problem.retry_after:
        return stumble(turn, round, news.problem, retry=True)
    if news.number in _PASSING:
        unanswered = round.unanswered + 1 if news.number is None else 0
        if unanswered >= MAX_UNANSWERED:
            return stumble(turn, round, news.problem, retry=False)
        turn.set_timer(Alarm.REGISTER, REGISTER_AGAIN_SECONDS, Wake(Alarm.REGISTER))
        return replace(round, problem=news.problem, unanswered=unanswered)
    changed = news.terms is not None and news.terms != TERMS.need(turn.txn)
    if round.attempts:  # The wallet cannot compose it anew while its signatures are out.
        if news.terms and changed:
            turn.tell(WALLET, news.terms)
        return stumble(turn, _pay(turn, round, news.least_fee), news.problem, retry=True)
    shared, retry = len(round.packages) > 1, news.terms is not None
    if round.deposits and news.problem.code == "invalid_psbt_input":
        turn.tell(SCANNER, LookNow())  # After a reorg the wallet waits for it to confirm again.
        retry = True
    refusal = news.refusal and replace(news.refusal, shared=shared)
    least_fee = 0 if changed or shared else news.least_fee
    round = replace(round, terms=news.terms, least_fee=least_fee, refusal=refusal)
    return stumble(turn, round, news.problem, retry)


def repriced(turn: Turn, round: Round, vtxos: tuple[Vtxo, ...]) -> Round:
    for vtxo in vtxos:
        ledger.relay(turn, [vtxo.outpoint], amendment(vtxo))
    problem = Problem("repriced", "the indexer gives a coin another fee, or other assets")
    return stumble(turn, round, problem, retry=True)


def _pay(turn: Turn, round: Round, fee: int) -> Round:
    """Without it, a fee raised after a failed batch would lock the coins until they expired."""
    extra, packages = fee - sum(package.fee for package in round.packages), []
    for package in round.packages:
        share = max(0, min(extra, package.max_fee - package.fee))
        outputs = surcharged(package.outputs, share, TERMS.need(turn.txn))
        packages.append(replace(package, outputs=outputs))
        extra -= share
    if extra > 0:
        raise FeeTooHigh(f"the operator now asks {fee} sat, over the cap of {fee - extra}")
    return replace(round, packages=tuple(packages))
