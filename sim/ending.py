"""How a run ends: the faults heal, and everything must settle."""

from __future__ import annotations

import math

from arknode.sim.faults import wake
from arknode.sim.run import Run
from arknode.sim.violation import Violation
from arknode.sim.workload import HOUR

PAUSES = (0, 70, 400, HOUR, HOUR, 2 * HOUR, *[6 * HOUR] * 10)


def heal(run: Run) -> None:
    world = run.world
    for user in run.users:
        user.weather.clear()
        user.node.process.crash_after(None)
    world.keep_appointments(math.inf)
    world.operator.faults.clear()
    world.chain.auto_mine = True
    for user in run.users:
        wake(user)


def settle(run: Run) -> None:
    world = run.world
    for pause in PAUSES:
        if pause:
            world.advance(pause)
        for user in run.users:
            for movement in user.node.pending():
                if movement.stage == "prepared":
                    run.attempt(lambda: user.node.commit(movement.id))  # noqa: B023
                    run.attempt(lambda: user.node.cancel(movement.id))  # noqa: B023
        for _ in range(2):  # What one finishes, another may have to hear of.
            for user in run.users:
                run.attempt(lambda: user.node.sync(timeout=600))  # noqa: B023
        if not any(user.node.pending() or user.node.balance().pending for user in run.users):
            return
    for user in run.users:
        for stuck in user.node.pending():
            message = f"{user.name}: {stuck.kind} {stuck.id} waits for {stuck.waiting_for!r}"
            raise Violation("liveness", f"{message} ({stuck.problem})")
    raise Violation("liveness", "funds are still pending, with no operation to show for it")
