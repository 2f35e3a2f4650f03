"""Paying what the operator asks by its own dates, and no more."""

import pytest

from arknode.actors.policy import Policy
from arknode.devnet.profile import MAINNET
from arknode.messages.vtxo import Amend
from arknode.protocol.fees import FeePrograms
from arknode.protocol.tx import TxOut
from tests.actors.round.scenes import assert_settled, relay
from tests.books import DAY

HOUR = 3_600
BY_AGE = MAINNET.settings.fees


def paid_to_operator(world):
    return [intent.fee for intent in world.operator.records.intents.values()]


@pytest.fixture(autouse=True)
def by_age(world):
    world.operator.configure(fees=BY_AGE)


def test_coin_paid_while_the_node_was_off_is_as_old_as_the_operator_says(world, alice):
    alice.process.kill()
    world.operator.grant([TxOut(10_000_000, alice.script())])
    world.advance(2 * DAY)
    alice.process.start()
    alice.sync()
    assert alice.refresh(all=True, dry_run=True).fee == 0
    assert alice.refresh(all=True).result().fee == 0


def test_wrong_stored_date_is_put_right_before_anything_is_paid(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    (coin,) = alice.grant(1_000_000)
    world.advance(2 * DAY)
    relay(alice, coin, Amend(listed_birth=int(world.now)))
    operation = alice.refresh(all=True)
    assert operation.fee == 2_000
    assert (operation.result().fee, paid_to_operator(world)[-1]) == (0, 0)


def test_fee_of_several_coins_is_rounded_up_once(alice):
    alice.grant(10_001, 10_001, 10_001)
    assert alice.refresh(all=True).result().fee == 61
    assert_settled(alice, 30_003 - 61)


def test_fee_that_is_about_to_rise_is_not_paid_early(world, alice):
    world.operator.configure(fees=FeePrograms(f"now() < {world.now + 45:.1f} ? 10.0 : 900.0"))
    alice.grant(50_000)
    assert alice.refresh(all=True).result().fee == 10


def test_fee_that_rises_by_the_second_is_met_at_the_next_try(world, alice):
    world.operator.configure(fees=FeePrograms("(now() - birth) * 2.0"), error_details=False)
    alice.grant(50_000)
    operation = alice.refresh(all=True)
    world.clock.advance(5)
    assert operation.result().fee == paid_to_operator(world)[-1] < 200


@pytest.mark.rule("V4")
@pytest.mark.parametrize(("paid_with", "fee", "renewed_with"), [(40, 0, 16), (26, 1_998, 24)])
def test_automatic_refresh_waits_for_a_free_moment_only_if_that_is_safe(
    world, alice, bob, paid_with, fee, renewed_with
):
    alice.grant(1_000_000)
    expiry = alice.vtxos()[0].expires_at
    world.advance(expiry - paid_with * HOUR - world.now)
    alice.send(bob.address(), 1_000).result()
    bob.process.kill()
    while not alice.history(kind="refresh"):
        assert alice.balance().spendable == 999_000
        world.advance(HOUR / 2)
        world.run(2)
    (refresh,) = alice.history(kind="refresh")
    assert (refresh.status, refresh.fee) == ("successful", fee)
    assert (expiry - refresh.created_at) / HOUR == pytest.approx(renewed_with, abs=0.6)


def test_key_rotation_waits_for_a_free_moment_with_the_coin_spendable(world, alice):
    alice.grant(1_000_000)
    world.operator.rotate_signer(int(world.now + 3 * DAY))
    alice.sync()
    (forward,) = alice.pending()
    assert (forward.problem.code, alice.balance().spendable) == ("cheaper_later", 1_000_000)
    world.advance(1.01 * DAY)
    assert alice.operation(forward.id).result().fee == 0


def test_operator_terms_show_limits_and_what_things_cost(world, alice):
    alice.grant(1_000)
    terms = alice.operator_terms()
    assert terms.example_fees == {"board": 0, "refresh_new": 200, "refresh_due": 0, "leave": 200}
    assert terms.fee_programs["offchain_input"] == BY_AGE.offchain_input
    assert (terms.batch_lifetime, terms.dust, terms.max_vtxo) == (604_672, 330, None)
