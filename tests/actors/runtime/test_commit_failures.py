import contextlib

import pytest

from arknode.messages.errors import NotRunning, StoreError
from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Fetch, Log, Note, failing_commits


@pytest.mark.rule("A2", "FF24")
def test_failed_commit_refuses_callers_and_keeps_results_timers_and_mail(rig):
    rig.ask("toy/a", lambda turn: turn.effect(Fetch("result")))
    rig.ask("toy/a", lambda turn: turn.set_timer("t", 1, Note("timer")))
    rig.broken.add("mail")
    waiting = rig.submit("toy/b", Note("mail"))
    rig.settle()
    rig.broken.clear()
    rig.run_effects()
    rig.now += 1
    with failing_commits(rig):
        with pytest.raises(StoreError, match="disk is full") as failure:
            rig.ask("toy/c", lambda turn: turn.effect(Fetch("never")))
        rig.advance(60)
        assert rig.dispatcher.problem.code == failure.value.code == "disk_full"
        assert rig.log("toy/a") == rig.log("toy/b") == rig.work == []
    rig.advance(10)
    assert sorted(rig.texts("toy/a")) == ["result", "timer"]
    assert [waiting.get(timeout=0)] == rig.log("toy/b") == [Note("mail")]
    assert (rig.dispatcher.problem, rig.work) == (None, [])


def test_caller_need_not_wait_out_the_backoff(rig):
    with failing_commits(rig), pytest.raises(StoreError):
        rig.ask("toy/a", Note("pay"), id="order")
    rig.ask("toy/a", Note("pay"), id="order")
    assert rig.texts("toy/a") == ["pay"]


def test_failed_commit_that_did_land_stops_the_node_and_a_start_resumes_it(rig):
    with failing_commits(rig, lands=True), pytest.raises(StoreError):
        rig.ask("toy/a", lambda turn: turn.effect(Fetch("resumed")))
    with pytest.raises(NotRunning, match="did reach the disk"):
        rig.advance(1)
    rig.restart()
    rig.run_effects()
    rig.settle()
    assert rig.texts("toy/a") == ["resumed"]


@pytest.mark.rule("FF24")
@pytest.mark.parametrize("careless", [False, True])
def test_full_map_grows_mid_batch_and_each_turn_counts_once(make_rig, careless):
    rig = make_rig(map_size=1 << 16)

    def grow(turn):
        with contextlib.suppress(Exception if careless else ()):
            turn.become(Log((Note("x" * 300_000),)))
        turn.effect(Fetch("once"))

    rig.submit("toy/a", Note("once"))
    rig.ask("toy/big", grow)
    assert (rig.texts("toy/a"), len(rig.texts("toy/big")[0])) == (["once"], 300_000)
    assert (len(rig.work), rig.rows(tables.HEALTH)) == (1, {})
