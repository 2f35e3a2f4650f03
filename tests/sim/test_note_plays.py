"""The judge of notes passes a sound run, and catches bugs that are planted in it."""

from dataclasses import replace

import pytest

from arknode.actors.books import ledger
from arknode.actors.notes import actor
from arknode.sim.schedule import Ending, Schedule, Step
from arknode.sim.simulate import play
from arknode.storage.notes import REDEMPTIONS

pytestmark = pytest.mark.usefixtures("steady_steps")

STEPS = [("redeem", 0), ("redeem_again", 0), ("wait", 0), ("redeem_again", 1)]
STEPS += [("redeem_too_small", 1)] * 3
SCHEDULE = Schedule(1, 2, tuple(Step(*step, n) for n, step in enumerate(STEPS)), Ending.SETTLE)


def test_a_sound_run_passes():
    outcome = play(SCHEDULE)
    assert outcome.violation is None
    assert (outcome.tally.operations["redeem"], outcome.tally.operations["redeem_again"]) == (1, 2)
    assert outcome.tally.refusals["note_used"] and outcome.tally.refusals["amount_too_low"]


def test_a_note_that_is_never_erased_is_caught(monkeypatch):
    monkeypatch.setattr(actor, "_erase", lambda *_: None)
    assert play(SCHEDULE).violation.invariant == "secret_leaked"


def test_a_note_that_gets_into_history_is_caught(monkeypatch):
    def tell(turn, action):
        note = REDEMPTIONS.need(turn.txn, action.inputs[0]).note
        ledger.annotate(turn, replace(action, note=note.encode()))
        erase(turn, action)

    erase = actor._erase
    monkeypatch.setattr(actor, "_erase", tell)
    assert play(SCHEDULE).violation.invariant == "secret_leaked"
