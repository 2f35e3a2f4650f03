"""A turn is all or nothing, and nothing leaves before the sync."""

import pytest

from arknode.actors.runtime.turn import ChildCrashed
from arknode.messages.codec import MAX_MESSAGE, CodecError
from arknode.messages.errors import ActorFailed, InvalidInput, NotFound, NotRunning, Refused
from arknode.messages.runtime import Answer, Problem
from arknode.storage import runtime as tables
from arknode.storage import traces
from tests.actors.runtime.toys import Fetch, Log, Note, Sign, is_pending

WRITTEN = (tables.OUTBOX, tables.TIMERS, tables.DUE)


def do_everything(turn):
    turn.become(Log((Note("changed"),)))
    turn.tell("toy/b", Note("told"))
    turn.call("toy/c", Note("called"))
    turn.set_timer("wake", 5, Note("woken"))
    turn.effect(Fetch("fetched"))
    turn.effect(Sign("signed"))


def assert_nothing_done(rig):
    assert [rig.log(f"toy/{key}") for key in "abc"] == [[], [], []]
    assert [rig.rows(table) for table in WRITTEN] == [{}, {}, {}]
    assert rig.work == []


@pytest.mark.rule("A1")
def test_tell_is_confirmed_only_once_stored(make_rig):
    rig = make_rig(batch_size=1)
    rig.submit("signer", Note("takes the only turn"))
    stored = rig.submit("toy/a", Note("kept"), wants_reply=False)
    assert is_pending(stored)
    rig.dispatcher.step()
    assert not is_pending(stored)
    assert rig.log("toy/a") == []
    rig.restart()
    rig.settle()
    assert rig.texts("toy/a") == ["kept"]
    assert rig.rows(tables.MAIL) == {}


@pytest.mark.rule("A2", "A3", "A7")
def test_nothing_leaves_before_the_sync(rig, monkeypatch):
    reply, commit, before = rig.submit("toy/a", do_everything), rig.store._commit, []

    def watch(txn):
        assert_nothing_done(rig)
        before.append(is_pending(reply))
        commit(txn)

    monkeypatch.setattr(rig.store, "_commit", watch)
    rig.settle()
    assert before == [True]
    assert reply.get(timeout=0) is None
    assert [rig.texts(f"toy/{key}") for key in "abc"] == [["changed"], ["told"], ["called"]]
    assert len(rig.work) == 2


@pytest.mark.rule("A2")
@pytest.mark.parametrize("error", [Refused("no"), KeyError("bug")])
def test_turn_that_raises_leaves_nothing_and_spares_its_batch(rig, error):
    def fail(turn):
        do_everything(turn)
        raise error

    rig.submit("toy/before", Note("1"))
    rig.submit("toy/a", fail)
    rig.submit("toy/after", Note("2"))
    rig.dispatcher.step()
    assert_nothing_done(rig)
    assert (rig.texts("toy/before"), rig.texts("toy/after")) == (["1"], ["2"])


def test_ready_turns_share_commits(rig):
    before = rig.dispatcher.commits
    replies = [rig.submit(f"toy/{n}", Note(str(n))) for n in range(600)]
    rig.settle()
    assert rig.dispatcher.commits - before == 3
    assert [reply.get(timeout=0).text for reply in replies] == [str(n) for n in range(600)]
    assert rig.dispatcher.next_deadline() is None


def test_refused_call_is_undone_and_the_caller_goes_on(rig):
    def parent(turn):
        turn.call("toy/b", Note("kept"))
        with pytest.raises(Refused):
            turn.call("toy/b", Note("no"))
        return turn.call_for("toy/b", Note("also kept"), Note)

    assert rig.ask("toy/a", parent) == Note("also kept")
    assert rig.texts("toy/b") == ["kept", "also kept"]


@pytest.mark.rule("A9")
def test_crash_in_a_call_counts_against_the_callee_alone(rig):
    rig.broken.add("bad")

    def parent(turn):
        with pytest.raises(ChildCrashed, match="toy/b crashed"):
            turn.call("toy/b", Note("bad"))

    rig.ask("toy/a", parent)
    rig.submit("toy/a", lambda turn: turn.call("toy/b", Note("bad")))
    rig.settle()
    assert rig.log("toy/b") == []
    assert {key: row.restarts for key, row in rig.rows(tables.HEALTH).items()} == {"toy/b": 2}


def test_dry_run_and_failed_block_are_undone(rig):
    def rehearse(turn):
        with turn.atomic(keep=False):
            do_everything(turn)
        with pytest.raises(Refused), turn.atomic():
            do_everything(turn)
            turn.call("toy/d", Note("no"))
        return turn.state

    assert rig.ask("toy/a", rehearse) is None
    assert_nothing_done(rig)


def test_retired_actor_leaves_no_rows(rig):
    rig.ask("toy/a", lambda turn: (turn.become(Log()), turn.set_timer("t 1", 5, Note("x")))[0])
    rig.ask("toy/a", lambda turn: turn.retire())
    assert "toy/a" not in rig.rows(tables.STATES)
    assert_nothing_done(rig)


@pytest.mark.rule("A4")
def test_repeated_id_has_one_effect_and_one_answer(rig):
    together = [rig.submit("toy/a", Note("pay"), id="order") for _ in range(2)]
    assert [rig.result(reply) for reply in together] == [Note("pay")] * 2
    rig.restart()
    assert rig.ask("toy/a", Note("pay"), id="order") == Note("pay")
    assert rig.texts("toy/a") == ["pay"]


@pytest.mark.rule("A4", "A6")
def test_refusal_is_remembered_and_never_retried(rig):
    for _ in range(2):
        with pytest.raises(Refused, match="not today") as refusal:
            rig.ask("toy/a", Note("no"), id="order")
        assert refusal.value.code == "toy_says_no"
        rig.advance(100)
    assert len(rig.times(Note("no"))) == 1
    assert rig.rows(tables.HEALTH) == rig.rows(tables.DEAD) == {}


@pytest.mark.rule("A4")
def test_id_is_forgotten_a_day_after_its_answer_but_never_while_queued(rig):
    rig.broken.add("slow")
    rig.ask("toy/a", Note("done"), id="done")
    rig.submit("toy/b", Note("slow"), id="slow")
    rig.advance(0)
    rig.now += tables.REMEMBER_SECONDS - 1
    rig.ask("toy/a", Note("1"), id="1")
    assert "done" in rig.rows(tables.SEEN)
    rig.now += 2
    rig.ask("toy/a", Note("2"), id="2")
    assert set(rig.rows(tables.SEEN)) == {"slow", "1", "2"}


@pytest.mark.rule("A5")
def test_replaced_dispatcher_cannot_commit(rig):
    rig.build().start()
    reply = rig.submit("toy/a", Note("late"))
    with pytest.raises(NotRunning, match="taken over"):
        rig.dispatcher.step()
    rig.dispatcher.close()
    with pytest.raises(NotRunning, match="not stored"):
        reply.get(timeout=0)
    assert rig.log("toy/a") == []


@pytest.mark.rule("A7")
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("yes", Answer("q", Note("yes"))),
        ("no", Answer("q", problem=Problem("toy_says_no", "not today"))),
    ],
)
def test_durable_ask_survives_a_restart_after_every_commit(make_rig, text, answer):
    rig = make_rig(batch_size=1)
    rig.submit("toy/a", lambda turn: turn.ask("toy/b", Note(text), "q"))
    while rig.dispatcher.step():
        rig.restart()
    assert rig.log("toy/a") == [answer]
    assert len(rig.times(Note(text))) == 1


@pytest.mark.rule("A7", "FF23")
@pytest.mark.parametrize("to", ["toy/b", "nobody/b"])
def test_durable_ask_that_becomes_a_dead_letter_is_answered(rig, to):
    rig.broken.add("bad")
    rig.ask("toy/a", lambda turn: turn.ask(to, Note("bad"), "q"))
    rig.advance(100)
    [answer] = rig.log("toy/a")
    assert (answer.correlation, answer.problem.code) == ("q", "actor_failed")
    assert len(rig.rows(tables.DEAD)) == 1


@pytest.mark.rule("A7")
def test_close_tells_each_caller_whether_its_request_is_stored(rig):
    rig.broken.add("stored")
    stored = rig.submit("toy/a", Note("stored"))
    rig.settle()
    unstored = rig.submit("toy/a", Note("unstored"))
    rig.broken.clear()
    old = rig.dispatcher
    rig.restart()
    with pytest.raises(NotRunning, match="is stored and will resume"):
        stored.get(timeout=0)
    with pytest.raises(NotRunning, match="not stored"):
        unstored.get(timeout=0)
    with pytest.raises(NotRunning):
        old.submit("toy/a", Note("late"))
    rig.advance(1)
    assert rig.texts("toy/a") == ["stored"]


@pytest.mark.parametrize(
    ("to", "message", "id", "error"),
    [
        ("nobody", Note("x"), "", NotFound),
        ("toy/a b", Note("x"), "", NotFound),
        ("toy/" + "a" * 600, Note("x"), "", NotFound),
        ("toy/\ud800", Note("x"), "", NotFound),
        ("toy/a", Note(5), "", CodecError),
        ("toy/a", Note("x"), "k" * 600, InvalidInput),
        ("toy/a", Note("x"), "\ud800", InvalidInput),
    ],
    ids=range(7),
)
def test_unstorable_request_is_refused_at_the_door(rig, to, message, id, error):
    with pytest.raises(error):
        rig.submit(to, message, id=id)
    assert rig.dispatcher.next_deadline() is None


def raise_unprintable(turn):
    raise ValueError("\ud800" * 100_000)


def tell_without_cause(turn):
    turn.cause = None
    turn.tell("toy/b", Note("x"))


@pytest.mark.parametrize(
    "bug",
    [
        lambda turn: turn.tell("toy/\ud800", Note("x")),
        lambda turn: turn.tell("toy/b", Note(None)),
        lambda turn: turn.tell("toy/b", Note("x" * MAX_MESSAGE)),
        lambda turn: turn.ask("toy/b", Note("x"), 7),
        lambda turn: turn.effect(Sign(7)),
        lambda turn: turn.set_timer("t", float("nan"), Note("x")),
        lambda turn: turn.set_timer("", 1, Note("x")),
        lambda turn: turn.set_timer("t" * 600, 1, Note("x")),
        lambda turn: turn.call("toy/a", Note("x")),
        raise_unprintable,
        tell_without_cause,
    ],
)
def test_handler_bug_fails_its_own_turn_only(rig, bug, caplog):
    caplog.set_level("CRITICAL", "arknode.runtime")  # xdist cannot carry a log that is not Unicode.
    reply = rig.submit("toy/a", bug)
    assert rig.ask("toy/other", Note("fine")) == Note("fine")
    rig.advance(100)
    with pytest.raises((ActorFailed, InvalidInput)):
        reply.get(timeout=0)
    assert_nothing_done(rig)


def test_cause_is_traced_through_all_it_leads_to(rig, monkeypatch):
    def begin(turn):
        turn.cause = "op"
        do_everything(turn)

    rig.ask("toy/a", begin)
    rig.ask("toy/untraced", Note("x"))
    rig.run_effects()
    rig.advance(5)
    turns = list(rig.rows(traces.TURNS).values())
    assert [(trace.sender, trace.address) for trace in turns] == [
        ("", "toy/a"),
        ("toy/a", "toy/c"),
        ("toy/a", "toy/b"),
        ("workers", "toy/a"),
        ("workers", "toy/a"),
        ("timer", "toy/a"),
    ]
    assert (turns[0].cause, turns[0].before, turns[0].after) == ("op", "-", "Log")
    monkeypatch.setattr(traces, "KEPT", 6)
    rig.ask("toy/a", begin)
    assert list(rig.rows(traces.TURNS).values())[:3] == turns[3:]
