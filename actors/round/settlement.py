"""With no commitment confirmed: asking what became of a round, and deciding what to do next."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.books.stranded import free_expired, only_crumbs
from arknode.actors.policy import Policy
from arknode.actors.round import attempts, endings, session
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.pacing import next_attempt_at
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Coin, Forfeiting, PendingForfeit, UnilateralExit
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.round import Alarm, AskStanding, Round, Standing
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, LookNow
from arknode.storage import coins
from arknode.storage.actions import OPEN
from arknode.storage.balance import expiry_time
from arknode.storage.wallet import deposit_expiry, tip_height

_SLOWEST = 12
"""Retries after which the backoff has all but reached its cap."""


def ask(turn: Turn, round: Round, policy: Policy) -> None:
    turn.cancel_timer(Alarm.ASK)
    for package in round.packages:
        ledger.park(turn, package.action, "", round.problem)
    _warn_of_expiry(turn, round, policy)
    _free_lapsed_deposits(turn, round)
    # Once every coin has gone another way, the operator has nothing to add, and may be gone too.
    vtxos = tuple(coin.outpoint for coin in round.forfeits) if _held(turn, round) else ()
    live = tuple(attempt.txid for attempt in round.attempts if not attempt.dead)
    opened = round.opened_at, round.opened_height
    turn.effect(AskStanding(turn.address, vtxos, round.outputs, live, _dead(round), *opened))


def resume_watching(turn: Turn, round: Round) -> Round:
    """Our last signatures may still be on their way, so the batch gets its time."""
    turn.tell(SCANNER, LookNow(eager=True))
    return endings.wait(turn, endings.outlast_batch(turn, round))


def consider(turn: Turn, round: Round, standing: Standing, policy: Policy) -> Round:
    """Wait on, register the same inputs for the same outputs again, or give up."""
    if standing.found and standing.provenance:
        round = attempts.add(turn, round, standing.found, standing.provenance, policy)
    if standing.visible or standing.found:
        return _await_block(turn, round)
    if turn.now < round.batch_ends:
        endings.park(turn, round)
        return endings.wait(turn, round)
    held = _held(turn, round)
    if foreign := tuple(vtxo for vtxo in standing.spent if not _is_our_doing(turn, round, vtxo)):
        ledger.unclaim(turn, (vtxo.outpoint for vtxo in foreign))
        turn.tell(RECEIVER, Hints(foreign))
    if all(attempt.dead for attempt in round.attempts):
        return endings.fail(turn, round)
    if not round.deposits and only_crumbs(turn.txn, held, standing.on_chain):
        how = "are on chain, and too small to sweep" if held else "were spent in another way"
        problem = Problem("inputs_gone", f"its coins {how}")
        return endings.fail(turn, replace(round, problem=problem, retry=False))
    round = _follow_deposits(turn, round, policy)
    if not any(OPEN.has(turn.txn, package.action) for package in round.packages):
        return round  # Only news of a commitment can wake it.
    if obstacle := _obstacle(turn, round, held, standing):
        gone = {*standing.on_chain, *(vtxo.outpoint for vtxo in standing.spent)}
        unspent = [coin for coin in held if coin.vtxo.outpoint not in gone]
        for package in round.packages:
            free_expired(turn, package.action, unspent, policy)
        return endings.stumble(turn, round, Problem("inputs_gone", obstacle), retry=False)
    if turn.now < next_attempt_at(round.opened_at, len(round.attempts)):
        message = f"{len(round.attempts)} batches failed after we had signed: consider an exit"
        return endings.stumble(turn, round, Problem("batch_failed", message), round.retry)
    return session.begin(turn, round)


def _follow_deposits(turn: Turn, round: Round, policy: Policy) -> Round:
    """Give up a deposit that stays out of the chain, so that the wallet stops counting it.

    It could still return, and a commitment with it, so the attempts stay stored and watched.
    """
    unconfirmed = [
        utxo
        for package in round.packages
        for deposit in package.deposits
        if (utxo := coins.UTXOS.get(turn.txn, deposit.outpoint))
        and (utxo.holder, utxo.block) == (package.action, None)
    ]
    tip = tip_height(turn.txn)
    round = replace(round, deposit_left_at=(round.deposit_left_at or tip) if unconfirmed else 0)
    if not unconfirmed or tip < round.deposit_left_at + policy.final_confirmations:
        return round
    for utxo in unconfirmed:
        utxos.release(turn.txn, utxo.outpoint, utxo.holder)
    problem = Problem("dropped", f"deposit {unconfirmed[0].outpoint} has left the chain")
    for package in () if round.forfeits else round.packages:
        ledger.fail(turn, ledger.get(turn.txn, package.action), problem, signatures_void=True)
    turn.tell(SCANNER, LookNow())
    return replace(round, deposit_left_at=0)


def _await_block(turn: Turn, round: Round) -> Round:
    round = replace(round, problem=None)
    endings.park(turn, round)
    for attempt in round.attempts:
        if not attempt.dead:
            attempts.watch(turn, attempt.txid)
    turn.tell(SCANNER, LookNow())
    return endings.wait(turn, round, endings.ASK_AGAIN.delay(round.retries + _SLOWEST))


def _dead(round: Round) -> tuple[str, ...]:
    return tuple(attempt.txid for attempt in round.attempts if attempt.dead)


def _held(turn: Turn, round: Round) -> list[Coin]:
    found = (coins.VTXOS.get(turn.txn, coin.outpoint) for coin in round.forfeits)
    return [coin for coin in found if coin]


def _is_our_doing(turn: Turn, round: Round, vtxo: IndexedVtxo) -> bool:
    """Our forfeit is no proof of a spend: it is void until its commitment confirms."""
    coin = coins.VTXOS.get(turn.txn, vtxo.outpoint)
    state = coin.state if coin else None
    state = state.earlier if isinstance(state, UnilateralExit) else state
    signed = state.forfeits if isinstance(state, Forfeiting) else ()
    return vtxo.spent_by in signed or any(a.txid == vtxo.settled_by for a in round.attempts)


def _obstacle(turn: Turn, round: Round, held: list[Coin], standing: Standing) -> str:
    """Why no other batch could take the inputs now."""
    mine = {coin.vtxo.outpoint for coin in held}
    if spent := [vtxo.outpoint for vtxo in standing.spent if vtxo.outpoint in mine]:
        return f"the operator calls {spent[0]} spent, but the chain shows no commitment"
    if standing.on_chain:
        return f"{standing.on_chain[0]} is on chain, so no other batch can take it"
    actions = {package.action for package in round.packages}
    locked = (c for c in held if isinstance(c.state, PendingForfeit | Forfeiting))
    if sum(coin.holder in actions for coin in locked) < len(round.forfeits):
        return "an input is spent or exiting, so no other batch can take it"
    for package in round.packages:
        for deposit in package.deposits:
            utxo = coins.UTXOS.get(turn.txn, deposit.outpoint)
            if utxo is None:
                return f"deposit {deposit.outpoint} is spent, or has left the chain"
            if utxo.holder != package.action and utxo.block:
                return f"deposit {deposit.outpoint} is past its timelock: sweep it back on chain"
            if utxo.block is None:
                return f"deposit {deposit.outpoint} is no longer in a block"
    return ""


def _warn_of_expiry(turn: Turn, round: Round, policy: Policy) -> None:
    """A coin with a forfeit out never exits unasked, so its owner must hear in time."""
    now = expiry_time(turn.txn, turn.now)
    outpoints = tuple(
        coin.vtxo.outpoint
        for coin in _held(turn, round)
        if isinstance(coin.state, Forfeiting)
        and urgency(coin.vtxo, now, policy) is Urgency.CRITICAL
    )
    if outpoints:
        message = "coins that wait for a commitment are about to expire: consider an exit"
        ledger.warn(turn, Problem("stuck_near_expiry", message), outpoints[:100])


def _free_lapsed_deposits(turn: Turn, round: Round) -> None:
    """No batch takes one any more. Sweeping it back is safe, and ends every attempt."""
    now = expiry_time(turn.txn, turn.now)
    for package in round.packages:
        for deposit in package.deposits:
            utxo = coins.UTXOS.get(turn.txn, deposit.outpoint)
            if utxo is None or utxo.holder != package.action:
                continue
            if (deposit_expiry(turn.txn, utxo, now) or now + 1) <= now:
                utxos.release(turn.txn, utxo.outpoint, utxo.holder)
