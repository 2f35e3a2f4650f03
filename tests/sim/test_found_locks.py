"""Bugs that the simulator found in what becomes of coins that were signed away."""

from dataclasses import replace

import pytest

from arknode import Policy
from arknode.messages.offboard import Signing
from arknode.messages.round_state import Acked, SignaturesSent
from arknode.protocol.tx import Tx, TxOut
from arknode.sim.transport import Fault
from tests.actors.offboard.scenes import TO, Wire, deny, reach
from tests.actors.round.scenes import FORFEITS, batch_traffic, calls, expire, run_to
from tests.actors.scanner.scenes import mine
from tests.books import DAY, assert_at_rest, assert_audited, outside_address, paid_onchain


def live(world, node, days):
    for _ in range(days * 2):
        world.advance(DAY / 2)
        world.run(5)
        node.sync()
        assert_audited(node)


def withheld_leave(world, node):
    world.operator.faults.withhold_commitment = True
    operation = node.leave(outside_address(), all=True)
    assert world.run_until(lambda: world.operator.withheld)
    world.operator.stop()
    world.operator.faults.clear()
    return operation


def publish(world, node, coin):
    world.chain.mine_block([Tx.from_hex(each.hex) for each in node.export_exit([coin])])
    world.operator.start()


@pytest.mark.rule("R10")
@pytest.mark.parametrize("lost", [50_000, 331], ids=["exited", "too_small_to_sweep"])
def test_a_round_that_lost_an_input_lets_the_others_be_reclaimed_at_expiry(world, alice, lost):
    (gone,), (other,) = alice.grant(lost), alice.grant(80_000)
    leave = withheld_leave(world, alice)
    publish(world, alice, gone)
    live(world, alice, 6)
    assert (leave.status, leave.movement.problem.code) == ("pending", "inputs_gone")
    assert [coin.holder for coin in alice.vtxos() if coin.outpoint == other] == [leave.id]
    live(world, alice, 3)
    assert (leave.status, leave.movement.problem.code) == ("failed", "inputs_gone")
    assert (alice.balance().spendable, paid_onchain(world, outside_address())) == (80_000, 0)


@pytest.mark.rule("R10", "R11")
def test_the_old_commitment_is_still_adopted_after_a_coin_was_freed(world, alice):
    (gone,), _ = alice.grant(50_000), alice.grant(80_000)
    leave = withheld_leave(world, alice)
    (commitment,) = world.operator.withheld
    publish(world, alice, gone)
    live(world, alice, 6)
    alice.process.intercept = lambda seen: Fault.LOSE if batch_traffic(seen) else None
    live(world, alice, 2)
    assert alice.balance().recoverable == 80_000
    world.operator.publish_withheld(commitment.txid)
    live(world, alice, 1)
    assert (leave.status, leave.movement.amount, alice.vtxos()) == ("successful", -80_000, [])
    assert_at_rest(alice)


@pytest.mark.rule("F7")
def test_an_offboard_that_slept_through_expiry_lets_its_coin_be_reclaimed(world, alice):
    alice.grant(80_000)
    wire = Wire(alice).set(finish=Fault.LOSE)
    offboard = alice.offboard(TO, all=True)
    reach(alice, offboard, Signing)
    expire(world, alice)
    wire.heal()
    world.run(120)
    live(world, alice, 1)
    assert (offboard.status, offboard.movement.problem.code) == ("failed", "inputs_gone")
    assert (alice.balance().spendable, paid_onchain(world, TO)) == (80_000, 0)
    assert_at_rest(alice)


@pytest.mark.rule("R10")
@pytest.mark.parametrize("mishap", ["none", "restart", "no_indexer"])
def test_a_leave_that_needed_no_forfeit_by_the_operators_date_is_known_to_have_paid(
    world, alice, mishap
):
    world.chain.auto_mine = False
    world.operator.grant([TxOut(80_000, alice.script())], confirmations=0)
    alice.process.kill()
    world.advance(4 * DAY)  # Its commitment confirms only now.
    world.chain.auto_mine = True
    alice.process.start()
    alice.sync()
    world.advance(3.5 * DAY)
    assert alice.sync().problems == () and alice.balance().spendable == 80_000
    leave = alice.leave(outside_address(), all=True)
    if mishap == "no_indexer":
        alice.process.intercept = lambda seen: Fault.LOSE if "/indexer/" in seen.path else None
    run_to(world, alice, Acked)
    alice.process.intercept = None
    if mishap == "restart":
        alice.process.work()
        alice.process.restart()
    else:
        while not paid_onchain(world, outside_address()):
            assert alice.process.work() or world.tick()
    world.run(300)
    assert (leave.status, paid_onchain(world, outside_address())) == ("successful", 80_000)
    assert_at_rest(alice)


@pytest.mark.rule("R10")
def test_stored_forfeits_stay_unsent_once_their_commitment_is_dead(world, alice, bob):
    alice.grant(80_000)
    refresh = alice.refresh(all=True)
    run_to(world, alice, SignaturesSent)
    alice.process.kill()
    world.run(120)
    bob.grant(10_000)  # Its commitment takes the operator's coin.
    world.chain.mine(6)
    alice.process.start()
    (late,) = [work for work in alice.process.effects if "SendForfeits" in repr(work)]
    alice.process.effects.remove(late)
    world.settle()
    late()
    assert calls(alice, FORFEITS) == 0
    assert refresh.result().amount == 0


@pytest.mark.rule("R10")
def test_a_leave_whose_coin_expires_during_its_batch_is_known_to_have_paid(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    alice.grant(80_000)
    world.advance(7 * DAY - 7_200)
    leave = alice.leave(outside_address(), all=True)
    run_to(world, alice, Acked)
    world.clock.advance(10_800)
    alice.process.work()
    alice.process.kill()
    world.run(5)
    assert paid_onchain(world, outside_address()) == 80_000
    alice.process.start()
    world.run(300)
    assert leave.status == "successful"
    assert_at_rest(alice)


@pytest.mark.rule("F7")
def test_an_offboard_ends_once_all_that_it_holds_is_too_small_to_sweep(world, alice):
    (crumb,), _ = alice.grant(331), alice.grant(80_000)
    offboard = deny(alice)
    world.operator.stop()
    publish(world, alice, crumb)
    live(world, alice, 9)
    assert (offboard.status, offboard.movement.problem.code) == ("failed", "inputs_gone")
    assert alice.balance().spendable == 80_000


@pytest.mark.rule("R10")
def test_a_leave_with_a_freed_coin_is_known_to_have_paid_while_the_old_round_waits(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    (gone,), (other,) = alice.grant(50_000), alice.grant(80_000)
    withheld_leave(world, alice)
    publish(world, alice, gone)
    live(world, alice, 8)
    leave = alice.leave(outside_address(2), [other])
    run_to(world, alice, Acked)
    alice.process.work()
    alice.process.kill()
    world.run(1_800)
    alice.process.start()
    world.run(300)
    assert (leave.status, paid_onchain(world, outside_address(2))) == ("successful", 80_000)


@pytest.mark.rule("R10")
@pytest.mark.parametrize("mishap", ["restart", "cut_stream"])
def test_a_leave_is_known_to_have_paid_although_nothing_showed_that_it_needed_no_forfeit(
    world, alice, mishap
):
    (coin,) = alice.grant(80_000)
    vtxos = world.operator.records.vtxos
    vtxos.put(coin, replace(vtxos[coin], swept=True))
    alice.process.intercept = lambda seen: Fault.LOSE if "/indexer/" in seen.path else None
    leave = alice.leave(outside_address(), all=True)
    run_to(world, alice, Acked)
    while alice.process.work():
        pass
    if mishap == "restart":
        alice.process.restart()
    else:
        alice.process.transports[0].cut_streams()
    alice.process.intercept = None
    world.run(300)
    assert (leave.status, paid_onchain(world, outside_address())) == ("successful", 80_000)
    assert_at_rest(alice)


def outlive_the_timelock(world, node):
    """The operator takes the signatures of a boarding, and is away until its deposit has lapsed."""
    assert world.run_until(lambda: world.operator.withheld)
    world.operator.stop()
    world.operator.faults.clear()
    world.advance(91 * DAY)
    world.operator.start()
    live(world, node, 2)


def test_a_deposit_whose_forward_never_boarded_is_swept_to_the_new_key(world):
    alice = world.wallet("alice", policy=Policy(forwarding_blocks=2))
    alice.deposit(40_000)
    alice.rotate()
    world.operator.faults.withhold_commitment = True
    for _ in range(40):
        if not alice.pending():
            mine(world, alice, 1)
    outlive_the_timelock(world, alice)
    assert [each.status for each in alice.history(kind="forward")] == ["successful", "failed"]
    assert alice.key_epochs()[0].amount == 0 and 39_800 < alice.balance().onchain < 40_000
    assert_at_rest(alice)


def test_a_deposit_whose_return_never_boarded_is_returned_on_chain(world, alice):
    deposit = alice.deposit(40_000)
    world.operator.faults.withhold_commitment = True
    returning = alice.return_deposit(deposit, outside_address())
    outlive_the_timelock(world, alice)
    assert returning.status == "successful"
    assert paid_onchain(world, outside_address()) == 40_000 - returning.movement.fee
    assert_at_rest(alice)


def test_a_return_whose_boarded_coin_expired_is_recovered_and_then_leaves(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    world.operator.configure(max_expiry_gap=6 * DAY)
    returning = alice.return_deposit(alice.deposit(40_000), outside_address())
    assert world.run_until(lambda: "next try" in returning.movement.waiting_for)
    alice.process.kill()
    world.advance(8 * DAY)
    alice.process.start()
    live(world, alice, 3)  # The recovered coin is too young to leave, for a day.
    assert (returning.status, paid_onchain(world, outside_address())) == ("successful", 40_000)
    assert_at_rest(alice)
