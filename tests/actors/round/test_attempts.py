"""Past the point of no return."""

from dataclasses import replace

import pytest

from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import Refused
from arknode.messages.round_state import Acked, Waiting
from arknode.messages.vtxo import Amend
from arknode.protocol.fees import FeePrograms
from arknode.sim.transport import Fault
from arknode.storage.actions import CLAIMS
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, SPENDERS
from arknode.storage.coins import VTXOS
from arknode.storage.receiver import INCOMING
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.wallet import EVENTUALITIES
from tests.actors.round.scenes import (
    AMOUNT,
    FORFEITS,
    REGISTER,
    amounts,
    assert_settled,
    calls,
    expire,
    failed_rounds,
    prepare,
    relay,
    run_to,
    spoil,
    watch_total,
    withheld,
)
from tests.books import DAY, outside_address, paid_onchain
from tests.probes import rows, warnings

pytestmark = pytest.mark.rule("R10")
FLOWS = ["board", "refresh", "leave"]


@pytest.mark.rule("R11", "G11", "FF16")
@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("winner", [0, 1, "a later one"])
def test_whichever_attempt_confirms_is_adopted_and_the_rest_are_forgotten(
    world, alice, flow, winner
):
    operation = withheld(world, alice, flow, attempts=2)
    totals, left = watch_total(alice), 0 if flow == "leave" else AMOUNT
    txids = [tx.txid for tx in world.operator.withheld]
    assert "coins stay locked" in operation.movement.waiting_for
    assert alice.balance().pending == AMOUNT
    assert set(txids) <= rows(alice, COMMITMENTS).keys()

    world.operator.faults.clear()
    if winner != "a later one":
        world.operator.publish_withheld(txids[winner])
    txid = operation.result().txid
    assert txid not in txids if winner == "a later one" else txid == txids[winner]
    world.run(60)
    assert_settled(alice, left)
    assert totals <= {AMOUNT, left}
    assert paid_onchain(world, outside_address()) == AMOUNT - left
    assert [movement.kind for movement in alice.history()][:-1] == [flow]

    commitments, ancestors = rows(alice, COMMITMENTS).keys(), rows(alice, ANCESTORS)
    assert commitments & set(txids) <= {txid}
    assert all(row.ancestor.lifetimes.keys() <= commitments for row in ancestors.values())
    assert set(rows(alice, SPENDERS).values()) == ancestors.keys()
    assert all(vtxo.outpoint[:64] in ancestors for vtxo in alice.vtxos())
    assert rows(alice, EVENTUALITIES) == rows(alice, OPEN_ROUNDS) == {}


@pytest.mark.rule("G6")
def test_retries_slow_down_and_nothing_frees_the_coins(world, alice):
    operation = withheld(world, alice, "refresh")
    world.run(3600)
    assert 10 <= calls(alice, REGISTER) <= 14
    with pytest.raises(Refused, match="too late"):
        alice.cancel(operation)
    alice.process.restart()
    alice.sync()
    assert (operation.status, alice.balance().pending) == ("pending", AMOUNT)


def test_batch_whose_end_was_not_heard_gets_two_sessions_even_from_a_user_who_syncs(world, alice):
    start = prepare(alice, "refresh")
    world.operator.faults.withhold_commitment = True
    spoil(alice, "batchFailed", Fault.CUT)
    start().wait()
    alice.sync()
    world.run(55)
    assert calls(alice, REGISTER) == 1
    world.run(5.5)
    assert calls(alice, REGISTER) == 2


def test_coins_go_free_once_every_attempt_has_lost_an_input(world, alice):
    start = prepare(alice, "refresh")
    spoil(alice, FORFEITS, Fault.LOSE, times=3)
    operation = start()
    run_to(world, alice, Waiting)
    lost = operation.txid
    alice.process.kill()
    bob = world.wallet("bob")
    prepare(bob, "refresh")().result()  # The operator puts the same coin into these batches.
    alice.process.start()
    assert operation.result().txid != lost
    assert [(a.txid, a.dead) for a in failed_rounds(alice)[0].attempts] == [(lost, True)]
    assert lost not in rows(alice, COMMITMENTS)
    assert_settled(alice, AMOUNT)


def test_confirmation_that_was_lost_to_crashes_is_heard_again(world, alice, monkeypatch):
    world.expect_dead_letters("round/*")
    start = prepare(alice, "refresh")
    with monkeypatch.context() as broken:
        broken.setattr("arknode.actors.round.booking.adopt", lambda *_: 1 / 0)
        operation = start()
        world.run(100)
    assert operation.status == "pending"
    operation.result()
    assert_settled(alice, AMOUNT)


@pytest.mark.rule("V13")
def test_coin_whose_batch_went_unheard_may_still_exit_before_it_expires(world, alice):
    (coin,) = alice.grant(AMOUNT)
    relay(alice, coin, Amend(dispute=Dispute(DisputeCause.CALLED_EXPIRED)))
    operation = alice.refresh([coin])
    run_to(world, alice, Acked)
    assert rows(alice, VTXOS)[coin].state.engaged
    world.operator.stop()
    world.run(100)
    assert operation.status == "pending"
    assert not rows(alice, VTXOS)[coin].state.engaged


def test_void_forfeit_is_no_proof_that_the_coin_is_spent(world, alice):
    operation = withheld(world, alice, "refresh")
    ((coin, held),) = rows(alice, VTXOS).items()
    vtxos = world.operator.records.vtxos
    vtxos.put(coin, replace(vtxos[coin], spent=True, spent_by=held.state.forfeits[0]))
    world.run(10)
    alice.sync(full=True)
    assert (operation.status, amounts(alice)) == ("pending", [AMOUNT])
    assert rows(alice, INCOMING) == {}
    assert coin in rows(alice, CLAIMS)
    assert "the chain shows no commitment" in operation.movement.problem.message


@pytest.mark.rule("V8")
def test_owner_is_warned_as_coins_with_a_forfeit_out_near_expiry(world, alice):
    withheld(world, alice, "refresh")
    world.advance(6.9 * DAY)
    assert "stuck_near_expiry" in warnings(alice)
    assert alice.vtxos()[0].state == "forfeiting"


def test_commitment_held_back_for_a_week_pays_coins_that_can_still_exit(world, alice):
    operation = withheld(world, alice, "board")
    alice.process.kill()
    world.advance(7.5 * DAY)
    world.operator.publish_withheld(world.operator.withheld[0].txid)
    world.settle()
    alice.process.start()
    operation.result()
    assert alice.vtxos()[0].expires_at > world.now + 6 * DAY


@pytest.mark.rule("W5", "FF13")
def test_deposit_stuck_behind_a_failed_batch_can_be_swept_after_its_timelock(world, alice):
    operation = withheld(world, alice, "board")
    expire(world, alice, days=91)
    alice.sync()
    assert [coin.state for coin in alice.onchain_coins()] == ["expired"]
    assert "sweep it back" in operation.movement.problem.message
    fee = alice.sweep().result().fee
    world.run(60)
    assert (operation.status, alice.balance().onchain) == ("failed", AMOUNT - fee)
    assert_settled(alice, AMOUNT - fee)


@pytest.mark.rule("FF12")
@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize(("winner", "fee"), [("first", 0), ("later", 700)])
def test_fee_raised_after_the_forfeits_is_paid_by_later_attempts(world, alice, flow, winner, fee):
    operation = withheld(world, alice, flow)
    world.operator.configure(fees=FeePrograms("700.0", "700.0"))
    assert world.run_until(lambda: len(world.operator.withheld) == 2)
    world.operator.publish_withheld(world.operator.withheld[winner == "later"].txid)
    movement = operation.result()
    left = 0 if flow == "leave" else AMOUNT - fee
    assert movement.fee == fee
    assert sum(payment.amount for payment in movement.payments) == AMOUNT - fee - left
    assert paid_onchain(world, outside_address()) == AMOUNT - fee - left
    world.run(60)
    assert_settled(alice, left)


@pytest.mark.rule("FF12")
def test_fee_raised_over_the_cap_after_the_forfeits_is_not_paid(world, alice):
    operation = withheld(world, alice, "refresh", max_fee=699)
    world.operator.faults.clear()
    world.operator.configure(fees=FeePrograms("700.0"))
    world.run(100)
    assert operation.movement.problem.code == "fee_too_high"
    world.operator.configure(fees=FeePrograms("699.0"))
    assert operation.result().fee == 699
