"""Steps that steer a run towards the rare edges of the state diagrams."""

from __future__ import annotations

import random
from dataclasses import replace
from functools import partial

from arknode.sim.run import Play
from arknode.sim.schedule import Schedule, Step
from arknode.sim.steering import chain, deeds, troubles  # noqa: F401  They enrol their words.
from arknode.sim.steering.aims import SCRIPTS
from arknode.sim.steering.ambush import ambush
from arknode.sim.steering.scene import perform

STEERING: dict[str, Play] = {
    "ambush": ambush,
    **{f"aim:{name}": partial(perform, script) for name, script in SCRIPTS.items()},
}
_ALONE = {
    *("double_spend", "undo_exit", "censor", "drop", "empty_mempool", "publish_anyway"),
    *("crash_start", "no_signer", "delegate", "unroll_close", "stall", "no_sweep", "rate_moves"),
    *("expire_unmined", "overcharge", "as_first_release"),
}
"""Words whose harm only their own script can bound: they would hit whatever else a seed has."""
DRAWN = tuple(
    f"aim:{name}"
    for name, script in SCRIPTS.items()
    if _ALONE.isdisjoint(each.partition(":")[0] for each in script.split())
)
_STEPS_APART = 75


def steered(schedule: Schedule) -> Schedule:
    """With now and then an ambush or an aim between its steps, which stay as they were drawn."""
    rng, steps = random.Random(f"steering {schedule.seed}"), list[Step]()
    for step in schedule.steps:
        if rng.randrange(_STEPS_APART) == 0:
            kind = rng.choice(("ambush", rng.choice(DRAWN)))
            steps.append(Step(kind, step.wallet, rng.getrandbits(32)))
        steps.append(step)
    return replace(schedule, steps=tuple(steps))
