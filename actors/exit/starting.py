"""Turning a request, an expiry or a fraud into jobs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.books.exits import force_exit
from arknode.actors.exit.bumping import reclaim
from arknode.actors.exit.events import Affordable, Declined
from arknode.actors.exit.jobs import abandoned, advance, own_outputs
from arknode.actors.exit.machine import cannot_start
from arknode.actors.exit.pricing import Priced, Pricing
from arknode.actors.policy import Custody, Policy
from arknode.actors.rules.exit_policy import Presigned, Resolvers
from arknode.actors.rules.worth import is_kept_for_assets, is_negligible
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.coins import ExitTrigger, UnilateralExit, Vtxo
from arknode.messages.errors import (
    Cause,
    FeeTooHigh,
    NotFound,
    Refused,
    WatchOnly,
    assets_forbidden,
)
from arknode.messages.exit import EXIT, Exit, ExitJob, ExitQuote, Pending, Target
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import ExitFailed, ExitWanted
from arknode.protocol.outpoint import Outpoint
from arknode.storage import assets, coins
from arknode.storage.ancestry import ANCESTORS, exit_path
from arknode.storage.balance import Category
from arknode.storage.exits import JOBS, find_job, is_confirmed
from arknode.storage.onchain import fee_funds
from arknode.storage.tokens import is_limited
from arknode.storage.txn import View

_NAMED_PROBLEMS = 5
_NEGLIGIBLE = Problem(
    "exit_declined",
    "coins that an exit would leave as dust are left to expire; a refresh can still recover them",
)


def targets_of(view: View, request: Exit) -> list[Target]:
    return list(dict.fromkeys(request.targets)) or [
        Target(Outpoint(key)) for key in coins.VTXOS.keys(view)
    ]


def price(
    view: View, request: Exit, rate: float, resolvers: Resolvers
) -> tuple[Pricing, list[ExitJob]]:
    """The new coins, priced; and the jobs that the other targets have already."""
    script = request.destination.script if request.destination else b""
    new, known = list[Target](), list[ExitJob]()
    targets = targets_of(view, request)
    if len({target.outpoint for target in targets}) != len(targets):
        raise Refused("a coin can exit under only one policy", "exit_conflict")
    kept: dict[Outpoint, Problem] = {}
    named = {target.outpoint for target in request.targets}
    carriers = {} if request.abandon_assets else _carriers(view, but=named)
    for target in targets:
        resolvers.of(target)
        job = find_job(view, target.outpoint)
        is_new = job is None or job.retriable
        # A contract's exit is a defence with a deadline, which nothing may hold up.
        is_plain = is_new and target == Target(target.outpoint)
        if is_plain and (problem := _would_abandon(view, target.outpoint, carriers)):
            kept[target.outpoint] = problem
        elif job is None or job.retriable:
            new.append(target)
        elif request.targets and (job.target != target or script not in (b"", job.destination)):
            message = f"{target.outpoint} has exit {job.action}, under another policy or address"
            raise Refused(message, "exit_conflict")
        else:
            known.append(job)
    pricing = Pricing(view, script, rate, resolvers)
    pricing.add(new)
    pricing.skipped |= kept
    for job in known:
        message = f"{job.outpoint} has an exit already, operation {job.action}"
        pricing.skipped[job.outpoint] = Problem("already_exiting", message)
    return pricing, known


def _carriers(view: View, but: Collection[Outpoint]) -> dict[str, list[Outpoint]]:
    """The coins whose assets can still be kept, by the transaction that made them."""
    found: dict[str, list[Outpoint]] = {}
    for outpoint, holding in assets.holdings(view).items():
        if outpoint not in but and holding.bucket != Category.EXITING:
            found.setdefault(outpoint.txid, []).append(outpoint)
    return found


def _would_abandon(
    view: View, outpoint: Outpoint, carriers: Mapping[str, list[Outpoint]]
) -> Problem | None:
    """An exit publishes whole transactions, so it also takes the coins that those made."""
    if outpoint in carriers.get(outpoint.txid, ()):
        message = f"VTXO {outpoint} carries assets, which an exit abandons: name it"
        return Problem("carries_assets", message)
    path = exit_path(view, outpoint.txid) if carriers and ANCESTORS.has(view, outpoint.txid) else ()
    if not (taken := [at for txid in path for at in carriers.get(txid, ())]):
        return None
    named = ", ".join(taken[:_NAMED_PROBLEMS])
    message = f"the exit of {outpoint} would abandon the assets on {named}"
    return Problem("carries_assets", f"{message}: refresh this coin first, or add --abandon-assets")


def begin(turn: Turn, action: Action, request: Exit, rate: float, resolvers: Resolvers) -> Action:
    """One job and one movement for each coin. The first movement stands for them all."""
    assets.begin(turn.txn)
    pricing, known = price(turn.txn, request, rate, resolvers)
    if limited := is_limited(turn.txn, action.token):
        carriers = _carriers(turn.txn, but=())
        if any(_would_abandon(turn.txn, each.target.outpoint, carriers) for each in pricing.priced):
            raise assets_forbidden(action.token)
    # A token's charge would not cover new fee limits for an exit that is under way.
    for job in () if limited else known:
        _repeat(turn, job, action.max_fee, request.fee_rate)
    if not pricing.priced:
        if known:
            return ledger.get(turn.txn, known[0].action)
        raise _nothing_to_exit(pricing)
    quote = pricing.quote()
    if action.max_fee is not None and quote.fee > action.max_fee:
        raise FeeTooHigh(f"the exit would cost {quote.fee} sat, over the cap of {action.max_fee}")
    if not request.trial:
        pricing.check_funds(quote.fee_coins_needed)
    parts = tuple(turn.fresh_id() for _ in pricing.priced[1:])
    first = replace(action, parts=parts, skipped=quote.skipped, note=_summary(quote))
    rest = (replace(action, id=id, key="", request=None) for id in parts)
    for each, priced in zip((first, *rest), pricing.priced, strict=True):
        share = priced.publish_fee + priced.sweep_fee
        cap = None if action.max_fee is None else action.max_fee * share // max(1, quote.fee)
        _open(turn, replace(each, max_fee=cap), request, priced)
    return ledger.get(turn.txn, action.id)


def begin_automatic(turn: Turn, wanted: ExitWanted, policy: Policy) -> bool:
    """Whether there is a new job. It is priced once the chain has been read."""
    outpoint, coin = wanted.outpoint, coins.VTXOS.get(turn.txn, wanted.outpoint)
    known = find_job(turn.txn, outpoint)
    if not (coin and isinstance(coin.state, UnilateralExit)) or (known and not known.retriable):
        return False
    if wanted.trigger is ExitTrigger.EXPIRY and is_negligible(turn.txn, coin.vtxo, policy):
        ledger.warn(turn, _NEGLIGIBLE)  # It names no coin, so a flood gets one warning.
        ledger.relay(turn, [outpoint], ExitFailed())
        return False
    if wanted.trigger is not ExitTrigger.MANUAL and (bar := _bar(turn.txn, coin.vtxo, policy)):
        ledger.warn(turn, cannot_start(outpoint, wanted.trigger, bar), (outpoint,))
        ledger.relay(turn, [outpoint], ExitFailed())
        return False
    action = Action(turn.fresh_id(), Kind.EXIT, int(turn.now), EXIT, automatic=True)
    ledger.record(turn, replace(action, inputs=(outpoint,), note=f"started by {wanted.trigger}"))
    state = Pending(vetted=False)
    job = ExitJob(Target(outpoint), coin.vtxo.amount, action.id, wanted.trigger, True, state)
    JOBS.put(turn.txn, outpoint, job)
    return True


def _bar(view: View, vtxo: Vtxo, policy: Policy) -> Problem | None:
    if policy.custody is Custody.NONE:
        return Problem.of(WatchOnly.lacking("an exit"))
    if not policy.automatic_exit:
        return Problem("exit_off", "automatic exits are switched off")
    if is_kept_for_assets(view, vtxo, policy):
        return Problem(
            "carries_assets", "it would abandon the coin's assets, so it must be asked for"
        )
    return None


def vet(turn: Turn, jobs: list[ExitJob], rate: float, resolvers: Resolvers) -> None:
    """Go ahead with each automatic exit, or give its coin back with nothing published.

    A coin that is being stolen has no second chance in a round, so it is served first.
    """
    pricing = Pricing(turn.txn, b"", rate, resolvers)
    for fraud in (True, False):
        targets = (job.target for job in jobs if (job.trigger is ExitTrigger.FRAUD) == fraud)
        pricing.add(targets, if_funded=True, first=fraud)
    fees = {each.target.outpoint: each.publish_fee + each.sweep_fee for each in pricing.priced}
    funds = sum(utxo.amount for utxo in fee_funds(turn.txn))
    for job in (replace(job, funds=funds) for job in jobs):
        if problem := pricing.skipped.get(job.outpoint):
            on_chain = is_confirmed(turn.txn, job.outpoint.txid)
            advance(turn, job, Declined(problem, on_chain), resolvers)
        else:
            advance(turn, job, Affordable(fees[job.outpoint]), resolvers)
    if any(problem.code == Cause.INSUFFICIENT_FUNDS for problem in pricing.skipped.values()):
        reclaim(turn, rate)


def _open(turn: Turn, action: Action, request: Exit, priced: Priced) -> None:
    outpoint, to = priced.target.outpoint, request.destination
    in_balance = coins.VTXOS.has(turn.txn, outpoint)
    if in_balance:
        force_exit(turn, outpoint, ExitTrigger.MANUAL)
    job = ExitJob(
        priced.target, priced.amount, action.id, ExitTrigger.MANUAL, in_balance, Pending()
    )
    job = replace(job, destination=to.script if to else b"", max_fee=action.max_fee)
    job = replace(job, fee_rate=request.fee_rate)
    payout = priced.amount - priced.sweep_fee
    gained = 0 if to else payout
    if isinstance(priced.resolution, Presigned):
        if to:
            raise Refused(f"the final spend of {outpoint} is signed, so it takes no address")
        tx = priced.resolution.tx
        job, ours = replace(job, presigned=tx.serialize()), own_outputs(turn.txn, tx)
        ledger.claim(turn, ours)
        gained = sum(tx.outputs[at.vout].amount for at in ours)
    JOBS.put(turn.txn, outpoint, job)
    action = replace(
        action,
        owner=EXIT,
        stage=Stage.LOCKED,
        inputs=(outpoint,),
        fee=priced.publish_fee + priced.sweep_fee,
        amount=gained - priced.publish_fee - (priced.amount if in_balance else 0),
        payments=(replace(to, amount=payout),) if to else (),
        assets=abandoned(turn.txn, job),
    )
    ledger.record(turn, action)


def _repeat(turn: Turn, job: ExitJob, max_fee: int | None, fee_rate: float | None) -> None:
    """Asked for by hand, a job waits for the operator no longer, and takes the new limits."""
    if JOBS.has(turn.txn, job.outpoint):
        trigger = ExitTrigger.MANUAL if job.trigger is ExitTrigger.FRAUD else job.trigger
        cap = job.max_fee if max_fee is None else max_fee
        job = replace(job, trigger=trigger, max_fee=cap, fee_rate=fee_rate or job.fee_rate)
        JOBS.put(turn.txn, job.outpoint, job)


def _nothing_to_exit(pricing: Pricing) -> Exception:
    problems = list(pricing.skipped.values())
    if not problems:
        return NotFound("the wallet has no VTXO to exit")
    messages = [problem.message for problem in problems[:_NAMED_PROBLEMS]]
    if len(problems) > _NAMED_PROBLEMS:
        messages.append(f"and {len(problems) - _NAMED_PROBLEMS} more")
    return Problem(problems[0].code, "; ".join(messages)).error()


def _summary(quote: ExitQuote) -> str:
    short = f" ({quote.fee_coins_missing} sat short)" if quote.fee_coins_missing else ""
    return (
        f"{quote.transactions} transaction(s) at {quote.fee_rate:g} sat/vB, "
        f"{quote.fee_coins_needed} sat of fee coins{short}, about {quote.seconds / 3600:.1f} h"
    )
