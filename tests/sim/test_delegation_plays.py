"""The simulator's delegates really renew, and its judge tells a renewal that is booked wrongly."""

from dataclasses import replace

from arknode.actors.delegation import renewal
from arknode.sim.schedule import Schedule, Step
from arknode.sim.simulate import play

TRIP = Schedule(1, 1, (Step("use_delegate", 0, 5), Step("take_trip", 0, 1)))


def test_trip_is_covered_by_a_renewal():
    outcome = play(TRIP)
    assert outcome.violation is None and outcome.tally.operations["take_trip"] == 1


def test_renewal_that_is_booked_as_another_kind_is_found(monkeypatch):
    finish = renewal.ledger.finish

    def misbook(turn, action):
        is_renewal = "by the delegate" in action.note
        return finish(turn, replace(action, kind=renewal.Kind.FORWARD) if is_renewal else action)

    monkeypatch.setattr(renewal.ledger, "finish", misbook)
    assert play(TRIP).violation.invariant == "delegation"
