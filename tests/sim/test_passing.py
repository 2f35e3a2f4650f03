"""A run skips only the time that can show nothing."""

from itertools import pairwise

import pytest

from arknode.actors.policy import BLOCK
from arknode.actors.vtxo import machine
from arknode.sim import exodus, promise
from arknode.sim.faults import FAULTS
from arknode.sim.run import HOUR
from arknode.sim.schedule import Ending
from arknode.sim.simulate import play
from arknode.sim.strangers import give
from tests.sim.stories import story

pytestmark = pytest.mark.usefixtures("steady_steps")


def test_a_deep_coin_that_never_exits_is_watched_at_every_block_once_it_is_critical(monkeypatch):
    look, left = promise.look, []

    def noting(run):
        nearest = promise.deadlines(run, run.users[0])[:1]
        left.extend(each.expiry - run.world.now for each in nearest)
        look(run)

    monkeypatch.setitem(FAULTS, "deep", lambda run, user, _: give(run, user, [30_000], hops=6))
    monkeypatch.setattr(promise, "look", noting)
    monkeypatch.setattr(machine, "_outrank", lambda coin, *_: machine.Step(coin))
    outcome = play(story("deep mine sync withhold refresh_all wait", Ending.DESERTED))

    def longest_gap(top, bottom):
        return max(a - b for a, b in pairwise(left) if bottom * HOUR < b <= top * HOUR)

    assert outcome.violation.invariant == "expiry"
    assert longest_gap(22, 13) > HOUR
    assert longest_gap(12, 0) == pytest.approx(BLOCK)


def test_dust_that_cannot_exit_does_not_prolong_the_exits(monkeypatch):
    take, rounds = exodus._take_everything, []

    def noting(run, user):
        rounds.append(user.node)
        assert 330 in [coin.amount for coin in user.node.vtxos()]
        take(run, user)

    monkeypatch.setitem(FAULTS, "dust", lambda run, user, _: give(run, user, [330]))
    monkeypatch.setattr(exodus, "_take_everything", noting)
    assert play(story("dust mine sync", Ending.SUDDEN_EXIT)).violation is None
    assert len(rounds) == 1
