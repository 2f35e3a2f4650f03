"""How a job ends, and what that does to its coin and to the books."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.exit import fees
from arknode.actors.rules.exit_policy import Resolvers
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.chain import Block
from arknode.messages.coins import Coin, Forfeiting, Lock, Purpose, Spending, UnilateralExit, Utxo
from arknode.messages.errors import Refused
from arknode.messages.exit import ExitJob, Phase, Standing
from arknode.messages.recovery import RECOVERY, MarkSpent
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Amend, ExitConfirmed, ExitFailed, SpentElsewhere
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, total
from arknode.storage import coins
from arknode.storage.ancestry import exit_path
from arknode.storage.coins import find_custom
from arknode.storage.exits import ENDED_JOBS, JOBS, find_step
from arknode.storage.txn import View


def own_outputs(view: View, tx: Tx) -> dict[Outpoint, Lock]:
    found = ((tx.outpoint(i), find_own(view, out.script)) for i, out in enumerate(tx.outputs))
    return {at: own.lock for at, own in found if own and own.lock.purpose is not Purpose.VTXO}


def has_published(view: View, job: ExitJob) -> bool:
    """Whether anything of its path is out on our account, or may be."""
    steps = (find_step(view, txid) for txid in exit_path(view, job.outpoint.txid))
    return any(
        step.booked or step.own_child or not (step.refusal or step.standing.rival)
        for step in steps
        if step and step.children
    )


def complete(turn: Turn, job: ExitJob, tx: Tx, block: Block, resolvers: Resolvers) -> None:
    txn, gained = turn.txn, 0
    for outpoint, lock in own_outputs(txn, tx).items():
        if not (coins.UTXOS.has(txn, outpoint) or coins.ENDED_UTXOS.has(txn, outpoint)):
            amount = tx.outputs[outpoint.vout].amount
            utxos.add(txn, Utxo(outpoint, amount, lock, block))
            gained += amount
    if job.in_balance:
        ledger.relay(turn, [job.outpoint], ExitConfirmed(tx.txid))
    _end_recovery(turn, job, tx.txid)
    action = ledger.get(txn, job.action)
    booked = replace(
        action,
        amount=job.moved + gained - (job.amount if job.in_balance else 0),
        fee=job.paid + (job.amount - total(tx.outputs) if job.sweeps else 0),
        txid=tx.txid,
        raw_tx=tx.serialize(),
        outputs=tuple(tx.outpoint(index) for index in range(len(tx.outputs))),
        payments=tuple(replace(paid, amount=total(tx.outputs)) for paid in action.payments),
    )
    ledger.finish(turn, booked)
    _close(turn, replace(job, phase=Phase.COMPLETED, final=tx.serialize()), resolvers)


def give_up(turn: Turn, job: ExitJob, problem: Problem, resolvers: Resolvers) -> None:
    """End a job that leaves its coin as it found it, or whose coin has gone another way."""
    if job.in_balance:
        ledger.relay(turn, [job.outpoint], ExitFailed(), whole=False)
    _fail(turn, replace(job, retriable=True), problem, resolvers)


def lose_ancestor(turn: Turn, job: ExitJob, lost: Standing, by: str, resolvers: Resolvers) -> None:
    if lost.swept:  # No exit is possible any more, and a round still recovers the value.
        if job.in_balance:
            ledger.relay(turn, [job.outpoint], Amend(swept=True))
        message = f"the operator swept an expired ancestor of {job.outpoint} in {by}"
        give_up(turn, job, Problem("swept", f"{message}; a round can recover it"), resolvers)
        return
    problem = Problem("rival_spend", f"{by} has spent an input of the ancestor {lost.txid}")
    (_fail if has_published(turn.txn, job) else give_up)(turn, job, problem, resolvers)


def lose_coin(turn: Turn, job: ExitJob, by: str, resolvers: Resolvers) -> None:
    """Every way to spend a wallet VTXO needs our key. A holder that lent it books the outcome."""
    _fail(turn, job, Problem("rival_spend", f"{by} has spent {job.outpoint}"), resolvers)
    _end_recovery(turn, job, by)
    if job.in_balance and not _was_lent(coins.VTXOS.need(turn.txn, job.outpoint), by):
        ledger.relay(turn, [job.outpoint], SpentElsewhere(by))
        spent = Action(turn.fresh_id(), Kind.SPENT_ELSEWHERE, int(turn.now), stage=Stage.COMMITTED)
        ledger.finish(turn, replace(spent, amount=-job.amount, inputs=(job.outpoint,), txid=by))


def _end_recovery(turn: Turn, job: ExitJob, by: str) -> None:
    """The standard policy takes only wallet VTXOs, so this job's policy is an application's."""
    if find_custom(turn.txn, job.outpoint):
        turn.call(RECOVERY, MarkSpent(job.outpoint, by))


def _was_lent(coin: Coin, spender: str) -> bool:
    claim = coin.state.earlier if isinstance(coin.state, UnilateralExit) else None
    if isinstance(claim, Forfeiting):
        return spender in claim.forfeits
    return isinstance(claim, Spending) and claim.engaged


def _fail(turn: Turn, job: ExitJob, problem: Problem, resolvers: Resolvers) -> None:
    ledger.fail(turn, ledger.get(turn.txn, job.action), problem)
    if job.paid or job.moved:
        fees.charge(turn, job.action, job.paid, job.moved)
    _close(turn, replace(job, phase=Phase.FAILED, problem=problem), resolvers)


def _close(turn: Turn, job: ExitJob, resolvers: Resolvers) -> None:
    JOBS.delete(turn.txn, job.outpoint)
    ENDED_JOBS.put(turn.txn, job.outpoint, replace(job, refusal=None))
    for tx in finals(job):
        ledger.unclaim(turn, own_outputs(turn.txn, tx))
    with contextlib.suppress(Refused):  # A job can be cancelled where its kind is unknown.
        resolvers.of(job.target).ended(turn, job)


def finals(job: ExitJob) -> list[Tx]:
    """The spends of its coin that count as success."""
    if job.final:
        return [Tx.parse(job.final)]
    return [Tx.parse(sweep.raw) for sweep in job.sweeps if sweep.raw]
