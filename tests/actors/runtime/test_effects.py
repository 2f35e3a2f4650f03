import pytest

from arknode.messages.errors import RateLimited, Refused, Unreachable
from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Fetch, Note, Persist, Sign


def request(rig, *effects):
    for effect in effects:
        rig.ask("toy/a", lambda turn, effect=effect: turn.effect(effect))


def failing(rig, error):
    calls = []

    def handler(effect, emit):
        calls.append(rig.now)
        raise error

    rig.handlers.update(dict.fromkeys(rig.handlers, handler))
    return calls


def drive(rig, seconds, tick):
    for _ in range(round(seconds / tick)):
        rig.run_effects()
        rig.advance(tick)


@pytest.mark.rule("A3", "A4")
def test_stored_effect_runs_again_after_a_restart_and_a_live_one_never(rig):
    request(rig, Fetch("stored"), Sign("live"))
    assert [job.effect for job in rig.rows(tables.OUTBOX).values()] == [Fetch("stored")]
    rig.run_effects()  # Both ran, and the process died before their results were stored.
    rig.restart()
    rig.run_effects()
    rig.settle()
    assert rig.texts("toy/a") == ["stored"]
    assert rig.rows(tables.OUTBOX) == rig.dispatcher.outbox.running == {}


@pytest.mark.rule("A4")
def test_result_that_comes_twice_is_mailed_once(rig):
    request(rig, Fetch("once"))
    rig.work *= 2
    rig.run_effects()
    rig.settle()
    assert rig.texts("toy/a") == ["once"]


@pytest.mark.parametrize(
    ("effect", "error", "tries", "code"),
    [
        (Fetch("x"), Unreachable("down"), 3, "unreachable"),
        (Sign("x"), Unreachable("down"), 1, "unreachable"),
        (Persist("x"), Refused("no"), 1, "refused"),
        (Persist("x"), KeyError("bug"), 1, "internal"),
    ],
)
def test_failure_comes_back_as_mail_once_the_policy_gives_up(rig, effect, error, tries, code):
    calls = failing(rig, error)
    request(rig, effect)
    drive(rig, 5, 0.25)
    [failed] = rig.log("toy/a")
    assert (failed.effect, failed.problem.code, len(calls)) == (effect, code, tries)
    assert rig.rows(tables.OUTBOX) == {}


def test_patient_effect_backs_off_to_a_minute_and_keeps_its_count(rig):
    calls = failing(rig, Unreachable("down"))
    request(rig, Persist("at last"))
    drive(rig, 200, 1)
    assert [time - 1000 for time in calls] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    [job] = rig.rows(tables.OUTBOX).values()
    assert (job.attempts, job.last_problem.message) == (9, "down")
    rig.spoil(tables.OUTBOX, attempts=5_000)  # Days offline must not overflow the doubling.
    rig.restart()
    drive(rig, 1, 1)
    assert rig.dispatcher.next_deadline() == 1260
    rig.handlers[Persist] = lambda effect, emit: Note(effect.text)
    drive(rig, 61, 1)
    assert rig.texts("toy/a") == ["at last"]


def test_unstorable_result_is_a_failure_of_its_effect(rig):
    rig.handlers[Fetch] = lambda effect, emit: Note(None)
    request(rig, Fetch("x"))
    drive(rig, 1, 1)
    assert [failed.problem.code for failed in rig.log("toy/a")] == ["undecodable"]


@pytest.mark.rule("A10")
def test_stream_keeps_its_order_and_an_event_commits_with_its_cursor(rig):
    emits = []
    rig.handlers[Sign] = lambda effect, emit: emits.append(emit)
    request(rig, Sign("listen"))
    drive(rig, 1, 1)
    rig.broken.add("2")
    for cursor in "123":
        emits[0](Note(cursor))
    rig.settle()
    assert rig.texts("toy/a") == ["1"]
    rig.broken.clear()
    rig.restart()
    rig.advance(1)
    assert rig.texts("toy/a") == ["1", "2", "3"]


@pytest.mark.parametrize(("effect", "calls"), [(Fetch, 7), (Persist, 12), (Sign, 1)])
def test_slow_down_is_waited_out_and_is_no_try(rig, effect, calls):
    times = failing(rig, RateLimited("slow down", "unreachable", 10))
    request(rig, effect("x"))
    drive(rig, 120, 1)
    assert [round(at - times[0]) for at in times] == [10 * n for n in range(calls)]
