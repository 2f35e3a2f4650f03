"""Reading how far each exit has got on chain, and signing and sending what it needs next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from arknode.actors.books import watches
from arknode.actors.effects.chain_reading import Questions, fee_rates
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.mempool import paid_by
from arknode.actors.effects.rivals import first_spender
from arknode.actors.exit import reserve
from arknode.actors.ports import Chain, ChainRejected
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.chain import Block, Header, Sighting
from arknode.messages.errors import Unreachable
from arknode.messages.exit import (
    CONFIRM_WITHIN,
    EXIT,
    Broadcast,
    Exiting,
    ExitJob,
    MeasureReserve,
    Refusal,
    Reserve,
    Sent,
    Sign,
    Signed,
    Spend,
    Standing,
    Step,
    Survey,
    Surveyed,
    WaitingForDelay,
)
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.exit import Paid, anchor_of
from arknode.protocol.rejections import Rejection
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import ANCESTORS, exit_path
from arknode.storage.exits import FINAL_STEPS, JOBS, STEPS
from arknode.storage.runtime import STATES
from arknode.storage.txn import View

_Headers = Callable[[int], Header | None]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        Survey: partial(_survey, env),
        Sign: partial(_sign, env),
        Broadcast: partial(_broadcast, env),
        MeasureReserve: partial(_measure, env),
    }


def _measure(env: Environment, effect: MeasureReserve, _: Emit) -> Reserve:
    with env.store.read() as view:
        return reserve.measure(view, env.policy)


def _survey(env: Environment, survey: Survey, emit: Emit) -> Surveyed:
    """Only an ancestor whose parents have confirmed can have moved, so no other is asked about.

    What goes unanswered is reported as it last stood. An exit can always be behind the chain, and
    at worst it then sends what is known already.
    """
    with env.store.read() as view:
        stored = STATES.get(view, EXIT)
        state = stored if isinstance(stored, Exiting) else None
        last = state.tip if state and not state.unlearnt else None
        jobs, steps = list(JOBS.values(view)), dict(STEPS.items(view))
        targets = [job.outpoint for job in jobs]
        path: dict[str, Ancestor] = {}
        for txid in dict.fromkeys(at.txid for at in (*targets, *(state.asked if state else ()))):
            if ANCESTORS.has(view, txid) and not FINAL_STEPS.has(view, txid):
                path |= exit_path(view, txid)
        txids = [*path, *(outpoint.txid for outpoint in targets)]
        confirmed = {txid for txid in txids if FINAL_STEPS.has(view, txid)}
        seen = (*map(_last_to_confirm, steps.values()), *(job.spender for job in jobs))
        mined = {each for each in seen if last and _is_mined(view, each, last)}
    chain = env.chain
    tip = chain.tip()  # First, so that no depth is ever overstated.
    questions, header = Questions("some steps of an exit", chain), cache(chain.header)
    if last and tip != last and questions.ask(partial(header, last.block.height), None) != last:
        mined.clear()  # Only a reorg can have moved them.
    found = {txid: step.standing for txid, step in steps.items() if _last_to_confirm(step) in mined}
    confirmed.update(found)
    stand = partial(_stand_at_same_tip if tip == last else _stand, chain, header)
    for txid, ancestor in path.items():
        if txid not in confirmed and confirmed.issuperset(ancestor.parents):
            step = steps.get(txid) or Step(Standing(txid, anchor_of(ancestor.tx)))
            place = partial(_place, chain, stand, step, ancestor)
            found[txid] = questions.ask(place, step.standing)
            if found[txid].block:
                confirmed.add(txid)
    for txid, step in steps.items():
        if txid not in found and (step.children or step.standing.block):
            found[txid] = questions.ask(partial(stand, step), step.standing)

    def spender(job: ExitJob) -> Sighting | None:
        if job.outpoint.txid not in confirmed:
            return None
        # While it is timelocked, a spend of the coin calls for nothing until it is in a block.
        waits = tip == last and not job.spender and isinstance(job.state, WaitingForDelay)
        if waits or job.spender in mined:
            return job.spender
        return questions.ask(partial(chain.spender, job.outpoint), job.spender)

    spenders = {job.outpoint: spender(job) for job in jobs}
    (rate,), _ = fee_rates(env, CONFIRM_WITHIN)  # The scanner tells why there is none.
    return Surveyed(tip, rate or 0.0, tuple(found.values()), spenders, questions.problem)


def _last_to_confirm(step: Step) -> Sighting | None:
    """Once this is in a block, the step has nothing more to show."""
    standing = step.standing
    if step.own_child or not standing.block:
        return standing.child if standing.block else None
    is_over = standing.child.block if standing.child else not step.children
    return standing.sighting if is_over else None


def _is_mined(view: View, seen: Sighting | None, last: Header) -> bool:
    """A block that came during the last survey is above its tip, which cannot vouch for it."""
    if not (seen and seen.block and seen.block.height <= last.block.height):
        return False
    return watches.is_followed_in(view, seen.txid, seen.block, EXIT)


def _place(
    chain: Chain, stand: Callable[[Step], Standing], step: Step, ancestor: Ancestor
) -> Standing:
    standing = stand(step)
    return standing if standing.sighting else _with_rival(chain, standing, ancestor)


def _stand_at_same_tip(chain: Chain, header: _Headers, step: Step) -> Standing:
    """While our latest child waits in the mempool, so does its parent."""
    old, latest = step.standing, step.children[-1].spend.txid if step.children else ""
    waited = not old.block and old.child == Sighting(latest)
    return old if waited and chain.sighting(latest) == old.child else _stand(chain, header, step)


def _stand(chain: Chain, header: _Headers, step: Step) -> Standing:
    old = step.standing
    new = Standing(old.txid, old.anchor, chain.sighting(old.txid))
    if new.sighting is None:
        return new
    child = None
    if step.children:
        child = chain.sighting(step.booked or step.children[-1].spend.txid)
    if child is None and (step.children or not new.block):
        child = _anchor_spender(chain, step)
    if new.block:
        since = old.since if new.block == old.block else _median_before(header, new.block)
        return replace(new, since=since, child=child)
    foreign = _paid_by(chain, child) if child and not step.child(child.txid) else None
    return replace(new, child=child, foreign=foreign)


def _anchor_spender(chain: Chain, step: Step) -> Sighting | None:
    """Some sources cannot name it. Only our own children must be known, and we have their txids.

    A stranger's that stays unknown is met by a bid of ours, which at worst is refused.
    """
    try:
        return chain.spender(step.standing.anchor)
    except Unreachable:
        ours = (chain.sighting(child.spend.txid) for child in reversed(step.children))
        return next(filter(None, ours), None)


def _median_before(header: _Headers, block: Block) -> int:
    if (before := header(block.height - 1)) is None:
        raise Unreachable(f"the chain source lacks block {block.height - 1}", "chain_unreachable")
    return before.median_time


def _paid_by(chain: Chain, child: Sighting) -> Paid | None:
    """Anybody can spend an anchor, and a child that pays too little must be outbid."""
    tx = chain.transaction(child.txid)
    return paid_by(chain, tx) if tx else None


def _with_rival(chain: Chain, standing: Standing, ancestor: Ancestor) -> Standing:
    spender, swept = first_spender(chain, ancestor)
    if spender is None or spender.txid == standing.txid:
        return standing
    return replace(standing, rival=spender, swept=swept)


def _sign(env: Environment, sign: Sign, _: Emit) -> Signed:
    return Signed({spend.txid: _signed(env, spend).serialize() for spend in sign.spends})


def _signed(env: Environment, spend: Spend) -> Tx:
    keys = dict(spend.keys)
    return env.finalized(spend.draft, lambda request: keys[request.key])


def _broadcast(env: Environment, broadcast: Broadcast, _: Emit) -> Sent:
    refusals: dict[str, Refusal | None] = {}
    for subject, raws in broadcast.packages.items():
        try:
            env.chain.broadcast([Tx.parse(raw) for raw in raws])
            refusals[subject] = None
        except ChainRejected as refusal:
            refusals[subject] = Refusal(Problem.of(refusal), Rejection.of(refusal.message))
    return Sent(refusals)
