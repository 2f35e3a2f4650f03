"""The steps that several transitions of a transfer share. Pure, as the machine is."""

from __future__ import annotations

from arknode.actors.machine import Step
from arknode.actors.oor import commands as do
from arknode.actors.oor.commands import Command, Facts
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.frozen import replace
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.runtime import Problem
from arknode.messages.transfer import (
    Completed,
    Failed,
    Finalizing,
    Phase,
    Session,
    TransferEnded,
)
from arknode.messages.vtxo import Amend, ReserveForfeit
from arknode.messages.wallet import WALLET, Returned
from arknode.protocol.outpoint import Outpoint

Next = Step[Session, Command]


def complete(session: Session, facts: Facts) -> Next:
    commands: list[Command] = [do.Settle(finish=not session.parent)]
    if session.parent:  # Or another operation could take them before the parent has its mail.
        outputs = tuple(Outpoint.of(facts.txid, vout) for vout in range(len(session.plan.outputs)))
        reserve = do.TellCoins(outputs, ReserveForfeit(session.action), whole=False)
        commands += reserve, do.HandOver(session.parent)
    return move(session, Completed(), *commands, *tell_end(session, facts, None))


def fail(session: Session, problem: Problem, facts: Facts, signatures_void: bool = False) -> Next:
    end = do.HandOver(session.parent) if session.parent else do.Fail(problem, signatures_void)
    return move(session, Failed(problem), end, *tell_end(session, facts, problem))


def spent_elsewhere(session: Session, spent: tuple[IndexedVtxo, ...], facts: Facts) -> Next:
    """A plain payment is built afresh if a delegate has renewed all of its coins.

    While one is left, a copy of the wallet that is shown the first try could still finish it.
    """
    problem = Problem("vtxo_already_spent", f"{spent[0].outpoint} was spent elsewhere")
    if may_be_renewed(session, spent) and not (facts.held or facts.exited):
        returned = do.Tell(WALLET, Returned(session.action, problem, True))
        return move(session, Failed(problem), do.HandBack(), returned)
    ours = tuple(vtxo for vtxo in spent if vtxo.outpoint in inputs(session))
    # Unless they are held back, the next payment picks them.
    held_back = dispute(tuple(vtxo.outpoint for vtxo in ours), DisputeCause.CALLED_SPENT)
    return after(fail(session, problem, facts), do.Tell(RECEIVER, Hints(ours)), held_back)


def may_be_renewed(session: Session, spent: tuple[IndexedVtxo, ...]) -> bool:
    is_plain = not (session.parent or session.promised)
    return is_plain and is_delegated(session) and all(vtxo.settled_by for vtxo in spent)


def is_delegated(session: Session) -> bool:
    return any(coin.lock.delegate for coin in session.plan.inputs)


def tell_end(session: Session, facts: Facts, problem: Problem | None) -> list[Command]:
    return [do.Tell(to, TransferEnded(facts.txid, problem)) for to in listeners(session, facts)]


def listeners(session: Session, facts: Facts) -> list[str]:
    return [address for address in (session.parent, facts.watcher) if address]


def inputs(session: Session) -> tuple[Outpoint, ...]:
    return tuple(coin.outpoint for coin in session.plan.inputs)


def dispute(outpoints: tuple[Outpoint, ...], cause: DisputeCause) -> do.TellCoins:
    return do.TellCoins(outpoints, Amend(dispute=Dispute(cause)))


def move(session: Session, phase: Phase, *commands: Command) -> Next:
    return Step(replace(session, phase=phase), commands)


def after(step: Next, *first: Command) -> Next:
    return Step(step.state, (*first, *step.commands))


def guard(session: Session, phase: Finalizing, facts: Facts) -> list[Command]:
    """Its checkpoints may be out, and only the Ark transaction answers a published one.

    Sweeping one of several inputs would void that answer, and leave the others to the operator.
    So would letting one expire.
    """
    is_torn = facts.lapsing or (facts.deserted and len(session.plan.inputs) > 1)
    must_publish = phase.on_chain or is_torn
    publish = [do.PublishPayment()] if must_publish and not facts.exited else []
    return [do.WatchChain(not phase.on_chain), *publish] if session.plan.inputs else []
