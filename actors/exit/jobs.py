"""The shell of a job's machine: its row, and what its commands do to its coin and the books."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import assert_never

from arknode.actors.books import ledger, utxos
from arknode.actors.exit import events as e
from arknode.actors.exit import fees
from arknode.actors.exit.machine import MACHINE, final_spends
from arknode.actors.rules.exit_policy import Resolvers
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import Action, AssetMove, Kind, Stage
from arknode.messages.chain import Block
from arknode.messages.coins import Lock, Purpose, UnilateralExit, Utxo
from arknode.messages.errors import Refused
from arknode.messages.exit import Completed, ExitJob, Failed
from arknode.messages.recovery import RECOVERY, MarkSpent
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, total
from arknode.storage import coins
from arknode.storage.actions import OPEN
from arknode.storage.ancestry import exit_path
from arknode.storage.assets import moves
from arknode.storage.exits import ENDED_JOBS, JOBS, find_step
from arknode.storage.txn import View


def advance(
    turn: Turn, job: ExitJob, event: e.Event, resolvers: Resolvers
) -> tuple[ExitJob, list[e.Work]]:
    """The one way in which a job changes phase. Gives the job, and what it leaves to the pass."""
    step, work = MACHINE.advance(job, event, None), []
    if step.state != job and not isinstance(step.state.state, Completed | Failed):
        JOBS.put(turn.txn, job.outpoint, step.state)
    for command in step.commands:
        if isinstance(command, e.Work):
            work.append(command)
        else:
            _book(turn, step.state, command, resolvers)
    return step.state, work


def end_overtaken(turn: Turn, resolvers: Resolvers) -> None:
    """End the jobs whose operation was cancelled, or whose coin its earlier holder has spent."""
    for job in JOBS.values(turn.txn):
        coin = coins.find_coin(turn.txn, job.outpoint) if job.in_balance else None
        if coin and not isinstance(coin.state, UnilateralExit):
            advance(turn, job, e.Overtaken(coin), resolvers)
        elif not OPEN.has(turn.txn, job.action):
            advance(turn, job, e.Cancelled(), resolvers)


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


def _book(turn: Turn, job: ExitJob, command: e.Booking, resolvers: Resolvers) -> None:
    txn = turn.txn
    match command:
        case e.ExpectFee(fee):
            ledger.record(turn, replace(ledger.get(txn, job.action), fee=fee, amount=-fee))
        case e.MarkSubmitted():
            ledger.advance(turn, job.action, Stage.SUBMITTED)
        case e.Warn(problem):
            ledger.warn(turn, problem, (job.outpoint,))
        case e.TellCoin(event, whole):
            ledger.relay(turn, [job.outpoint], event, whole)
        case e.EndCustomCoin(spender):
            if coins.find_custom(txn, job.outpoint):
                turn.call(RECOVERY, MarkSpent(job.outpoint, spender))
        case e.BookSpentElsewhere(spender):
            spent = Action(turn.fresh_id(), Kind.SPENT_ELSEWHERE, int(turn.now), txid=spender)
            spent = replace(spent, stage=Stage.COMMITTED, inputs=(job.outpoint,))
            ledger.finish(turn, replace(spent, amount=-job.amount, assets=abandoned(txn, job)))
        case e.Succeed(tx, block):
            _succeed(turn, job, tx, block)
        case e.Fail(problem):
            ledger.fail(turn, ledger.get(txn, job.action), problem)
            if job.paid or job.moved:
                fees.charge(turn, job.action, job.paid, job.moved)
        case e.Close():
            JOBS.delete(txn, job.outpoint)
            ENDED_JOBS.put(txn, job.outpoint, replace(job, refusal=None))
            for tx in final_spends(job):
                ledger.unclaim(turn, own_outputs(txn, tx))
            with contextlib.suppress(Refused):  # A job can be cancelled where its kind is unknown.
                resolvers.of(job.target).ended(turn, job)
        case _:
            assert_never(command)


def abandoned(view: View, job: ExitJob) -> tuple[AssetMove, ...]:
    coin = coins.find_coin(view, job.outpoint) if job.in_balance else None
    return moves(view, (), [coin.vtxo] if coin else [])


def _succeed(turn: Turn, job: ExitJob, tx: Tx, block: Block) -> None:
    txn, gained = turn.txn, 0
    for outpoint, lock in own_outputs(txn, tx).items():
        if not (coins.UTXOS.has(txn, outpoint) or coins.ENDED_UTXOS.has(txn, outpoint)):
            amount = tx.outputs[outpoint.vout].amount
            utxos.add(txn, Utxo(outpoint, amount, lock, block))
            gained += amount
    action = ledger.get(txn, job.action)
    booked = replace(
        action,
        amount=job.moved + gained - (job.amount if job.in_balance else 0),
        fee=job.paid + (job.amount - total(tx.outputs) if job.sweeps else 0),
        txid=tx.txid,
        raw_tx=tx.serialize(),
        assets=abandoned(txn, job),
        outputs=tuple(tx.outpoint(index) for index in range(len(tx.outputs))),
        payments=tuple(replace(paid, amount=total(tx.outputs)) for paid in action.payments),
    )
    ledger.finish(turn, booked)
