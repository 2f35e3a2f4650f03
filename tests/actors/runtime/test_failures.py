"""Retries, ordering under backoff, dead letters and supervision."""

import pytest

from arknode.actors.runtime.supervision import WINDOW_SECONDS
from arknode.messages.codec import encode
from arknode.messages.errors import ActorFailed, NotFound
from arknode.messages.runtime import ChildFailed, DropDeadLetter, Mail, ReplayDeadLetter, Started
from arknode.storage import runtime as tables
from arknode.storage.meta import META
from arknode.storage.txn import ordinal
from tests.actors.runtime.toys import Fetch, Note, Toy


@pytest.mark.rule("A6")
@pytest.mark.parametrize("restarting", [False, True])
def test_failing_mail_is_tried_five_times_with_doubling_waits(rig, restarting):
    rig.broken.add("bad")
    rig.submit("toy/a", Note("bad"))
    for _ in range(40):
        rig.advance(0.5)
        if restarting:
            rig.restart()
    assert rig.times(Note("bad")) == [1000, 1001, 1003, 1007, 1015]
    [dead] = rig.rows(tables.DEAD).values()
    assert (dead.reason, dead.mail.attempts) == ("ZeroDivisionError: bad", 5)
    assert rig.rows(tables.MAIL) == {}


@pytest.mark.rule("A5")
@pytest.mark.parametrize("restarting", [False, True])
def test_key_keeps_its_order_under_backoff_while_others_proceed(rig, restarting):
    rig.broken.add("first")
    for text, key in [("first", "k"), ("second", "k"), ("other", "j")]:
        rig.submit("toy/a", Note(text, key))
    rig.settle()
    rig.ask("toy/b", lambda turn: turn.tell("toy/a", Note("from an actor", "k")))
    if restarting:
        rig.restart()
    rig.advance(2)
    assert rig.texts("toy/a") == ["other"]
    rig.broken.clear()
    rig.advance(1)
    assert rig.texts("toy/a")[:2] == ["other", "first"]
    assert sorted(rig.texts("toy/a")[2:]) == ["from an actor", "second"]


@pytest.mark.rule("A6", "FF23")
def test_poison_becomes_dead_letters_that_can_be_replayed_or_dropped(rig):
    with rig.store.write() as txn:
        txn.put(tables.MAIL.prefix + ordinal(META.add(txn, "seq")).encode(), b"\xc1 not mail")
        seq = META.add(txn, "seq")
        tables.MAIL.put(txn, ordinal(seq), Mail(seq, "toy/a", b"\x92\xa4gone\x01"))
    rig.restart()
    rig.broken.add("bad")
    bad, good = rig.submit("toy/a", Note("bad")), rig.submit("toy/a", Note("good"))
    rig.advance(15)
    assert good.get(timeout=0) == Note("good")
    with pytest.raises(ActorFailed, match="ZeroDivisionError: bad"):
        bad.get(timeout=0)
    wreck, unknown, failing = rig.rows(tables.DEAD).values()
    assert "unknown tag 'gone'" in unknown.reason
    assert failing.mail.body == encode(Note("bad"))

    rig.broken.clear()
    rig.ask("root", ReplayDeadLetter(failing.mail.seq))
    rig.ask("root", DropDeadLetter(wreck.mail.seq))
    assert rig.texts("toy/a") == ["good", "bad"]
    assert list(rig.rows(tables.DEAD).values()) == [unknown]
    with pytest.raises(NotFound):
        rig.ask("root", ReplayDeadLetter(failing.mail.seq))


def test_mail_to_no_actor_is_never_dropped_in_silence(rig):
    rig.ask("toy/a", lambda turn: turn.tell("nobody/1", Note("lost")))
    [dead] = rig.rows(tables.DEAD).values()
    assert "no actor answers" in dead.reason


@pytest.mark.rule("A9")
def test_crashes_restart_one_actor_and_escalate_to_its_supervisor(rig):
    rig.ask("toy/a", Note("before"))
    rig.broken.add("bad")
    rig.submit("toy/a", Note("bad"))
    rig.advance(1)
    assert rig.ask("toy/b", Note("sibling")) == Note("sibling")
    assert rig.log("boss") == []
    rig.advance(2)
    assert rig.log("boss") == [ChildFailed("toy/a", "ZeroDivisionError: bad")]
    [(address, health)] = rig.rows(tables.HEALTH).items()
    assert (address, health.restarts, health.escalations) == ("toy/a", 3, 1)
    rig.broken.clear()
    rig.advance(4)
    assert rig.texts("toy/a") == ["before", "bad"]


@pytest.mark.rule("A9")
def test_crashing_supervisor_escalates_to_the_root(rig, caplog):
    rig.broken |= {"bad", "ChildFailed"}
    rig.submit("toy/a", Note("bad"))
    rig.advance(100)
    assert "boss keeps crashing" in caplog.text


def test_rare_crashes_do_not_escalate(rig):
    for _ in range(4):
        rig.broken.add("bad")
        rig.submit("toy/a", Note("bad"))
        rig.settle()
        rig.broken.clear()
        rig.advance(WINDOW_SECONDS)
    assert rig.rows(tables.HEALTH)["toy/a"].restarts == 4
    assert rig.log("boss") == []


def test_broken_hooks_do_not_stop_the_dispatcher(rig, monkeypatch):
    monkeypatch.setattr(Toy, "on_failure", lambda *arguments: 1 / 0)
    monkeypatch.setattr(Note, "ordering_key", lambda self: 1 / 0)
    rig.broken.add("bad")
    rig.submit("toy/a", Note("bad"))
    assert rig.ask("toy/b", Note("fine")) == Note("fine")


@pytest.mark.rule("A9")
def test_started_comes_before_all_mail_even_mail_that_is_backing_off(rig):
    rig.broken.add("bad")
    rig.submit("boss", Note("bad"))
    rig.ask("toy/a", lambda turn: turn.effect(Fetch("resumed")))
    rig.turns.clear()
    rig.restart()
    assert [message for _, message, _ in rig.turns] == [Started()]


@pytest.mark.rule("A9")
def test_mail_waits_for_a_start_that_crashed(rig):
    rig.broken.add("Started")
    rig.restart()
    rig.broken.clear()
    rig.submit("boss", Note("early"))
    rig.settle()
    assert rig.log("boss") == []
    rig.advance(1)
    assert [message for _, message, _ in rig.turns[-2:]] == [Started(), Note("early")]
