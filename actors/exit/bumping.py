"""Raising an exit's fees by hand, and freeing its fee coins from what holds them up."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.exit.bidding import ESCALATION, PATIENCE
from arknode.actors.exit.pricing import Pricing
from arknode.actors.exit.rates import FLOOR
from arknode.actors.exit.schedule import Due, unpublished
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import Presigned, Resolvers
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action
from arknode.messages.bump import BumpExit
from arknode.messages.errors import FeeTooHigh, Refused
from arknode.messages.exit import ExitJob, Shortage, WaitingForDelay
from arknode.messages.onchain import ONCHAIN, Hasten, Reclaim
from arknode.protocol.address import dust_limit
from arknode.protocol.exit import INCREMENTAL_RATE, MAX_SWEEP_RATE, estimate_exit, publishing_fee
from arknode.protocol.onchain import ANY_KEY_COIN
from arknode.protocol.tx import ANCHOR, Tx
from arknode.storage.exits import JOBS, STEPS, fee_coins
from arknode.storage.onchain import awaited_coins, cancellable, reclaimable
from arknode.storage.txn import View

_SCRIPT = ANY_KEY_COIN.output.script
_MOST_RAISES = 20


def shortage(view: View, txs: Collection[Tx], due: list[Due], rate: float) -> Hasten | None:
    """What must confirm first. A version 3 child may have no unconfirmed parent but its own."""
    if not awaited_coins(view):
        return None
    fee = publishing_fee(txs, rate)
    missing = fee + dust_limit(_SCRIPT) - sum(u.amount for u in fee_coins(view) if u.block)
    jobs = {job.outpoint: job for each in due for job in each.jobs}.values()
    capped = not any(each.urgent for each in due)
    budget = sum(
        job.max_fee - job.paid if capped and job.max_fee is not None else job.amount for job in jobs
    )
    return Hasten(missing, rate, max(0, budget - fee)) if missing > 0 else None


def hasten(
    turn: Turn, wanted: Hasten, last: Shortage | None, height: int, patience: int, policy: Policy
) -> Shortage:
    """Ask once a block; for half as much again each time that `patience` blocks have passed."""
    since = last.since if last else height
    raises = min(max(0, height - since) // patience, _MOST_RAISES) if patience else 0
    wanted = replace(wanted, rate=min(wanted.rate * ESCALATION**raises, policy.max_fee_rate))
    if (short := Shortage(since, height, wanted)) != last:
        turn.tell(ONCHAIN, wanted)
    return short


def reclaim(turn: Turn, rate: float) -> None:
    """A coin at risk outranks an unsigned spend, and then an unsent one. The largest goes first."""
    if held := reclaimable(turn.txn) or cancellable(turn.txn):
        turn.tell(ONCHAIN, Reclaim(max(held, key=held.__getitem__), max(rate, FLOOR)))


def patience(urgent: bool, estimate: float) -> int:
    """Zero for an exit that can wait as long as it takes."""
    return 0 if not urgent else PATIENCE if estimate else 1


def by_hand(
    turn: Turn, blank: Action, request: BumpExit, rate: float, resolvers: Resolvers
) -> Action:
    """The new rate holds for the rest of the exit. `rate` is the one named, or the estimate."""
    txn, first = turn.txn, ledger.get(turn.txn, request.action)
    ids = {first.id, *first.parts}
    jobs = [job for job in JOBS.values(txn) if job.action in ids and _is_unconfirmed(job)]
    if not jobs:
        raise Refused(f"exit {first.id} has no transaction that waits for a block", "too_late")
    paid = min((each for job in jobs for each in _rates_paid(txn, job)), default=0.0)
    rate = rate if request.fee_rate else max(rate, round(paid + INCREMENTAL_RATE, 2))
    if rate <= paid:
        message = f"exit {first.id} pays {paid:.2f} sat/vB already: name a higher rate"
        raise Refused(message, "fee_too_low")
    if paid >= MAX_SWEEP_RATE and all(job.sweeps for job in jobs):
        raise FeeTooHigh(f"the sweep of an exit pays {MAX_SWEEP_RATE} sat/vB at most")
    counted: dict[str, Tx] = {}
    with ledger.refusing():
        fees = [_reprice(turn, job, rate, counted, resolvers) for job in jobs]
    if counted:
        needed = publishing_fee(counted.values(), rate) + dust_limit(_SCRIPT)
        Pricing(txn, b"", rate, resolvers).check_funds(needed)
    for job, fee in zip(jobs, fees, strict=True):
        cap = job.max_fee if blank.max_fee is None else blank.max_fee * fee // max(1, sum(fees))
        if cap is not None and fee > cap:
            message = f"the exit of {job.outpoint} would cost {fee} sat, over its cap of {cap}"
            raise FeeTooHigh(f"{message}: name a higher one with --max-fee")
        JOBS.put(txn, job.outpoint, replace(job, fee_rate=rate, max_fee=cap))
    return ledger.get(txn, first.id)


def _is_unconfirmed(job: ExitJob) -> bool:
    return not (isinstance(job.state, WaitingForDelay) or (job.spender and job.spender.block))


def _to_publish(view: View, job: ExitJob) -> dict[str, Tx]:
    txs = {txid: step.tx for txid, step in unpublished(view, job.outpoint.txid).items()}
    if job.presigned and ANCHOR in (final := Tx.parse(job.presigned)).outputs:
        txs[final.txid] = final
    return txs


def _rates_paid(view: View, job: ExitJob) -> Iterator[float]:
    txs = _to_publish(view, job)
    for txid, tx in txs.items():
        if (step := STEPS.get(view, txid)) and step.children:
            child = step.children[-1].spend.draft
            yield child.fee / (tx.vsize + child.vsize)
    if job.sweeps and not txs:
        yield job.sweeps[-1].draft.fee / job.sweeps[-1].draft.vsize


def _reprice(
    turn: Turn, job: ExitJob, rate: float, counted: dict[str, Tx], resolvers: Resolvers
) -> int:
    """Note in its movement what the job will cost in all. Shared ancestors count once."""
    txs, action = _to_publish(turn.txn, job), ledger.get(turn.txn, job.action)
    new = [tx for txid, tx in txs.items() if txid not in counted]
    counted |= txs
    resolution, sweep_fee = resolvers.resolve(turn.txn, job.target), 0
    if not isinstance(resolution, Presigned):
        cost = estimate_exit(new, resolution.coin, job.destination or _SCRIPT, rate)
        cost.check()
        sweep_fee = cost.sweep_fee
    elif not txs:
        message = f"the final spend of {job.outpoint} is signed, and has no anchor to pay through"
        raise Refused(message, "cannot_bump")
    fee = job.paid + publishing_fee(new, rate) + sweep_fee
    payments = tuple(replace(paid, amount=job.amount - sweep_fee) for paid in action.payments)
    gained = sum(paid.amount for paid in action.payments) - sum(paid.amount for paid in payments)
    amount = action.amount + action.fee - fee + gained
    ledger.record(turn, replace(action, fee=fee, amount=amount, payments=payments))
    return fee
