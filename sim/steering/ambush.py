"""A fault that lies in wait, and strikes as a machine enters a phase."""

from __future__ import annotations

import random

from arknode.sim.faults import FAULTS
from arknode.sim.run import Run, User
from arknode.sim.steering.scene import Scene, perform, word

_ROUND = "registering registered acked nonces_sent tree_signed signatures_sent waiting"
_OPENINGS = {
    ("coin refresh", "round", _ROUND): 2,
    ("coin leave", "round", _ROUND): 2,
    ("coin withhold refresh @round:waiting heal", "round", _ROUND): 4,
    ("coin withhold leave @round:waiting heal", "round", _ROUND): 3,
    ("brief_coin kill expire heal", "round", _ROUND): 1,
    ("coin pay", "transfer", "submitting finalizing"): 3,
    ("coin offboard", "offboard", "ready prepared signed confirming"): 3,
    ("coin withhold offboard @offboard:prepared", "offboard", "ready"): 2,
    ("split", "offboard", "splitting registering ready prepared"): 2,
    ("coin exit", "exit", "pending publishing waiting_for_delay"): 2,
    ("solver pay_lightning", "ark.lightning_pay", "funding locked"): 1,
    ("solver lightning_invoice be_paid", "ark.lightning_receive", "claiming"): 1,
}
"""What starts a machine, its kind and its phases; weighted towards what seeds seldom do."""

_STRIKES = {
    "restart": 2,
    "0 restart": 2,
    "cut": 1,
    "outage 5": 2,
    "cancel": 1,
    "exit": 3,
    "outage exit 5": 2,
    "deaf 0 slow_blocks publish mine look": 4,
    "slow_blocks 1 mine look unmine look": 3,
    "kill delay": 1,
    "rotate_signer": 1,
    "back_up 5 restore": 1,
    "restore": 1,
    "any_fault": 6,
}


@word
def any_fault(scene: Scene) -> None:
    (kind,) = scene.rng.choices(list(FAULTS.weights), list(FAULTS.weights.values()))
    scene.run.tally.faults[kind] += 1
    FAULTS[kind](scene.run, scene.user, scene.rng)


def script(rng: random.Random) -> str:
    ((opening, kind, phases),) = rng.choices(list(_OPENINGS), list(_OPENINGS.values()))
    (strike,) = rng.choices(list(_STRIKES), list(_STRIKES.values()))
    return f"{opening} @{kind}:{rng.choice(phases.split())} {strike}"


def ambush(run: Run, user: User, rng: random.Random) -> None:
    perform(script(rng), run, user, rng)
