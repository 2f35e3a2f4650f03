import pytest

from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Note

pytestmark = pytest.mark.rule("A8")


def setting(delay, text, name="wake"):
    return lambda turn: turn.set_timer(name, delay, Note(text))


def cancelling(turn):
    turn.cancel_timer("wake")


def assert_no_timers(rig):
    assert rig.rows(tables.TIMERS) == rig.rows(tables.DUE) == rig.rows(tables.MAIL) == {}
    assert rig.dispatcher.next_deadline() is None


@pytest.mark.parametrize("address", ["toy/a", "signer/a"])
@pytest.mark.parametrize("delay", [0.0004, 5, 1e9])
def test_timer_survives_a_restart_and_never_fires_early(rig, address, delay):
    rig.ask(address, setting(delay, "woken", "name with spaces"))
    rig.restart()
    rig.advance(2 * delay)
    assert rig.times(Note("woken")) == [1000 + delay]
    assert_no_timers(rig)


def test_timer_that_is_already_due_fires_without_the_clock_moving(rig):
    rig.now += 0.0004
    rig.ask("toy/a", setting(0, "now"))
    rig.ask("toy/a", setting(-1e12, "overdue"))
    assert rig.texts("toy/a") == ["now", "overdue"]


def test_setting_a_name_replaces_it(rig):
    rig.ask("toy/a", setting(5, "old"))
    rig.ask("toy/a", setting(9, "new"))
    rig.ask("toy/a", setting(7, "another", "other name"))
    rig.advance(20)
    assert rig.texts("toy/a") == ["another", "new"]


@pytest.mark.parametrize(("change", "woken"), [(setting(9, "new"), ["new"]), (cancelling, [])])
class TestStaleFiring:
    def test_is_dropped_while_queued(self, rig, change, woken):
        rig.ask("signer", setting(5, "old"))
        rig.now += 5
        rig.submit("signer", change)  # Admitted just ahead of the firing.
        rig.advance(20)
        assert rig.texts("signer") == woken
        assert_no_timers(rig)

    def test_is_dropped_while_backing_off(self, rig, change, woken):
        rig.broken.add("old")
        rig.ask("toy/a", lambda turn: turn.set_timer("wake", 5, Note("old", "own key")))
        rig.advance(5)
        rig.broken.clear()
        rig.ask("toy/a", change)
        rig.advance(20)
        assert rig.texts("toy/a") == woken
        assert_no_timers(rig)


def test_failing_timer_is_retried_across_a_restart(rig):
    rig.broken.add("woken")
    rig.ask("toy/a", setting(5, "woken"))
    rig.advance(5)
    rig.broken.clear()
    rig.restart()
    rig.advance(20)
    assert rig.times(Note("woken")) == [1005, 1006]
    assert_no_timers(rig)


@pytest.mark.parametrize(("text", "dead_letters"), [("bad", 1), ("no", 0)])
def test_timer_that_ends_badly_is_gone(rig, text, dead_letters):
    rig.broken.add("bad")
    rig.ask("toy/a", setting(5, text))
    rig.advance(100)
    assert len(rig.rows(tables.DEAD)) == dead_letters
    assert_no_timers(rig)


@pytest.mark.parametrize("replaced", [False, True])
def test_unreadable_timer_is_buried_or_replaced(rig, replaced):
    rig.ask("toy/a", setting(5, "old"))
    with rig.store.write() as txn:
        txn.put(tables.TIMERS.prefix + b"toy/a wake", b"\xc1")
    if replaced:
        rig.ask("toy/a", setting(9, "new"))
    rig.advance(20)
    assert rig.times(Note("new")) == ([1009] if replaced else [])
    assert len(rig.rows(tables.DEAD)) == (0 if replaced else 1)
    assert_no_timers(rig)
