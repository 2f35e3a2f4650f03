"""The soak's parts fit together, and its judge can fail. `make soak` is the soak itself."""

import random
import sys

import pytest

from arknode.sim.soak.run import Soak
from arknode.sim.soak.steps import FAULTS, WORK
from arknode.sim.violation import Violation

KEYS_KEPT_ONLY_IN_MEMORY = """
import sys
from arknode.actors.books import ledger
from arknode.cli import main

keys = {}
ledger.bind = lambda turn, key, request, action: keys.update({key: action})
ledger.bound_to = lambda view, key, request: keys.get(key) if key else None
sys.exit(main())
"""


def test_a_kill_of_a_real_process_uncovers_a_planted_bug(tmp_path):
    run = Soak(0, tmp_path, [sys.executable, "-c", KEYS_KEPT_ONLY_IN_MEMORY], wallets=1)
    with run.live:
        run.populate()
        (user,) = run.users
        run.take(WORK, "burst", user, random.Random(0))
        run.settle()
        assert len(user.node.history(kind="send", status="successful")) == len(run.orders) > 1

        run.take(FAULTS, "kill", user, random.Random(0))
        run.heal()
        run.settle()
        with pytest.raises(Violation, match=r"paid_once: .* and paid \[(\d+), \1\]"):
            run.judge()
    assert run.violations == []
