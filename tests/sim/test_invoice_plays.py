"""The judge of invoices passes a sound run, and catches bugs that are planted in it."""

import pytest

from arknode.actors.books import addresses
from arknode.actors.invoices import invoice, machine
from arknode.sim.schedule import Ending, Schedule, Step
from arknode.sim.simulate import play

pytestmark = pytest.mark.usefixtures("steady_steps")

STEPS = ["pay_invoice", "wait"] * 3 + ["refund_invoice", "wait"] * 4
SCHEDULE = Schedule(1, 1, tuple(Step(kind, 0, n) for n, kind in enumerate(STEPS)), Ending.SETTLE)
BUGS = {
    "it shows 0 sat": [(addresses, "take_ownership")],
    "went back": [(invoice, "check_refund"), (machine, "check_refund")],
}


def test_a_sound_run_passes():
    outcome = play(SCHEDULE)
    assert outcome.violation is None
    assert outcome.tally.operations["refund_invoice"] and outcome.tally.refusals["refund_too_large"]


@pytest.mark.parametrize("complaint", BUGS)
def test_a_planted_bug_is_caught(complaint, monkeypatch):
    for module, name in BUGS[complaint]:
        monkeypatch.setattr(module, name, lambda *_: None)
    violation = play(SCHEDULE).violation
    assert violation.invariant == "invoices" and complaint in str(violation)
