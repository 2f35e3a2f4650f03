"""Which ancestors can be published now, which of them had better wait, and which come first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from arknode.actors.policy import BLOCK, Policy
from arknode.messages.chain import Header
from arknode.messages.coins import ExitTrigger
from arknode.messages.exit import ExitJob, Standing
from arknode.protocol.ancestry import Ancestor, Role
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, exit_path
from arknode.storage.exits import find_step, is_confirmed
from arknode.storage.txn import View

FRAUD_MARGIN = 24 * BLOCK
"""How long before a former owner could take the coin we stop waiting for the operator."""
BRANCH_LEAD = 6
"""Steps by which a short branch may run ahead of the longest."""
NEVER = 1 << 62


@dataclass(slots=True)
class Due:
    """A transaction whose parents have confirmed, and the jobs that wait for it."""

    tx: Tx
    seconds_left: int
    """Until somebody else can take an output that it spends."""
    urgent: bool = False
    jobs: list[ExitJob] = field(default_factory=list)


def unpublished(view: View, txid: str) -> dict[str, Ancestor]:
    """The part of a path that is in no block, parents first."""
    if is_confirmed(view, txid):
        return {}
    return {id: step for id, step in exit_path(view, txid).items() if not is_confirmed(view, id)}


def fellow_checkpoints(view: View, job: ExitJob) -> list[Outpoint]:
    """If it publishes one checkpoint of a payment, the payment's other inputs."""
    if not job.presigned:
        return []
    if ANCESTORS.need(view, job.outpoint.txid).ancestor.role is not Role.CHECKPOINT:
        return []
    inputs = Tx.parse(job.presigned).inputs
    return [txin.outpoint for txin in inputs if txin.outpoint != job.outpoint]


def is_within_reach(view: View, checkpoint: str) -> bool:
    """The coin that it spends is in a block, and nothing else spends that coin."""
    step = find_step(view, checkpoint)
    is_contested = step is not None and step.standing.rival is not None
    return unpublished(view, checkpoint).keys() <= {checkpoint} and not is_contested


def seconds_until(delay: Delay, made: Standing, tip: Header, now: int) -> int:
    """What is left of a delay on a confirmed output, for a spend in the next block."""
    if delay.in_seconds:
        return made.since + delay.value - now
    height = made.block.height if made.block else NEVER
    return (height + delay.value - tip.block.height - 1) * BLOCK


def due_for(
    view: View, job: ExitJob, path: Mapping[str, Ancestor], tip: Header, now: int, policy: Policy
) -> list[Due]:
    """Empty only while the operator is given its chance to publish a checkpoint."""
    to_go, ends_tree = dict.fromkeys(path, 0), set[str]()
    for txid, ancestor in reversed(list(path.items())):
        for parent in (parent for parent in ancestor.parents if parent in path):
            to_go[parent] = max(to_go[parent], to_go[txid] + 1)
            if ancestor.role is Role.CHECKPOINT and path[parent].role is Role.TREE:
                ends_tree.add(parent)
    longest, due = max(to_go.values()), []
    # A checkpoint in a block runs out unless its payment follows, which needs all the others.
    payments = (each for each in path.values() if each.role is Role.ARK)
    is_running_out = any(parent not in path for each in payments for parent in each.parents)
    waits = job.trigger is ExitTrigger.FRAUD and not is_running_out
    for txid, ancestor in path.items():
        if any(parent in path for parent in ancestor.parents):
            continue
        left = _seconds_left(view, ancestor, tip, now)
        pressing = left <= policy.critical_blocks * BLOCK
        # A published leaf starts clocks that only the meeting of all its branches stops.
        if txid in ends_tree and to_go[txid] + BRANCH_LEAD < longest and not pressing:
            continue
        if waits and _is_operators_turn(view, ancestor, left):
            continue
        urgent = pressing or job.trigger is not ExitTrigger.MANUAL
        due.append(Due(ancestor.tx, left, urgent, [job]))
    return due


def _seconds_left(view: View, ancestor: Ancestor, tip: Header, now: int) -> int:
    delay = ancestor.delay
    if delay is None:
        return NEVER
    if not ancestor.parents:
        commitment = COMMITMENTS.need(view, next(iter(ancestor.lifetimes)))
        if commitment.block and not delay.in_seconds:
            return (commitment.block.height + delay.value - tip.block.height - 1) * BLOCK
        return commitment.started_at + delay.approx_seconds - now
    steps = (find_step(view, parent) for parent in ancestor.parents)
    return min(seconds_until(delay, step.standing, tip, now) for step in steps if step)


def _is_operators_turn(view: View, ancestor: Ancestor, left: int) -> bool:
    """The operator answers a spent VTXO that a stranger has published, at its own cost."""
    if ancestor.role is not Role.CHECKPOINT or ancestor.delay is None:
        return False
    parent = find_step(view, ancestor.parents[0])
    ours = parent is not None and bool(parent.booked)
    return not ours and left > min(FRAUD_MARGIN, ancestor.delay.approx_seconds // 2)
