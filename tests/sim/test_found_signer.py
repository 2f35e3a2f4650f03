"""Bugs that the simulator found between a node and its signer."""

import pytest

from arknode import OperationFailed
from arknode.adapters.transport import Request
from arknode.sim.transport import Fault
from tests.books import assert_at_rest
from tests.signing.conftest import cold, hot

__all__ = ["cold", "hot"]


def new_checkpoints(world, cold, hot):
    world.operator.configure(checkpoint_delay=world.operator.settings.checkpoint_delay + 512)
    cold.pin(hot.process.env.operator.terms())


def test_a_payment_that_the_operator_took_is_finished_after_new_terms(world, cold, hot, bob):
    hot.grant(50_000)

    def cut_off(seen):
        if isinstance(seen, Request) and seen.path.startswith("/v1/"):
            return Fault.LOSE_REPLY if seen.path == "/v1/tx/submit" else Fault.LOSE
        return None

    hot.process.intercept = cut_off
    payment = hot.send(bob.address(), 7_000)
    assert world.run_until(lambda: world.operator.records.unfinished)
    hot.process.intercept = None
    new_checkpoints(world, cold, hot)
    assert payment.result(600).amount == -7_000
    world.settle()
    assert (bob.balance().spendable, hot.balance().spendable) == (7_000, 43_000)
    assert_at_rest(hot)


def test_a_checkpoint_script_that_was_never_pinned_is_still_refused(world, cold, hot, bob):
    hot.grant(50_000)
    new_checkpoints(world, cold, hot)
    world.operator.configure(checkpoint_delay=world.operator.settings.checkpoint_delay + 512)
    hot.sync()
    with pytest.raises(OperationFailed, match="no replacement"):
        hot.send(bob.address(), 7_000).result(600)
    assert hot.balance().spendable == 50_000
