"""The runtime as a node runs it: real threads, real clock, real pykka refs."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pykka
import pytest

from arknode.actors.runtime.threads import WORKERS_PER_LANE, DispatcherThread, Workers
from arknode.messages.errors import NotRunning, Refused
from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Fetch, Note, Sign

PATIENCE = 30


@pytest.fixture
def live(rig):
    workers = Workers()
    rig.dispatcher = rig.build(workers, time.time)
    rig.thread = DispatcherThread(rig.dispatcher)
    rig.thread.start()
    yield rig
    rig.thread.stop()
    workers.stop()


@pytest.mark.rule("A1", "A7")
def test_refs_tell_ask_and_give_futures(live):
    ref = live.dispatcher.ref("toy/a")
    assert isinstance(ref, pykka.ActorRef)
    ref.tell(Note("told"))
    assert live.texts("toy/a") == ["told"]
    futures = [ref.ask(Note(text), block=False) for text in "ab"]
    assert pykka.get_all(futures, timeout=PATIENCE) == [Note("a"), Note("b")]
    assert futures[0].map(lambda note: note.text).get() == "a"
    with pytest.raises(Refused):
        ref.ask(Note("no"), timeout=PATIENCE)
    with pytest.raises(TypeError, match="only records"):
        ref.stop()
    assert pykka.ActorRegistry.get_all() == []
    live.thread.stop()
    with pytest.raises(pykka.ActorDeadError):
        ref.tell(Note("late"))


def test_ref_inside_a_turn_joins_it_and_cannot_block(live):
    other = live.dispatcher.ref("toy/b")

    def tell(turn):
        other.tell(Note("kept"))
        with turn.atomic(keep=False):
            other.tell(Note("undone"))
        with pytest.raises(RuntimeError, match="deadlock"):
            other.ask(Note("asked"))

    live.submit("toy/a", tell).get(timeout=PATIENCE)
    assert live.texts("toy/b") == ["kept"]


@pytest.mark.rule("A7")
def test_caller_that_gives_up_cancels_nothing(live):
    go_on = threading.Event()
    live.submit("toy/slow", lambda turn: None if go_on.wait(PATIENCE) else 1 / 0)
    ref = live.dispatcher.ref("toy/a")
    with pytest.raises(pykka.Timeout):
        ref.ask(Note("abandoned"), timeout=0)
    go_on.set()
    ref.ask(Note("next"), timeout=PATIENCE)
    assert live.texts("toy/a") == ["abandoned", "next"]


def test_many_callers_each_keep_their_order(live):
    def call(number):
        ref = live.dispatcher.ref(f"toy/{number}")
        return [ref.ask(Note(str(n)), timeout=PATIENCE).text for n in range(30)]

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(call, range(6)))
    assert replies == [live.texts(f"toy/{n}") for n in range(6)] == [[*map(str, range(30))]] * 6


@pytest.mark.rule("A3")
def test_stuck_lane_holds_up_no_other_lane_turn_or_timer(live):
    unstuck, done = threading.Event(), queue.SimpleQueue()
    report = live.script(lambda turn: done.put("reported"))
    live.handlers[Fetch] = lambda effect, emit: done.put(unstuck.wait(PATIENCE))
    live.handlers[Sign] = lambda effect, emit: report

    def begin(turn):
        for _ in range(WORKERS_PER_LANE + 2):
            turn.effect(Fetch("stuck"))
        turn.effect(Sign("quick"))
        turn.set_timer("soon", 0.001, report)

    live.submit("toy/a", begin)
    assert [done.get(timeout=PATIENCE) for _ in range(2)] == ["reported"] * 2
    unstuck.set()
    assert all(done.get(timeout=PATIENCE) is True for _ in range(WORKERS_PER_LANE + 2))


def test_dispatcher_that_dies_says_why_and_leaves_nobody_waiting(live):
    live.build().start()
    with pytest.raises(NotRunning, match="another node has taken over"):
        live.submit("toy/a", Note("x")).get(timeout=PATIENCE)
    assert isinstance(live.thread.failure, NotRunning)
    assert "toy/a" not in live.rows(tables.STATES)
