"""The runtime under a clock that is set, back or forward, while it runs or between two starts."""

import pytest

from arknode.messages.errors import Unreachable
from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Note, Persist

YEAR = 365 * 86_400
back = pytest.mark.parametrize("seconds", [20, 30 * YEAR])


@pytest.fixture
def rig(rig):
    rig.now = 50.0 * YEAR
    return rig


@back
@pytest.mark.parametrize("restarts", [False, True])
def test_a_timer_keeps_the_wait_that_it_had_left(rig, seconds, restarts):
    rig.ask("toy/a", lambda turn: turn.set_timer("wake", 60, Note("woken")))
    rig.now -= seconds
    if restarts:
        rig.restart()
    set_back_to = rig.now
    rig.advance(100)
    assert rig.times(Note("woken")) == [set_back_to + 60]
    assert rig.rows(tables.TIMERS) == rig.rows(tables.DUE) == {}


@back
@pytest.mark.parametrize("restarts", [False, True])
def test_failed_mail_and_failed_effects_are_tried_again(rig, seconds, restarts):
    def unreachable(job, emit):
        raise Unreachable("down")

    working, rig.handlers[Persist] = rig.handlers[Persist], unreachable
    rig.broken.add("letter")
    rig.ask(
        "toy/a", lambda turn: turn.effect(Persist("effect")) or turn.tell("toy/b", Note("letter"))
    )
    rig.run_effects()
    rig.settle()
    rig.broken.clear()
    rig.handlers[Persist] = working

    rig.now -= seconds
    if restarts:
        rig.restart()
    rig.advance(2)
    rig.run_effects()
    rig.settle()

    assert (rig.texts("toy/a"), rig.texts("toy/b")) == (["effect"], ["letter"])


@pytest.mark.parametrize("steps", [(YEAR,), (-YEAR, YEAR)])
def test_a_step_makes_no_request_id_older(rig, steps):
    stepped = [0]
    rig.options["steady"] = lambda: rig.now - stepped[0]
    rig.restart()

    def repeat(*ids):
        for id in ids:
            rig.ask("toy/a", Note(id), id=id)
        return rig.texts("toy/a").count("once")

    for number, step in enumerate(steps):
        repeat("once")
        rig.now, stepped[0] = rig.now + step, stepped[0] + step
        repeat(f"other {number}")
    assert repeat("once") == 1
    rig.advance(tables.REMEMBER_SECONDS + 10)
    assert repeat("later", "later still", "once") == 2
