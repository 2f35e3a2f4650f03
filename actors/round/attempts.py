"""Signed attempts: watch each, adopt the one that confirms, undo it on a reorg, or give up."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.round import steps as do
from arknode.actors.round.endings import ASK_AGAIN, abort, fail, hang_up, park, retire, wait
from arknode.actors.round.registration import begin
from arknode.actors.round.steps import Command, Facts, Step, first, step
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.pacing import next_attempt_at
from arknode.messages.actions import Stage
from arknode.messages.coins import Forfeiting, PendingForfeit, Provenance, UnilateralExit, Utxo
from arknode.messages.errors import Cause
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.round import (
    Alarm,
    AskStanding,
    Attempt,
    Crashing,
    NewOutputs,
    Standing,
    Unaffordable,
)
from arknode.messages.round_state import Confirmed, Round, Waiting
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Fate, LookNow, TxNews
from arknode.protocol.outpoint import Outpoint

_SLOWEST = 12
"""Retries after which the backoff has all but reached its cap."""
_INDEXER_RETRIES = 72
"""About a day's worth."""


def add(round: Round, attempt: Attempt, path: Provenance) -> Step:
    earlier = (other for other in round.attempts if other.txid != attempt.txid)
    round = replace(round, unchecked=tuple(id for id in round.unchecked if id != attempt.txid))
    return first(
        do.StorePath(path),
        do.Watch(attempt.txid),
        do.Advance(Stage.COMMITTED, attempt.txid),
        then=claim(replace(round, attempts=(*earlier, attempt)), attempt.outpoints),
    )


def claim(round: Round, outputs: tuple[Outpoint, ...]) -> Step:
    """The inputs too, or the indexer's news of our own batch would read as a stranger's spend.

    The claim on an expired coin passes on from the round that had to give it up.
    """
    inputs = tuple(coin.outpoint for coin in round.forfeits)
    claims = tuple(dict.fromkeys(round.claims + inputs + outputs))
    return step(replace(round, claims=claims), do.Claim(outputs, inputs))


# What the chain says.


def on_tx_news(round: Round, news: TxNews, facts: Facts) -> Step:
    attempt = next((a for a in round.attempts if a.txid == news.txid and not a.dead), None)
    if attempt is None:
        return step(round)
    if news.block:
        placed = do.PlaceCommitment(news.txid, news.block)
        return first(do.PassOn(news), placed, then=_mined(round, attempt, news, facts))
    if _adopted(round) != news.txid:
        return first(do.PassOn(news), then=_unmined(round, attempt, news, facts))
    # The coins that cannot be taken back must hear when it confirms again.
    sharing = [] if news.fate is Fate.DEAD else [do.ShareWatch(news.txid)]
    return step(round, do.PassOn(news), *sharing, do.Undo(attempt, news))


def on_undone(round: Round, undone: do.Undone, facts: Facts) -> Step:
    assert isinstance(round.phase, Confirmed)
    waiting = replace(round, phase=Waiting(round.phase.batch_ends), retries=0)
    claimed = claim(waiting, undone.attempt.outpoints)
    after = _unmined(claimed.state, undone.attempt, undone.news, facts)
    return first(*claimed.commands, then=after)


def on_missed_news(round: Round, _: Crashing, facts: Facts) -> Step:
    return step(round, do.Watch(_adopted(round)), do.ShareWatch(_adopted(round)))


def _mined(round: Round, attempt: Attempt, news: TxNews, facts: Facts) -> Step:
    adopted = step(round) if _adopted(round) else _adopt(round, attempt, facts)
    if news.fate is Fate.FINAL and _adopted(adopted.state) == news.txid:
        return first(*adopted.commands, then=retire(adopted.state))
    return adopted


def _adopt(round: Round, attempt: Attempt, facts: Facts) -> Step:
    batch_ends = round.phase.batch_ends if isinstance(round.phase, Waiting) else 0.0
    leaves = any(output.onchain for output in round.outputs)
    return step(
        replace(round, phase=Confirmed(attempt.txid, batch_ends), problem=None),
        *hang_up(round, facts),
        *map(do.CancelAlarm, Alarm),
        do.Adopt(attempt),
        do.Unclaim(round.claims),
        *([do.Tell(SCANNER, LookNow())] if leaves else []),  # It may be to an address of our own.
    )


def _unmined(round: Round, attempt: Attempt, news: TxNews, facts: Facts) -> Step:
    is_waiting = isinstance(round.phase, Waiting)
    if news.fate is Fate.DEAD:
        marked = tuple(replace(a, dead=True) if a == attempt else a for a in round.attempts)
        problem = Problem("batch_failed", f"{news.rival} took an input of commitment {news.txid}")
        round = replace(round, attempts=marked, problem=problem, retry=True)
        return first(do.Unwatch(news.txid), then=wait(round, facts) if is_waiting else step(round))
    if is_waiting and news.fate is not Fate.MEMPOOL:
        # One that has only dropped out gets a moment in which to be broadcast again.
        return wait(round, facts, outlast_batch=True)
    return step(round)


def _adopted(round: Round) -> str:
    return round.phase.txid if isinstance(round.phase, Confirmed) else ""


# While no commitment confirms.


def on_park_due(round: Round, _: do.ParkDue, facts: Facts) -> Step:
    return step(round, park(round))


def on_restart(round: Round, _: do.Restarted, facts: Facts) -> Step:
    """With no alarm set, a question was under way."""
    return step(round) if facts.will_ask else ask(round, None, facts)


def on_hurried(round: Round, _: do.Hurried, facts: Facts) -> Step:
    return ask(round, None, facts) if round.problem and facts.will_ask else step(round)


def on_new_outputs(round: Round, news: NewOutputs, facts: Facts) -> Step:
    """The wallet's to price. They may differ from those that were signed for only by a fee."""
    packages = tuple(replace(p, outputs=news.outputs[p.action]) for p in round.packages)
    for old, new in zip(round.packages, packages, strict=True):
        unpriced = ([replace(output, amount=0) for output in p.outputs] for p in (old, new))
        if next(unpriced) != next(unpriced) or not 0 <= new.fee <= new.max_fee:
            raise ValueError(f"operation {old.action} has signed for other outputs")
    return step(replace(round, packages=packages))


def on_unaffordable(round: Round, news: Unaffordable, facts: Facts) -> Step:
    round = replace(round, problem=news.problem, retry=False)
    return step(round, park(round))


def ask(round: Round, _: object, facts: Facts) -> Step:
    # No batch takes such a deposit any more. Sweeping it back is safe, and ends every attempt.
    lapsed = (u for u in _held_deposits(round, facts) if u.outpoint in facts.lapsed_deposits)
    # Once every coin has gone another way, the operator has nothing to add, and may be gone too.
    vtxos = tuple(coin.outpoint for coin in round.forfeits) if facts.coins else ()
    vtxos += tuple(coin.outpoint for coin in round.unverified if coin.lock.custom)
    opened = round.opened_at, round.opened_height
    cosigned = round.cosigned if round.exposed else ()
    return step(
        round,
        do.CancelAlarm(Alarm.ASK),
        do.Park(""),
        *_warn_of_expiry(facts),
        *map(do.FreeDeposit, lapsed),
        AskStanding(facts.address, vtxos, round.outputs, round.live, round.dead, *opened, cosigned),
    )


def on_standing(round: Round, standing: Standing, facts: Facts) -> Step:
    """Wait on, register the same inputs for the same outputs again, or give up."""
    assert isinstance(round.phase, Waiting)
    if standing.found and standing.provenance:
        added = add(round, standing.found, standing.provenance)
        return first(*added.commands, then=_await_block(added.state, facts))
    if standing.visible or standing.found:
        return _await_block(round, facts)
    if standing.unlisted and round.retries < _INDEXER_RETRIES:
        message = f"commitment {standing.unlisted} is out, but the indexer does not show our coins"
        return abort(round, facts, Problem(Cause.BUSY, message), retry=round.retry)
    if facts.now < round.phase.batch_ends:
        return first(park(round), then=wait(round, facts))
    if foreign := tuple(vtxo for vtxo in standing.spent if not _is_our_doing(round, vtxo, facts)):
        return first(
            do.Unclaim(tuple(vtxo.outpoint for vtxo in foreign)),
            do.Tell(RECEIVER, Hints(foreign)),
            then=_give_up_or_go_on(round, standing, facts),
        )
    return _give_up_or_go_on(round, standing, facts)


def _await_block(round: Round, facts: Facts) -> Step:
    round = replace(round, problem=None)
    return first(
        park(round),
        *map(do.Watch, round.live),
        do.Tell(SCANNER, LookNow()),
        then=wait(round, facts, ASK_AGAIN.delay(round.retries + _SLOWEST)),
    )


def _give_up_or_go_on(round: Round, standing: Standing, facts: Facts) -> Step:
    if not round.may_yet_pay:
        return fail(round)
    # If no batch takes any of them and no exit can, a lock has nothing left to protect.
    left_over = {*facts.left_over} - {vtxo.outpoint for vtxo in standing.spent}
    stranded = all(
        at in left_over or (at in standing.on_chain and at in facts.unsweepable)
        for at in facts.coins
    )
    if any(coin.lock.custom for coin in round.unverified):  # Those are never among its coins.
        stranded = bool(standing.spent or standing.on_chain)
    if stranded and not round.deposits:
        how = "are on chain, and too small to sweep" if facts.coins else "were spent in another way"
        how = "are gone or have expired" if left_over else how
        return fail(
            replace(round, problem=Problem(Cause.INPUTS_GONE, f"its coins {how}"), retry=False)
        )
    followed = _follow_deposits(round, facts)
    if not facts.pending or any(isinstance(c, do.FailOperations) for c in followed.commands):
        return followed  # Only news of a commitment can wake it.
    return first(*followed.commands, then=_try_again(followed.state, standing, facts))


def _follow_deposits(round: Round, facts: Facts) -> Step:
    """Give up a deposit that stays out of the chain, so that the wallet stops counting it.

    It could still return, and a commitment with it, so the attempts stay stored and watched.
    """
    phase = round.phase
    assert isinstance(phase, Waiting)
    unconfirmed = [utxo for utxo in _held_deposits(round, facts) if utxo.block is None]
    left_at = (phase.deposit_left_at or facts.height) if unconfirmed else 0
    if not unconfirmed or facts.height < left_at + facts.policy.final_confirmations:
        return step(replace(round, phase=replace(phase, deposit_left_at=left_at)))
    problem = Problem("dropped", f"deposit {unconfirmed[0].outpoint} has left the chain")
    return step(
        replace(round, phase=replace(phase, deposit_left_at=0)),
        *map(do.FreeDeposit, unconfirmed),
        *([] if round.forfeits else [do.FailOperations(problem)]),
        do.Tell(SCANNER, LookNow()),
    )


def _try_again(round: Round, standing: Standing, facts: Facts) -> Step:
    if obstacle := _obstacle(round, standing, facts):
        gone = {*standing.on_chain, *(vtxo.outpoint for vtxo in standing.spent)}
        unspent = tuple(coin for at, coin in facts.coins.items() if at not in gone)
        stuck = abort(round, facts, Problem(Cause.INPUTS_GONE, obstacle), retry=False)
        return first(do.FreeExpired(unspent), then=stuck)
    if facts.now < next_attempt_at(round.opened_at, len(round.attempts)):
        message = f"{len(round.attempts)} batches failed after we had signed: consider an exit"
        return abort(round, facts, Problem("batch_failed", message), retry=round.retry)
    return begin(round, None, facts)


def _obstacle(round: Round, standing: Standing, facts: Facts) -> str:
    """Why no other batch could take the inputs now."""
    if spent := [vtxo.outpoint for vtxo in standing.spent if vtxo.outpoint in facts.coins]:
        return f"the operator calls {spent[0]} spent, but the chain shows no commitment"
    if standing.on_chain:
        return f"{standing.on_chain[0]} is on chain, so no other batch can take it"
    actions = {package.action for package in round.packages}
    locked = (c for c in facts.coins.values() if isinstance(c.state, PendingForfeit | Forfeiting))
    if sum(coin.holder in actions for coin in locked) < len(round.forfeits):
        return "an input is spent or exiting, so no other batch can take it"
    for package in round.packages:
        for deposit in package.deposits:
            utxo = facts.deposits.get(deposit.outpoint)
            if utxo is None:
                return f"deposit {deposit.outpoint} is spent, or has left the chain"
            if utxo.block is None:
                return f"deposit {deposit.outpoint} is no longer in a block"
            if utxo.holder != package.action:
                return f"deposit {deposit.outpoint} is past its timelock: sweep it back on chain"
    return ""


def _is_our_doing(round: Round, vtxo: IndexedVtxo, facts: Facts) -> bool:
    """Our forfeit is no proof of a spend: it is void until its commitment confirms."""
    coin = facts.coins.get(vtxo.outpoint)
    state = coin.state if coin else None
    state = state.earlier if isinstance(state, UnilateralExit) else state
    signed = state.forfeits if isinstance(state, Forfeiting) else ()
    return vtxo.spent_by in signed or any(a.txid == vtxo.settled_by for a in round.attempts)


def _held_deposits(round: Round, facts: Facts) -> list[Utxo]:
    return [
        utxo
        for package in round.packages
        for deposit in package.deposits
        if (utxo := facts.deposits.get(deposit.outpoint)) and utxo.holder == package.action
    ]


def _warn_of_expiry(facts: Facts) -> list[Command]:
    """Such a coin is about to exit, or cannot, so its owner must hear in time."""
    outpoints = tuple(
        outpoint
        for outpoint, coin in facts.coins.items()
        if isinstance(coin.state, Forfeiting)
        and urgency(coin.vtxo, facts.expiry_now, facts.policy) is Urgency.CRITICAL
    )
    message = "coins that wait for a commitment are about to expire, and need a fee coin to exit"
    return [do.Warn(Problem("stuck_near_expiry", message), outpoints[:100])] if outpoints else []
