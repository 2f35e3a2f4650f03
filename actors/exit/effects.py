"""Reading how far each exit has got on chain, and signing and sending what it needs next."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from arknode.actors.effects.chain_reading import Questions, fee_rate
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.mempool import paid_by
from arknode.actors.effects.rivals import first_spender
from arknode.actors.exit import reserve
from arknode.actors.ports import Chain, ChainRejected
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.chain import Block, Sighting
from arknode.messages.errors import Unreachable
from arknode.messages.exit import (
    CONFIRM_WITHIN,
    EXIT,
    Broadcast,
    Exiting,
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
)
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.exit import Paid, anchor_of
from arknode.protocol.rejections import Rejection
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import ANCESTORS, exit_path
from arknode.storage.exits import FINAL_STEPS, JOBS, STEPS
from arknode.storage.runtime import STATES


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        Survey: partial(_survey, env),
        Sign: partial(_sign, env),
        Broadcast: partial(_broadcast, env),
        MeasureReserve: partial(_measure, env),
    }


def _measure(env: Environment, effect: MeasureReserve, _: Emit) -> Reserve:
    with env.store.read() as view:
        return reserve.measure(view)


def _survey(env: Environment, survey: Survey, emit: Emit) -> Surveyed:
    """Only an ancestor whose parents have confirmed can have moved, so no other is asked about.

    What goes unanswered is reported as it last stood. An exit can always be behind the chain, and
    at worst it then sends what is known already.
    """
    with env.store.read() as view:
        state = STATES.get(view, EXIT)
        asked = state.asked if isinstance(state, Exiting) else ()
        spenders = {job.outpoint: job.spender for job in JOBS.values(view)}
        targets = list(spenders)
        path: dict[str, Ancestor] = {}
        for txid in dict.fromkeys(outpoint.txid for outpoint in (*targets, *asked)):
            if ANCESTORS.has(view, txid) and not FINAL_STEPS.has(view, txid):
                path |= exit_path(view, txid)
        txids = [*path, *(outpoint.txid for outpoint in targets)]
        confirmed = {txid for txid in txids if FINAL_STEPS.has(view, txid)}
        steps = dict(STEPS.items(view))
    chain = env.chain
    tip = chain.tip()  # First, so that no depth is ever overstated.
    questions, found = Questions("some steps of an exit", chain), dict[str, Standing]()
    last = state.tip if isinstance(state, Exiting) and not state.unlearnt else None
    if last and (
        tip == last or questions.ask(partial(chain.header, last.block.height), None) == last
    ):
        found = {txid: step.standing for txid, step in steps.items() if _is_mined(step)}
        confirmed.update(found)  # With no reorg since the last survey, these cannot have moved.
    for txid, ancestor in path.items():
        if txid not in confirmed and confirmed.issuperset(ancestor.parents):
            step = steps.get(txid) or Step(Standing(txid, anchor_of(ancestor.tx)))
            found[txid] = questions.ask(partial(_place, chain, step, ancestor), step.standing)
            if found[txid].block:
                confirmed.add(txid)
    for txid, step in steps.items():
        if txid not in found and (step.children or step.standing.block):
            found[txid] = questions.ask(partial(_stand, chain, step), step.standing)
    spenders = {
        at: questions.ask(partial(chain.spender, at), known) if at.txid in confirmed else None
        for at, known in spenders.items()
    }
    rate, _ = fee_rate(env, CONFIRM_WITHIN)  # The scanner tells why there is none.
    return Surveyed(tip, rate or 0.0, tuple(found.values()), spenders, questions.problem)


def _is_mined(step: Step) -> bool:
    child = step.standing.child
    return bool(step.standing.block and (child.block if child else not step.children))


def _place(chain: Chain, step: Step, ancestor: Ancestor) -> Standing:
    standing = _stand(chain, step)
    return standing if standing.sighting else _with_rival(chain, standing, ancestor)


def _stand(chain: Chain, step: Step) -> Standing:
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
        since = old.since if new.block == old.block else _median_before(chain, new.block)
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


def _median_before(chain: Chain, block: Block) -> int:
    header = chain.header(block.height - 1)
    if header is None:
        raise Unreachable(f"the chain source lacks block {block.height - 1}", "chain_unreachable")
    return header.median_time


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
