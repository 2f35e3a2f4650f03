"""The fee rate of an exit that cannot wait for an estimate."""

from __future__ import annotations

from arknode.actors.exit.bidding import ESCALATION
from arknode.actors.exit.schedule import unpublished
from arknode.protocol.exit import publishing_fee
from arknode.protocol.rejections import Rejection
from arknode.storage.ancestry import ancestor
from arknode.storage.exits import EXIT_RATE, JOBS, STEPS
from arknode.storage.onchain import fee_funds
from arknode.storage.txn import View

FLOOR = 1.0
"""sat/vB; the least that every node relays."""
_SWEEP_VSIZE = 150


def last_known(view: View) -> float:
    return float(EXIT_RATE.get(view, "") or FLOOR)


def guess(view: View, before: float, height: int) -> float:
    """The last rate known or guessed, and half as much again as any that a block passed over."""
    rates = [FLOOR, min(max(before, last_known(view)), _affordable(view))]
    for txid, step in STEPS.items(view):
        pinned = step.refusal and step.refusal.reason is Rejection.PINNED
        if step.children and not (step.standing.block or pinned):
            child, parent = step.children[-1].spend, ancestor(view, txid)
            if parent and max(child.height, step.offered_at) < height:
                rates.append(ESCALATION * child.draft.fee / (parent.tx.vsize + child.draft.vsize))
    return round(max(rates), 2)


def _affordable(view: View) -> float:
    """An old rate must not price an exit out, when a lower one may do."""
    jobs = list(JOBS.values(view))
    paths = {
        id: step.tx for job in jobs for id, step in unpublished(view, job.outpoint.txid).items()
    }
    vsize = publishing_fee(paths.values(), 1)
    worth = sum(job.amount for job in jobs) / (vsize + _SWEEP_VSIZE * max(1, len(jobs)))
    funds = sum(utxo.amount for utxo in fee_funds(view)) / vsize if vsize else worth
    return min(worth, funds) / 2  # The other half is for bidding up.
