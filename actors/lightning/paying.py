"""Every transition of a payment over Lightning.

Once it is funded, only two things end it: the preimage, or its coin back on our script. Nothing
that a solver says or fails to say does.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.lightning import homing, quotes, quoting
from arknode.actors.lightning import steps as do
from arknode.actors.lightning.steps import Command, Facts, Fund, Next, Opened, Standing, first
from arknode.actors.machine import Machine, Step
from arknode.messages.actions import OperationEnded, Status
from arknode.messages.errors import Refused
from arknode.messages.lightning import (
    PAYING,
    REFUNDED,
    Failed,
    Funding,
    GetStatus,
    Locked,
    Lockup,
    Look,
    Paid,
    QuoteAnswered,
    Quoted,
    Quoting,
    Review,
    Swap,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.messages.transfer import TransferEnded
from arknode.protocol.outpoint import Outpoint

QUIET_SECONDS = 30
"""Callers keep waiting for this long, and are then told what the payment waits for."""
_REFUNDED = Problem(REFUNDED, "the solver did not pay the invoice, and the coins are back")
_UNUSED = Problem("quote_expired", "its quote ended before it was paid")

MACHINE = Machine[Swap, Facts, Command](
    PAYING,
    "Lightning payment",
    {
        Quoting: ("quoting", "the solvers are asked"),
        Quoted: ("quoted", "the best quote is stored, and no coin is locked"),
        Funding: ("funding", "the wallet is paying the lockup"),
        Locked: ("locked", "waiting for the preimage, or for the coin to come back"),
        Paid: ("paid", "the preimage is its receipt"),
        Failed: ("failed", "refunded, or never funded"),
    },
    starts=Quoting,
    ends=Paid | Failed,
    phase_of=lambda swap: swap.phase,
)
on = MACHINE.on
on(Quoting, Opened)(quoting.begin)


@on(Quoting, QuoteAnswered | Wake, to={Quoted: "a valid quote", Failed: "no valid quote"})
def _hear(swap: Swap, event: object, facts: Facts) -> Next:
    return quoting.hear(swap, event, facts, _hold_quote)


def _hold_quote(swap: Swap, facts: Facts) -> Next:
    left = max(0, swap.deal.expires_at - facts.now)
    return Step(replace(swap, phase=Quoted()), (do.SetWake(left),))


@on(Quoted, Wake, to={Failed: "the quote ended"})
def _unused(swap: Swap, _: Wake, facts: Facts) -> Next:
    if facts.now < swap.deal.expires_at:
        return _hold_quote(swap, facts)
    failed = replace(swap, phase=Failed(_UNUSED))
    return _look(failed, _, facts) if swap.operation else Step(failed, (do.Close(),))


@on(Quoted, Fund, to={Funding: "asked to pay"})
def _fund(swap: Swap, fund: Fund, facts: Facts) -> Next:
    offer, cap = swap.deal, fund.max_fee
    quotes.check_fundable(offer, facts.now)
    quotes.check_fee(offer, facts.policy.fee_cap(offer.to_amount) if cap is None else cap)
    return Step(replace(swap, phase=Funding(), operation=fund.operation), (do.WatchScript(),))


@on(Quoting | Funding | Locked | Paid | Failed, Fund)
def _not_quoted(swap: Swap, _: Fund, facts: Facts) -> Next:
    raise Refused("the quote for the invoice has ended: pay it again", "quote_expired")


@on(Funding, TransferEnded, to={Locked: "lockup finalized", Quoted: "not funded"})
def _funded(swap: Swap, ended: TransferEnded, facts: Facts) -> Next:
    if ended.problem:
        return first(do.Fail(ended.problem), then=_hold_quote(swap, facts))
    coin = Lockup(Outpoint.of(ended.txid, 0), swap.deal.from_amount)
    others = tuple(each for each in swap.lockups if each.outpoint != coin.outpoint)
    locked = replace(swap, phase=Locked(coin.outpoint, facts.now), lockups=(coin, *others))
    return Step(locked, (do.KeepFunded(coin.outpoint), Look(swap.id), do.SetWake(1)))


@on(Funding, OperationEnded, to={Quoted: "not funded"})
def _never_sent(swap: Swap, ended: OperationEnded, facts: Facts) -> Next:
    is_ours = ended.id == swap.operation and ended.status is not Status.SUCCESSFUL
    return _hold_quote(swap, facts) if is_ours else Step(swap)


@on(Locked | Paid | Failed, Wake)
def _look(swap: Swap, _: Wake, facts: Facts) -> Next:
    asking = [GetStatus(swap.deal.ask, swap.deal.contract)] * isinstance(swap.phase, Locked)
    return Step(swap, (Look(swap.id), *asking))


@on(Locked, Review | OperationEnded, to={Paid: "the preimage is seen", Failed: "its coin is back"})
def _review(swap: Swap, event: object, facts: Facts) -> Next:
    phase = swap.phase
    assert isinstance(phase, Locked)
    coin = next(each for each in facts.coins if each.lockup.outpoint == phase.coin)
    if swap.preimage:  # The coin is the solver's now, whenever it takes it.
        rest = replace(facts, coins=tuple(each for each in facts.coins if each is not coin))
        paid = _linger(replace(swap, phase=Paid(), trouble=None), event, rest)
        return first(*homing.call_off(coin), do.Forget(coin.lockup), do.Succeed(), then=paid)
    if coin.home:
        failed = _linger(replace(swap, phase=Failed(_REFUNDED), trouble=None), event, facts)
        return first(do.Fail(_REFUNDED, coin.home), then=failed)
    step = homing.advance(swap, facts, _may_refund(swap, facts))
    slow = [do.Park(_awaited(swap, coin, facts))] * (facts.now >= phase.since + QUIET_SECONDS)
    return first(*slow, homing.poll(step.state, facts, phase.since), then=step)


@on(Paid | Failed, Review | OperationEnded)
def _linger(swap: Swap, _: object, facts: Facts) -> Next:
    return homing.linger(swap, facts, _may_refund(swap, facts))


MACHINE.ignore(QuoteAnswered | Wake | Review | OperationEnded | TransferEnded)


def _may_refund(swap: Swap, facts: Facts) -> bool:
    """The operator goes by the chain's median time, which is about an hour behind the clock."""
    return facts.median_time >= swap.deal.contract.locktime


def _awaited(swap: Swap, coin: Standing, facts: Facts) -> str:
    row = coin.lockup.listed
    if coin.exiting:
        return "its lockup's exit"
    if coin.ended or (row and row.spent and not coin.is_busy):
        return "the preimage or the refund, as its lockup is spent"
    if _may_refund(swap, facts):
        return "its refund"
    if facts.now >= swap.deal.contract.locktime:
        return "the chain's time to allow its refund"
    return "the solver to pay the invoice, or else its refund time"
