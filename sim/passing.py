"""Letting days pass under nodes that keep running, at the cost of the hours that matter."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from arknode.actors.policy import BLOCK
from arknode.actors.rules.expiry import thresholds
from arknode.messages.exit import WaitingForDelay
from arknode.protocol.tx import Tx
from arknode.sim import promise
from arknode.sim.run import HOUR, POLICY, Run, User
from arknode.storage.exits import JOBS

_AWAKE = 20
"""Seconds after each leap that pass timer by timer: enough for a batch, or to give one up."""
_MARGIN = 2 * BLOCK


def live_through(run: Run, seconds: float) -> None:
    """Leap to when a coin falls due, and on to when it turns critical; then go block by block."""
    world, end = run.world, run.world.now + seconds
    world.run(1)  # No leap falls between a commit and what follows it at once.
    world.at_once(promise.look, run)
    while (left := end - world.now) > 0:
        leap = min(left, world.at_once(_quiet_for, run))
        if leap > BLOCK:
            world.advance(leap - _AWAKE)
        else:
            world.clock.advance(max(0, leap - _AWAKE))
            if not world.chain.block_seconds:
                world.chain.mine()
        world.run(_AWAKE)
        world.at_once(promise.look, run)


def _quiet_for(run: Run) -> float:
    now, quiet = run.world.now, 1e9
    for user in (user for user in run.users if user.node.process.alive):
        # What is left of a path gets shallow as it is published, and no leap may cut that short.
        steps = len if _is_publishing(user) else _depth
        for _, expiry, _, path in promise.deadlines(run, user):
            critical, due = (expiry - n * BLOCK - now for n in thresholds(steps(path), POLICY))
            quiet = min(quiet, due + HOUR if due > 0 else critical - _MARGIN)
    return max(quiet, BLOCK)


def _is_publishing(user: User) -> bool:
    with user.node.process.store.read() as view:
        return any(not isinstance(job.state, WaitingForDelay) for job in JOBS.values(view))


def _depth(path: Mapping[str, Tx]) -> int:
    """The longest chain in it. Its branches are published side by side."""

    @cache
    def ending_in(txid: str) -> int:
        if txid not in path:
            return 0
        return 1 + max(ending_in(txin.outpoint.txid) for txin in path[txid].inputs)

    return max(map(ending_in, path), default=0)
