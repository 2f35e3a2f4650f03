"""Each way in which a running node once let a coin go is put back, and must be caught."""

import pytest

from arknode.actors.books import ancestry
from arknode.actors.effects import clock
from arknode.actors.exit import bumping
from arknode.actors.rules import selection
from arknode.actors.vtxo import machine, timing
from arknode.api import health
from arknode.sim.schedule import Ending
from arknode.sim.simulate import play
from arknode.storage import mirror
from arknode.storage.checksum import TRAILER
from arknode.storage.integrity import Integrity
from tests.sim.stories import MIRRORED, story

pytestmark = pytest.mark.usefixtures("steady_steps")


def a_holder_outranks_the_deadline(patch):
    patch(machine, "_outrank", lambda coin, *_: machine.Step(coin))


def an_expired_coin_only_asks_for_a_round(patch):
    patch(timing, "EXPIRED_PATIENCE", 10**9)


def a_stuck_fee_coin_is_never_bumped(patch):
    patch(bumping, "shortage", lambda *_: None)


def the_soonest_coins_pay(patch):
    patch(selection, "choose", lambda *args, **_: selection._soonest(*args[:6]))


def the_hosts_clock_dates_a_coin(patch):
    patch(clock, "true_time", lambda seen, **_: seen.host)
    patch(ancestry, "batch_start", lambda seen_at, block: seen_at)


def a_row_is_believed(patch):
    patch(Integrity, "unseal", lambda self, key, stored: stored[:-TRAILER])


def the_mirror_keeps_its_first_copy(patch):
    patch(mirror, "changed_since", lambda view, version: [])


def health_ignores_deadlines(patch):
    patch(health, "_FAMILIES", [each for each in health._FAMILIES if each != health.expiry.alerts])


BUGS = [
    (a_holder_outranks_the_deadline, "withhold refresh_all wait", Ending.DESERTED, "expiry"),
    (a_holder_outranks_the_deadline, "mine sync underpaid_batch", Ending.DESERTED, "expiry"),
    (an_expired_coin_only_asks_for_a_round, "mine sync oversleep", Ending.DESERTED, "expiry"),
    (a_stuck_fee_coin_is_never_bumped, "mine sync stuck_spend siege", Ending.SETTLE, "expiry"),
    (the_soonest_coins_pay, "mine sync dying_dust sync pay_self wait", Ending.DESERTED, "expiry"),
    (
        the_hosts_clock_dates_a_coin,
        "fast_clock restart refresh_all wait mine sync right_clock restart",
        Ending.DESERTED,
        "expiry",
    ),
    (a_row_is_believed, "flipped_bit", Ending.SETTLE, "damage"),
    (the_mirror_keeps_its_first_copy, "send wait restore sync repeat", Ending.SETTLE, "paid_once"),
    (health_ignores_deadlines, "mine sync spend_the_reserve", Ending.DESERTED, "warning"),
]


@pytest.mark.parametrize(
    ("bug", "steps", "ending", "invariant"), BUGS, ids=[each[0].__name__ for each in BUGS]
)
def test_it_is_caught_where_the_real_code_passes(monkeypatch, bug, steps, ending, invariant):
    schedule = story(steps, ending, MIRRORED if "restore" in steps else 1)
    sound = play(schedule)
    assert sound.violation is None
    owed = (name.startswith(("owed", "unswept")) for name in sound.tally.deadlines)
    assert invariant != "expiry" or any(owed)
    bug(monkeypatch.setattr)
    caught = play(schedule).violation
    assert caught and caught.invariant == invariant, caught
