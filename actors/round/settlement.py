"""Past the point of no return: following the chain and the indexer until a commitment is final."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors import holdings, ledger
from arknode.actors.policy import Policy
from arknode.actors.round import endings, session
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.coins import Forfeiting, PendingForfeit
from arknode.messages.errors import Refused
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.round import (
    Alarm,
    AskStanding,
    Attempt,
    Package,
    Phase,
    Round,
    Standing,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Eventuality, Fate, LookNow, TxNews
from arknode.messages.vtxo import Amend, ForfeitConfirmed, ForfeitUndone, Withdraw
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.ancestry import COMMITMENTS, put_provenance
from arknode.storage.wallet import TERMS


def ask(turn: Turn, round: Round) -> None:
    turn.cancel_timer(Alarm.ASK)
    for package in round.packages:
        ledger.park(turn, package.action, "", round.problem)
    vtxos = tuple(coin.outpoint for coin in round.forfeits)
    turn.effect(
        AskStanding(turn.address, vtxos, round.outputs, tuple(a.txid for a in round.attempts))
    )


def resume_watching(turn: Turn, round: Round) -> Round:
    """Our last signatures may still be on their way, so the batch gets its time."""
    turn.tell(SCANNER, LookNow(eager=True))
    return endings.wait(turn, round, 2 * TERMS.need(turn.txn).session_seconds)


def consider(turn: Turn, round: Round, standing: Standing, policy: Policy) -> Round:
    """Wait on, register the same inputs for the same outputs again, or give up."""
    if standing.found and standing.provenance:
        return _recover(turn, round, standing, policy)
    if standing.visible:
        round = replace(round, problem=None)
        endings.park(turn, round)
        turn.tell(SCANNER, LookNow())
        return endings.wait(turn, round, endings.ASK_AGAIN.delay(round.retries + 12))
    if standing.spent:
        turn.tell(RECEIVER, Hints(standing.spent))
    held = [
        coin for coin in (coins.VTXOS.get(turn.txn, c.outpoint) for c in round.forfeits) if coin
    ]
    if all(attempt.dead for attempt in round.attempts) or not (held or round.deposits):
        return endings.fail(turn, replace(round, retry_in=round.retry_in if held else None))
    usable = sum(isinstance(coin.state, PendingForfeit | Forfeiting) for coin in held)
    if usable == len(round.forfeits) and not standing.spent:
        return session.begin(turn, round, policy)
    problem = Problem("inputs_gone", "an input is spent or exiting, so no other batch can take it")
    return endings.stumble(turn, replace(round, batch=""), problem, None)


def follow(turn: Turn, round: Round, news: TxNews) -> Round:
    attempt = next((attempt for attempt in round.attempts if attempt.txid == news.txid), None)
    if attempt is None or round.adopted not in ("", news.txid):
        return round
    if news.block:
        commitment = COMMITMENTS.need(turn.txn, news.txid)
        COMMITMENTS.put(turn.txn, news.txid, replace(commitment, block=news.block))
        return round if round.adopted else _adopt(turn, round, attempt)
    if round.adopted:
        round = _undo(turn, round, attempt)
    if news.fate is Fate.DEAD:
        attempts = tuple(replace(a, dead=a.dead or a is attempt) for a in round.attempts)
        problem = Problem("batch_failed", f"{news.rival} took an input of commitment {news.txid}")
        round = replace(round, attempts=attempts, problem=problem, retry_in=0)
    if round.phase is Phase.WAITING and news.fate is not Fate.MEMPOOL:
        patience = 0 if news.fate is Fate.DEAD else 2 * TERMS.need(turn.txn).session_seconds
        turn.set_timer(Alarm.ASK, patience, Wake(Alarm.ASK))
    return round


def _recover(turn: Turn, round: Round, standing: Standing, policy: Policy) -> Round:
    assert standing.found and standing.provenance
    attempt = standing.found
    put_provenance(turn.txn, standing.provenance)
    ledger.claim(turn, attempt.outpoints)
    holdings.watch_commitment(turn, attempt.txid, policy.final_confirmations)
    turn.call(SCANNER, Eventuality(attempt.txid, turn.address))
    for package in round.packages:
        ledger.advance(turn, package.action, Stage.COMMITTED, attempt.txid)
    round = replace(
        round, attempts=(*round.attempts, attempt), claims=round.claims + attempt.outpoints
    )
    return resume_watching(turn, round)


def _shares(round: Round, attempt: Attempt) -> list[tuple[Package, tuple[Outpoint, ...]]]:
    places = iter(attempt.outpoints)
    return [(p, tuple(next(places) for _ in p.outputs)) for p in round.packages]


def _adopt(turn: Turn, round: Round, attempt: Attempt) -> Round:
    """Inputs forfeited, our outputs live and the movements finished, all in one commit."""
    txn = turn.txn
    if round.phase.in_session:
        endings.hang_up(turn, round)
    for alarm in Alarm:
        turn.cancel_timer(alarm)
    for package, outpoints in _shares(round, attempt):
        held = {c.outpoint: coins.VTXOS.get(txn, c.outpoint) for c in package.forfeits}
        unforfeited = [at for at, c in held.items() if c and isinstance(c.state, PendingForfeit)]
        ledger.relay(turn, unforfeited, Amend(swept=True))  # The operator asked for no forfeit.
        ledger.relay(turn, held, ForfeitConfirmed(attempt.txid))
        for deposit in package.deposits:
            coins.end_utxo(txn, deposit.outpoint)
        given = sum(c.amount for c in package.inputs if held.get(c.outpoint, True))
        kept = 0
        for outpoint, output in zip(outpoints, package.outputs, strict=True):
            if holdings.take(turn, outpoint, output) and not output.payment:
                kept += output.amount
        action = ledger.get(txn, package.action)
        done = replace(action, txid=attempt.txid, outputs=outpoints, amount=kept - given)
        ledger.finish(turn, done)
    ledger.unclaim(turn, round.claims)
    if any(output.onchain for output in round.outputs):
        turn.tell(SCANNER, LookNow())  # It may be to an address of our own.
    return replace(round, phase=Phase.CONFIRMED, adopted=attempt.txid, problem=None, branch=None)


def _undo(turn: Turn, round: Round, attempt: Attempt) -> Round:
    """A reorg took the commitment. If its outputs are in use, the manager holds their heirs."""
    ours = [at for at in attempt.outpoints if coins.is_known(turn.txn, at)]
    pairs = zip(attempt.outpoints, round.outputs, strict=True)
    if any(output.payment and at in ours for at, output in pairs):
        return round
    try:
        with turn.atomic():
            ledger.relay(turn, ours, Withdraw())
            ledger.relay(turn, (c.outpoint for c in round.forfeits), ForfeitUndone(attempt.txid))
    except Refused:
        return round
    ledger.claim(turn, attempt.outpoints)
    for package in round.packages:
        for deposit in package.deposits:
            coins.put_utxo(turn.txn, coins.ENDED_UTXOS.need(turn.txn, deposit.outpoint))
        action = ledger.get(turn.txn, package.action)
        ledger.reopen(turn, action, f"commitment {attempt.txid} to confirm again after a reorg")
    return replace(round, phase=Phase.WAITING, adopted="", retries=0)
