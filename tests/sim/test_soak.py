"""The soak's parts fit together, and its judge can fail. `make soak` is the soak itself."""

import os
import random
import sys

import pytest

from arknode.api import health
from arknode.sim.exodus import leave_to_the_nodes, leave_without_operator
from arknode.sim.judge import judge_always, judge_settled
from arknode.sim.plays import pay_stranger
from arknode.sim.soak.run import Soak
from arknode.sim.soak.steps import FAULTS, SETBACKS, WORK

KEYS_KEPT_ONLY_IN_MEMORY = """
from arknode.actors.books import ledger
keys = {}
ledger.bind = lambda turn, key, request, action: keys.update({key: action})
ledger.bound_to = lambda view, key, request: keys.get(key) if key else None
"""
A_SHORT_LOCKUP_IS_CLAIMED = """
from arknode.actors.lightning import effects, receiving
effects.Invoiced = type(None)
receiving.short = lambda locked, swap: None
"""
A_RECEIPT_OF_ASSETS_IS_NOT_BOOKED = """
from arknode.actors.books import holdings
holdings.moves = lambda view, came: ()
"""
HISTORY_DOES_NOT_NAME_A_NOTE = """
from dataclasses import replace
from arknode.actors.books import ledger
finish = ledger.finish
ledger.finish = lambda turn, it: finish(turn, replace(it, inputs=()))
"""
NO_COIN_EXITS_UNASKED = """
from arknode.actors.vtxo import timing
timing.can_exit_in_time = lambda vtxo, now: False
"""
THE_FRAUD_WATCH_IS_BLIND = """
from dataclasses import replace
from arknode.actors.fraud.actor import FraudWatch
from arknode.messages.fraud import Inspected
receive = FraudWatch.receive
FraudWatch.receive = lambda actor, turn, it: receive(
    actor, turn, replace(it, moved=()) if isinstance(it, Inspected) else it
)
"""

slow = pytest.mark.skipif(not os.environ.get("ARKNODE_TEST_SOAK"), reason="set ARKNODE_TEST_SOAK")


def verdict(directory, story, bug=""):
    """Of one wallet whose process runs that code first."""
    program = f"{bug}\nimport sys\nfrom arknode.cli import main\nsys.exit(main())"
    directory.mkdir(exist_ok=True)
    run = Soak(0, directory, [sys.executable, "-c", program], wallets=1)
    with run.live, run.noticing():
        run.populate()
        story(run, *run.users)
    return str(next(iter(run.violations), "sound"))


def take(run, user, kind):
    assert run.take(WORK, kind, user, random.Random(1)) is not None


def settled(run):
    run.settle()
    run.judge(judge_settled, judge_always)


def pay_and_be_killed(run, user):
    take(run, user, "burst")
    run.settle()
    assert len(user.node.history(kind="send", status="successful")) == len(run.orders) > 1
    run.take(FAULTS, "kill", user, random.Random(0))
    run.heal()
    settled(run)


def be_paid_too_little(run, user):
    run.live.solver.faults.set(["short"])
    take(run, user, "be_paid_over_lightning")
    (swap,) = run.live.solver.swaps.values()
    assert swap.locked == 330
    run.live.run(1)
    settled(run)


def get_an_asset(run, user):
    take(run, user, "get_asset")
    settled(run)


def redeem_a_note(run, user):
    take(run, user, "redeem")
    settled(run)


def be_deserted(run, user):
    run.live.operator.stop()
    leave_to_the_nodes(run)
    assert run.tally.deadlines["owed"] or run.tally.deadlines["expired_no_fees"]


def be_deserted_without_fees(run, user):
    pay_stranger(run, user, user.node.spend_onchain, all=True, use_reserve=True)
    run.live.chain.mine()
    be_deserted(run, user)


def be_robbed(run, user):
    take(run, user, "burst")
    run.settle()
    run.live.operator.stop()
    leave_without_operator(run, fraud=True, setbacks=SETBACKS)
    assert run.tally.faults["theft_attempt"]


BUGS = {
    "paid_once": (pay_and_be_killed, KEYS_KEPT_ONLY_IN_MEMORY),
    "exit": (be_robbed, THE_FRAUD_WATCH_IS_BLIND),
    "swaps": (be_paid_too_little, A_SHORT_LOCKUP_IS_CLAIMED),
    "assets": (get_an_asset, A_RECEIPT_OF_ASSETS_IS_NOT_BOOKED),
    "notes": (redeem_a_note, HISTORY_DOES_NOT_NAME_A_NOTE),
    "expiry": (be_deserted, NO_COIN_EXITS_UNASKED),
}
IN_CI = ("paid_once", "exit")


@pytest.mark.parametrize(
    "invariant", [name if name in IN_CI else pytest.param(name, marks=slow) for name in BUGS]
)
def test_a_bug_in_a_real_process_is_caught(tmp_path, invariant):
    assert verdict(tmp_path, *BUGS[invariant]).startswith(f"{invariant}: ")


@slow
@pytest.mark.parametrize("invariant", BUGS)
def test_the_real_code_passes_there(tmp_path, invariant):
    story, _ = BUGS[invariant]
    assert verdict(tmp_path, story) == "sound"


@slow
def test_a_silent_health_is_caught_where_the_real_code_passes(tmp_path, monkeypatch):
    """`health` reads the store in its caller's process, so that is where the bug goes."""
    assert verdict(tmp_path / "sound", be_deserted_without_fees) == "sound"
    families = [each for each in health._FAMILIES if each != health.expiry.alerts]
    monkeypatch.setattr(health, "_FAMILIES", families)
    assert verdict(tmp_path / "silent", be_deserted_without_fees).startswith("warning: ")
