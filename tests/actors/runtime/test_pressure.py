"""A flood is refused clearly, and delays nothing that has a deadline."""

import pytest

from arknode.messages.codec import encode
from arknode.messages.errors import InvalidInput, Overloaded
from arknode.messages.runtime import Answer, Post
from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Fetch, Note, is_pending
from tests.posts import leave_post


@pytest.fixture
def rig(make_rig):
    return make_rig(batch_size=16, max_mail=200)


def flood_of_callers(rig):
    for n in range(200):
        rig.submit(f"toy/{n}", Note("flood"))


def flood_of_timers(rig):
    for n in range(400):
        rig.ask(f"toy/{n}", lambda turn: turn.set_timer("t", 1, Note("flood")))
    rig.now += 10


def flood_of_fan_out(rig):
    def fan_out(turn):
        for n in range(400):
            turn.tell(f"toy/{n}", Note("flood"))

    rig.submit("toy/a", fan_out)
    rig.dispatcher.step()


def test_flood_is_refused_until_it_drains_and_nothing_accepted_is_lost(rig):
    flood_of_callers(rig)
    with pytest.raises(Overloaded, match="200 messages are already waiting"):
        rig.submit("toy/late", Note("refused"))
    rig.settle()
    rig.ask("toy/late", Note("accepted"))
    assert rig.texts("toy/late") == ["accepted"]
    assert len(rig.times(Note("flood"))) == 200


def test_mail_stuck_behind_a_failure_counts_as_waiting(rig):
    rig.broken.add("bad")
    for text in ["bad", *["behind"] * 199]:
        rig.submit("toy/a", Note(text))
    rig.settle()
    with pytest.raises(Overloaded):
        rig.submit("toy/b", Note("refused"))
    rig.advance(15)
    assert rig.ask("toy/b", Note("accepted")) == Note("accepted")


@pytest.mark.parametrize("flood", [flood_of_callers, flood_of_timers, flood_of_fan_out])
def test_urgent_mail_results_and_timers_are_handled_in_the_next_commit(rig, flood):
    rig.ask("signer", lambda turn: turn.set_timer("deadline", 5, Note("timer")))
    rig.ask("signer", lambda turn: turn.effect(Fetch("result")))
    flood(rig)
    rig.now += 5
    rig.run_effects()
    rig.submit("signer", Note("asked"))
    rig.dispatcher.step()
    assert rig.texts("signer") == ["result", "asked", "timer"]
    assert len(rig.times(Note("flood"))) < 32


@pytest.mark.parametrize("flood", [flood_of_callers, flood_of_timers])
def test_result_for_any_actor_overtakes_callers_and_timers(rig, flood):
    rig.ask("toy/a", lambda turn: turn.effect(Fetch("result")))
    flood(rig)
    rig.dispatcher.step()
    rig.run_effects()
    rig.dispatcher.step()
    assert rig.texts("toy/a") == ["result"]


@pytest.mark.parametrize("flood", [flood_of_timers, flood_of_fan_out])
def test_caller_is_served_during_a_flood_from_within(make_rig, flood):
    rig = make_rig(batch_size=16, max_mail=500)
    flood(rig)
    for _ in range(3):
        rig.dispatcher.step()
    reply = rig.submit("toy/caller", Note("served"))
    rig.dispatcher.step()
    assert not is_pending(reply)
    rig.settle()
    assert len(rig.times(Note("flood"))) == 400


def test_timer_fires_during_a_flood_of_callers(rig):
    rig.ask("toy/a", lambda turn: turn.set_timer("t", 1, Note("timer")))
    flood_of_callers(rig)
    rig.now += 1
    rig.dispatcher.step()
    assert rig.texts("toy/a") == ["timer"]


def post(rig, id, text):
    with rig.store.write() as txn:
        leave_post(txn, id, "toy/a", Note(text))


@pytest.mark.rule("A4")
def test_posts_are_handled_in_order_and_once(rig):
    for n in [*range(40), 0]:
        post(rig, f"id-{n}", str(n))
    rig.restart()
    rig.settle()
    assert rig.texts("toy/a") == [str(n) for n in range(40)]
    with rig.store.read() as view:
        assert tables.answer_to(view, "id-7") == Answer("", Note("7"))


def test_unreadable_post_is_a_dead_letter(rig):
    with rig.store.write() as txn:
        txn.put(tables.POSTS.prefix + b"0", b"\xc1")
    post(rig, "id", "good")
    rig.restart()
    rig.settle()
    assert (rig.texts("toy/a"), len(rig.rows(tables.DEAD))) == (["good"], 1)


def test_posts_are_bounded(rig):
    def post(id):
        return rig.dispatcher.post(Post(id, "toy/a", encode(Note(id))))

    rig.settle()
    rig.dispatcher._max_mail = 2
    with pytest.raises(InvalidInput):
        post("x" * 600)
    post("1")
    post("2")
    with pytest.raises(Overloaded):
        post("3")
    rig.settle()
    post("3")
    rig.settle()
    assert rig.texts("toy/a") == ["1", "2", "3"]
