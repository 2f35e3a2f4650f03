"""Following the chain: adopting whichever of a round's commitments confirms."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import holdings, ledger, utxos
from arknode.actors.books.ancestry import place_commitment
from arknode.actors.round import attempts, endings, reorgs
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind
from arknode.messages.coins import UnilateralExit
from arknode.messages.round import Alarm, Attempt, Package, Phase, Round
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Fate, LookNow, TxNews
from arknode.messages.vtxo import ForfeitConfirmed, Release, ReserveForfeit
from arknode.protocol.branch import is_relayable
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.ancestry import exit_path

BLOCK_TIME_SLACK = 6 * 3600
"""More than a block's own time is ever ahead of the median time that its timelocks start from."""


def follow(turn: Turn, round: Round, news: TxNews) -> Round:
    attempt = next((a for a in round.attempts if a.txid == news.txid and not a.dead), None)
    if attempt is None:
        return round
    if news.block:
        # Held back for a week, it would seem to pay expired coins, which we would never exit.
        place_commitment(turn.txn, news.txid, news.block, news.block.time - BLOCK_TIME_SLACK)
        return round if round.adopted else _adopt(turn, round, attempt)
    if round.adopted == news.txid:
        round = reorgs.undo(turn, round, attempt, for_good=news.fate is Fate.DEAD)
    if news.fate is Fate.DEAD:
        attempts.drop(turn, news.txid)
        marked = tuple(replace(a, dead=a.dead or a is attempt) for a in round.attempts)
        problem = Problem("batch_failed", f"{news.rival} took an input of commitment {news.txid}")
        round = replace(round, attempts=marked, problem=problem, retry=True)
    if round.phase is not Phase.WAITING or news.fate is Fate.MEMPOOL:
        return round
    # One that has only dropped out gets a moment in which to be broadcast again.
    return endings.wait(
        turn, round if news.fate is Fate.DEAD else endings.outlast_batch(turn, round)
    )


def _adopt(turn: Turn, round: Round, attempt: Attempt) -> Round:
    """Inputs forfeited, our outputs live and the movements finished, all in one commit."""
    if round.phase.in_session:
        endings.hang_up(turn, round)
    for alarm in Alarm:
        turn.cancel_timer(alarm)
    for package, outpoints in attempts.shares(round, attempt):
        given = _give_up(turn, package, attempt.txid)
        pairs = zip(outpoints, package.outputs, strict=True)
        taken = {at: output for at, output in pairs if holdings.take(turn, at, output)}
        kept = sum(output.amount for output in taken.values() if not output.payment)
        action = _as_paid(ledger.get(turn.txn, package.action), package)
        note = _warn_if_stranded(turn, tuple(taken)) or action.note
        done = replace(action, txid=attempt.txid, outputs=outpoints, amount=kept - given, note=note)
        ledger.finish(turn, done)
    ledger.unclaim(turn, round.claims)
    if any(output.onchain for output in round.outputs):
        turn.tell(SCANNER, LookNow())  # It may be to an address of our own.
    return replace(round, phase=Phase.CONFIRMED, adopted=attempt.txid, problem=None, branch=None)


def _give_up(turn: Turn, package: Package, txid: str) -> int:
    """The value of those inputs that no other movement accounts for."""
    vtxos = [coin for coin in package.forfeits if coins.VTXOS.has(turn.txn, coin.outpoint)]
    held = (coins.UTXOS.get(turn.txn, coin.outpoint) for coin in package.deposits)
    deposits = [utxo for utxo in held if utxo and utxo.holder in ("", package.action)]
    outpoints = [coin.outpoint for coin in vtxos]
    for outpoint in outpoints:
        _take_back(turn, outpoint, package.action)
    ledger.relay(turn, outpoints, ForfeitConfirmed(txid, waived=True))
    for deposit in deposits:
        utxos.spend(turn.txn, deposit.outpoint)
    return sum(coin.amount for coin in vtxos) + sum(utxo.amount for utxo in deposits)


def _take_back(turn: Turn, outpoint: Outpoint, action: str) -> None:
    """A coin that was freed at its expiry. If a reorg returns it, it must return to this round."""
    coin = coins.VTXOS.need(turn.txn, outpoint)
    if coin.holder != action and not isinstance(coin.state, UnilateralExit):
        ledger.relay(turn, [outpoint], Release(coin.holder))
        ledger.relay(turn, [outpoint], ReserveForfeit(action))


def _as_paid(action: Action, package: Package) -> Action:
    """A later attempt may have paid more than the action was composed with."""
    if package.fee == action.fee:
        return action
    if action.kind is Kind.LEAVE:
        pairs = zip(action.payments, package.outputs, strict=True)
        payments = tuple(replace(payment, amount=output.amount) for payment, output in pairs)
        return replace(action, fee=package.fee, payments=payments)
    change = action.change and action.change + action.fee - package.fee
    return replace(action, fee=package.fee, change=change)


def _warn_if_stranded(turn: Turn, outpoints: tuple[Outpoint, ...]) -> str:
    """Refusing such a branch would fail honest rounds, so the user is told instead."""
    leaves = dict.fromkeys(outpoint.txid for outpoint in outpoints)
    if all(is_relayable(step.tx) for leaf in leaves for step in exit_path(turn.txn, leaf).values()):
        return ""
    message = (
        "the new coins' branch holds a dust output that nodes do not relay, so an exit would "
        "need a miner's help: refresh them to get another branch"
    )
    ledger.warn(turn, Problem("unrelayable_branch", message), outpoints)
    return message
