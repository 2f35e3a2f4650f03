"""Every transition of a receipt over Lightning.

Whoever learns the preimage can take the payer's money. So it leaves the signer only for coins that
are verified and stored, and that we have time to claim. Until then, giving up costs nothing.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.lightning import homing, quotes, quoting
from arknode.actors.lightning import steps as do
from arknode.actors.lightning.steps import Command, Facts, Next, Opened, first
from arknode.actors.machine import Machine, Step
from arknode.messages.actions import OperationEnded
from arknode.messages.errors import FeeTooHigh
from arknode.messages.lightning import (
    RECEIVING,
    Claiming,
    Failed,
    Invoiced,
    Look,
    QuoteAnswered,
    Quoting,
    Receive,
    Received,
    Review,
    Swap,
    Wake,
)
from arknode.messages.runtime import Problem

MARGIN = 600
"""Seconds that a claim must have before the solver's refund opens, and before a coin expires."""
LOOK_AGAIN = 15
_UNWANTED = Problem("invoice_closed", "its invoice was paid in another way, or withdrawn")
_LOST = Problem("swap_lost", "its preimage is out, and the solver has taken the lockup back")

MACHINE = Machine[Swap, Facts, Command](
    RECEIVING,
    "Lightning receipt",
    {
        Quoting: ("quoting", "the solvers are asked"),
        Invoiced: ("invoiced", "waiting for a lockup; the preimage is secret"),
        Claiming: ("claiming", "the preimage is out, so the lockup is taken by any means"),
        Received: ("received", "the coin is ours"),
        Failed: ("failed", "no quote, or no coin"),
    },
    starts=Quoting,
    ends=Received | Failed,
    phase_of=lambda swap: swap.phase,
)
on = MACHINE.on
on(Quoting, Opened)(quoting.begin)


@on(Quoting, QuoteAnswered | Wake, to={Invoiced: "a valid quote", Failed: "no valid quote"})
def _hear(swap: Swap, event: object, facts: Facts) -> Next:
    return quoting.hear(swap, event, facts, _show_invoice)


def _show_invoice(swap: Swap, facts: Facts) -> Next:
    assert isinstance(swap.request, Receive)
    amount, cap = swap.request.amount, swap.request.max_fee
    try:
        quotes.check_fee(swap.deal, facts.policy.fee_cap(amount) if cap is None else cap)
    except FeeTooHigh as refusal:
        return quoting.decline(swap, Problem.of(refusal))
    waking = do.SetWake(max(0, _time_left(swap, facts)))
    return Step(replace(swap, phase=Invoiced()), (do.WatchScript(), waking))


@on(Invoiced | Claiming | Received, Wake)
def _look(swap: Swap, _: Wake, facts: Facts) -> Next:
    return Step(swap, (Look(swap.id),))


@on(Invoiced, Review, to={Claiming: "a sound lockup", Failed: "time is up, or it is not wanted"})
def _review(swap: Swap, event: Review, facts: Facts) -> Next:
    if swap.preimage and facts.coins:  # A lost store has claimed it since this one's backup.
        return Step(replace(swap, phase=Claiming(), trouble=None), (do.SetWake(0),))
    left = _time_left(swap, facts)
    if facts.restoring and left <= 0 and swap.trouble and swap.trouble.is_outage:
        return Step(swap, (homing.poll(swap, facts, swap.created_at),))
    if left <= 0:
        why = f": {swap.trouble.message}" if swap.trouble and not swap.trouble.is_outage else ""
        return _give_up(swap, facts, Problem("swap_expired", f"it was not paid in time{why}"))
    if facts.coins and facts.unwanted:
        return _give_up(swap, facts, _UNWANTED)
    if not (trouble := _objection(swap, facts) if facts.coins else swap.trouble):
        if not facts.coins:
            return Step(swap, (do.SetWake(left),))
        return _claim(replace(swap, phase=Claiming(), trouble=None), event, facts)
    held = Problem(trouble.code, f"Lightning receipt {swap.id} is not claimed: {trouble.message}")
    warning = [] if trouble.is_outage else [do.Warn(held)]
    return Step(replace(swap, trouble=trouble), (*warning, do.SetWake(min(left, LOOK_AGAIN))))


@on(Claiming, Review | OperationEnded, to={Received: "our coin exists", Failed: "its coin is gone"})
def _claim(swap: Swap, event: object, facts: Facts) -> Next:
    if home := next((coin.home for coin in facts.coins if coin.home), ""):
        received = replace(swap, phase=Received(), operation=home, trouble=None)
        came = sum(coin.lockup.amount for coin in facts.coins if coin.home)
        return first(
            do.Credit(home, swap.deal.gross_of(came)), then=_linger(received, event, facts)
        )
    if all(coin.ended for coin in facts.coins) and not facts.restoring:
        return first(do.Warn(_LOST), then=_give_up(swap, facts, _LOST))
    step = homing.advance(swap, facts, may_take=True)
    since = min(each.first_try_at or facts.now for each in step.state.lockups)
    return first(homing.poll(step.state, facts, since), then=step)


@on(Received, Review | OperationEnded)
def _linger(swap: Swap, _: object, facts: Facts) -> Next:
    return homing.linger(swap, facts, may_take=True)


MACHINE.ignore(QuoteAnswered | Wake | Review | OperationEnded)


def _time_left(swap: Swap, facts: Facts) -> int:
    return swap.deal.contract.locktime - MARGIN - max(facts.now, facts.median_time)


def _objection(swap: Swap, facts: Facts) -> Problem | None:
    """Why the preimage must stay secret."""
    sound, soon = 0, replace(facts, now=max(facts.now, facts.median_time) + MARGIN)
    for coin in facts.coins:
        row, at = coin.lockup.listed, coin.lockup.outpoint
        if not coin.is_open or row is None or row.spent:
            continue
        if homing.has_lapsed(coin, soon):
            return Problem("lockup_expiring", f"its lockup {at} expires too soon to claim")
        if row.unrolled:
            return Problem("lockup_on_chain", f"its lockup {at} is on chain")
        if coin.unconfirmed:
            return Problem("lockup_unconfirmed", f"a commitment under {at} is in no block")
        sound += coin.lockup.amount
    if sound < swap.deal.to_amount:
        return short(sound, swap)
    return facts.obstacle or (swap.trouble if swap.trouble and swap.trouble.is_outage else None)


def short(locked: int, swap: Swap) -> Problem:
    return Problem("lockup_short", f"the solver locked {locked} sat of {swap.deal.to_amount}")


def _give_up(swap: Swap, facts: Facts, problem: Problem) -> Next:
    dropped: list[Command] = [it for coin in facts.coins for it in homing.call_off(coin)]
    dropped += (do.Forget(coin.lockup) for coin in facts.coins)
    return Step(replace(swap, phase=Failed(problem), trouble=None), (*dropped, do.Close()))
