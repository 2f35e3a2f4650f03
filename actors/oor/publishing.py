"""Finishing on chain a payment that is fully signed, and that the operator does not finalize.

The operator can publish a checkpoint, and take it after a delay. The only answer is the Ark
transaction, which the exit publishes as the presigned final spend of every checkpoint.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arknode.actors.books import ledger, transfers, watches
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import ExitResolver, Presigned
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind
from arknode.messages.coins import ExitTrigger
from arknode.messages.errors import NotFound
from arknode.messages.exit import EXIT, Exit, Target
from arknode.messages.runtime import Problem
from arknode.messages.scanner import Eventuality
from arknode.messages.transfer import Plan
from arknode.messages.wallet import Begin
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ancestor
from arknode.storage.exits import JOBS, find_job
from arknode.storage.txn import View

PAYMENT = "ark_payment"
"""An exit policy kind, whose reference is the txid of the Ark transaction."""


class PaymentResolver(ExitResolver):
    kinds = (PAYMENT,)

    def resolve(self, view: View, target: Target) -> Presigned:
        if payment := ancestor(view, target.reference):
            return Presigned(payment.tx)
        raise NotFound(f"the payment {target.reference} is not stored")


def being_published(view: View) -> Iterator[str]:
    return (job.target.reference for job in JOBS.values(view) if job.target.kind == PAYMENT)


def watch(turn: Turn, plan: Plan, checkpoints: bool) -> None:
    for txid in (turn.key, *(_checkpoints(plan) if checkpoints else ())):
        watches.file(turn, Eventuality(txid, turn.address))


def unwatch(turn: Turn, plan: Plan) -> None:
    for txid in (turn.key, *_checkpoints(plan)):
        watches.forget(turn.txn, txid, turn.address)


def publish(turn: Turn, plan: Plan, action: str, policy: Policy) -> None:
    """The exit's refusal comes back as an `Answer`."""
    targets = tuple(Target(Outpoint.of(id, 0), PAYMENT, turn.key) for id in _checkpoints(plan))
    if any(find_job(turn.txn, target.outpoint) for target in targets):
        return
    exits = (JOBS.get(turn.txn, coin.outpoint) for coin in plan.inputs)
    is_asked_for = any(job and job.trigger is ExitTrigger.MANUAL for job in exits)
    if is_asked_for or (policy.automatic and policy.automatic_exit):
        blank = Action(turn.fresh_id(), Kind.EXIT, int(turn.now), automatic=True, origin=action)
        turn.ask(EXIT, Begin(replace(blank, request=Exit(targets))), action)
    else:
        warn_unpublished(turn, "automatic exits are switched off")


def warn_unpublished(turn: Turn, why: str) -> None:
    message = f"payment {turn.key} must be finished on chain, and that cannot start: {why}"
    ledger.warn(turn, Problem("exit_declined", message), (Outpoint.of(turn.key, 0),))


def _checkpoints(plan: Plan) -> list[str]:
    return [checkpoint.txid for checkpoint in transfers.build(plan).checkpoints]
