"""A start that lacks some of the actors that the store has work for."""

import pytest

from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Boss, Fetch, Note


@pytest.mark.rule("A6", "A9")
def test_mail_timers_and_effects_wait_for_a_start_that_has_their_actor(rig, monkeypatch):
    def busy(turn):
        turn.set_timer("soon", 5, Note("timer"))
        turn.effect(Fetch("effect"))

    rig.ask("toy/a", busy)
    rig.broken.add("first")
    rig.submit("toy/a", Note("first"))
    rig.submit("toy/a", Note("second"))
    rig.settle()
    rig.broken.clear()
    timers, outbox = rig.rows(tables.TIMERS), rig.rows(tables.OUTBOX)

    with monkeypatch.context() as patch:
        patch.setattr("tests.actors.runtime.toys.Toy", Boss)
        for _ in range(2):
            rig.restart()
            rig.advance(3600)
        rig.ask("boss", lambda turn: turn.tell("toy/a", Note("third")))
        rig.advance(3600)
        assert (rig.work, rig.dispatcher.next_deadline()) == ([], None)
        assert rig.rows(tables.DEAD) == rig.rows(tables.MAIL) == rig.rows(tables.DUE) == {}
        assert (rig.rows(tables.TIMERS), rig.rows(tables.OUTBOX)) == (timers, outbox)

    rig.restart()
    rig.settle()
    rig.run_effects()
    rig.settle()
    texts = rig.texts("toy/a")
    assert sorted(texts) == ["effect", "first", "second", "third", "timer"]
    assert texts.index("first") < texts.index("second")
    assert rig.rows(tables.MAIL_ASIDE) == rig.rows(tables.DUE_ASIDE) == {}
