"""From the broadcast to finality: depth, eviction, loss, reorgs and exits."""

import pytest

from arknode import FundsLocked
from arknode.actors.policy import Policy
from arknode.adapters.transport import Reply
from arknode.messages.offboard import Broadcasting, Confirming, Registering, Settled
from arknode.protocol.network import Network
from arknode.protocol.onchain import Coin, send_all
from arknode.sim.transport import Fault
from arknode.sim.world import World
from tests.actors.offboard.scenes import (
    TO,
    Wire,
    assert_locked,
    assert_paid_once,
    checkpoint,
    fee_on,
    reach,
    states,
)
from tests.books import assert_at_rest

PAYOUT = 50_000 - fee_on(50_000)
REFUSED = Reply(400, b'sendrawtransaction RPC error: {"code":-26,"message":"mempool min fee"}')


@pytest.fixture
def world(tmp_path):
    with World(tmp_path, auto_mine=False) as made:
        made.operator.configure(rebroadcast=False)
        yield made


@pytest.fixture
def alice(world):
    """She waits for two blocks, as on mainnet."""
    node = world.wallet("alice", policy=Policy(test_offboard_confirmations=2))
    node.grant(50_000)
    return node


def mine(world, blocks):
    world.chain.mine(blocks)
    world.run(61)


def broadcast(node):
    operation = node.offboard(TO, all=True)
    operation.wait()
    node.process.world.run(1)
    return operation


def double_spend(world, tx):
    """The operator spends the coin that funded the transaction on something else."""
    coin = world.chain.coin(tx.inputs[0].outpoint)
    rival = send_all([Coin(coin.outpoint, coin.output)], world.operator.keys.wallet_script, 1)
    world.chain.mine_block([world.operator.offboards.context.wallet.sign(rival)])


@pytest.mark.rule("F8")
def test_mainnet_waits_for_two_blocks_and_elsewhere_the_mempool_is_enough(world, bob):
    depths = {network: Policy().offboard_depth(network) for network in Network}
    assert depths == {network: 2 if network.is_mainnet else 0 for network in Network}
    bob.grant(50_000)
    movement = bob.offboard(TO, all=True).wait()
    assert (movement.status, world.chain.confirmations(movement.txid)) == ("successful", 0)


@pytest.mark.rule("F8", "F9", "FF16")
def test_it_parks_with_its_txid_and_settles_at_the_second_block(world, alice):
    operation = alice.offboard(TO, all=True)
    waiting = operation.wait()
    assert (waiting.waiting_for, waiting.problem) == ("the offboard transaction to confirm", None)
    assert world.chain.transaction(waiting.txid).tx.serialize() == waiting.raw_tx
    mine(world, 1)
    assert alice.sync().pending == 1
    assert_locked(alice, 50_000)
    mine(world, 1)
    assert (operation.status, alice.vtxos()) == ("successful", [])
    assert type(checkpoint(alice, operation).phase) is Settled
    mine(world, 4)
    assert checkpoint(alice, operation) is None
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F8")
def test_sync_settles_at_once(world, alice):
    operation = broadcast(alice)
    for pending in (1, 0):
        world.chain.mine(1)
        assert alice.sync().pending == pending
    assert operation.status == "successful"


@pytest.mark.rule("F4")
@pytest.mark.parametrize(
    ("answer", "words"),
    [(REFUSED, "exit"), (Fault.LOSE, "no usable answer"), (Fault.LOSE_REPLY, "no usable answer")],
)
def test_failed_broadcast_parks_and_is_tried_again(world, alice, answer, words):
    operation = alice.offboard(TO, all=True)
    world.chain.evict(reach(alice, operation, Broadcasting).phase.txid)
    wire = Wire(alice).set(broadcast=answer)
    assert words in operation.wait().problem.message
    assert type(checkpoint(alice, operation).phase) is Broadcasting
    assert_locked(alice, 50_000)
    wire.heal()
    world.run(31)
    mine(world, 2)
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F8")
def test_evicted_transaction_is_broadcast_again(world, alice):
    operation = broadcast(alice)
    world.chain.evict(operation.txid)
    world.run(31)
    assert world.chain.transaction(operation.txid)
    mine(world, 2)
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F8")
def test_transaction_missing_for_an_hour_is_reported_lost_and_never_unlocks(world, alice, bob):
    operation = broadcast(alice)
    (coin,) = operation.movement.inputs
    wire = Wire(alice).set(broadcast=REFUSED)
    world.chain.evict(operation.txid)
    world.run(3_500)
    assert operation.movement.problem is None
    world.run(200)
    assert operation.movement.problem.code == "offboard_lost"
    assert "offboard_lost" in {event.code for event in alice.events()}

    world.advance(8 * 86_400)
    alice.process.restart()
    tries = len(wire.times("broadcast"))
    assert alice.sync().pending == 1
    assert len(wire.times("broadcast")) > tries
    assert (operation.movement.problem.code, states(alice)) == (
        "offboard_lost",
        [(50_000, "forfeiting")],
    )
    with pytest.raises(FundsLocked):
        alice.send(bob.address(), 1_000, vtxos=[coin])
    world.chain.mine_block([world.operator.records.offboards[operation.txid].tx])
    mine(world, 1)
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F8")
def test_lookup_error_is_pending_and_never_lost(world, alice):
    operation = alice.offboard(TO, all=True)
    reach(alice, operation, Confirming)
    wire = Wire(alice).set(lookup=Fault.LOSE)
    world.run(3_700)
    assert operation.movement.problem.code == "chain_unreachable"
    wire.heal()
    mine(world, 2)
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F8", "F9", "FF16", "FF19")
@pytest.mark.parametrize("dropped", [False, True])
def test_reorg_takes_the_success_back_and_frees_nothing(world, alice, dropped):
    operation = broadcast(alice)
    mine(world, 2)
    world.chain.reorg(2, [operation.txid] if dropped else [], remine=False)
    alice.sync()
    assert operation.status == "pending"
    assert_locked(alice, 50_000)
    mine(world, 2)
    assert_paid_once(alice, operation, PAYOUT)
    kinds = [event.kind for event in alice.events() if event.operation == operation.id]
    assert kinds == ["offboarded", "reorged", "reconfirmed"]


@pytest.mark.rule("F8")
def test_success_in_the_mempool_is_taken_back_while_the_transaction_is_gone(world, bob):
    bob.grant(50_000)
    operation = broadcast(bob)
    wire = Wire(bob).set(broadcast=REFUSED)
    world.chain.evict(operation.txid)
    assert bob.sync().pending == 1
    assert_locked(bob, 50_000)
    wire.heal()
    assert_paid_once(bob, operation, PAYOUT)


@pytest.mark.rule("F8")
def test_coins_of_a_double_spent_offboard_are_left_to_exit_and_never_spendable(world, alice):
    operation = broadcast(alice)
    tx = world.chain.transaction(operation.txid).tx
    world.chain.evict(tx.txid)
    double_spend(world, tx)
    mine(world, 4)
    assert (operation.status, states(alice)) == ("pending", [(50_000, "forfeiting")])
    mine(world, 1)
    assert operation.movement.problem.code == "offboard_input_not_spendable"
    assert (operation.status, checkpoint(alice, operation)) == ("failed", None)
    assert "exit" in operation.movement.problem.message
    assert alice.vtxos()[0].dispute
    assert_locked(alice, 50_000)


@pytest.mark.parametrize("stuck_at", ["vtxos", "prepare", "finish"])
def test_user_can_exit_from_under_a_stuck_offboard(tmp_path, stuck_at):
    with World(tmp_path / "mining") as world:
        node = world.wallet("carol")
        node.grant(50_000)
        node.deposit(20_000, onchain=True)
        operation = node.send_onchain(TO, 35_000)
        reach(node, operation, Registering)
        wire = Wire(node).set(**{stuck_at: Fault.LOSE})
        operation.wait()
        leaving = node.exit(operation.outputs[:1])
        if stuck_at != "vtxos":
            wire.heal()
        sent = len(wire.times("finish"))
        world.run(120)
        assert operation.status == ("failed" if stuck_at == "prepare" else "pending")
        world.advance(2 * 86_400)
        leaving.result()
        node.sync()
        assert (operation.status, len(wire.times("finish"))) == ("failed", sent)
        # The change shares a transaction with the coin that left, and so comes on chain too.
        assert node.balance().onchain == node.balance().total > 65_000
        assert_at_rest(node)
