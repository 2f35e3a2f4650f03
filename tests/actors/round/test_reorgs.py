import pytest

from arknode.protocol.tx import TxOut
from arknode.storage.ancestry import COMMITMENTS
from tests.actors.round.scenes import (
    AMOUNT,
    amounts,
    assert_settled,
    boarded_then_reorged,
    confirmed_once,
    prepare,
    watch_total,
)
from tests.books import outside_address, paid_onchain
from tests.probes import rows, warnings

pytestmark = pytest.mark.rule("FF19")
FLOWS = ["board", "refresh", "leave"]


def spend_its_inputs(world, commitment):
    """The operator's next batch takes the coin that funded the lost one."""
    world.operator.grant([TxOut(AMOUNT, b"\x51\x20" + world.operator.keys.signer[-32:])])
    assert any(world.chain.outspend(txin.outpoint) for txin in commitment.inputs)


@pytest.mark.rule("R11", "V1", "G12", "FF16")
@pytest.mark.parametrize("flow", FLOWS)
def test_commitment_that_confirms_again_is_credited_once(world, alice, flow):
    operation, commitment = confirmed_once(world, alice, prepare(alice, flow))
    totals, left = watch_total(alice), 0 if flow == "leave" else AMOUNT
    world.chain.reorg(1, [commitment.txid])
    alice.sync()
    assert (operation.status, alice.balance().pending) == ("pending", AMOUNT)
    assert [vtxo.state for vtxo in alice.vtxos()] == ([] if flow == "board" else ["forfeiting"])

    world.run(50)
    world.chain.broadcast(commitment)
    world.chain.mine(6)
    alice.sync()
    assert operation.status == "successful"
    assert_settled(alice, left)
    assert (alice.balance().spendable, totals) == (left, {AMOUNT, left})
    assert [e.kind for e in alice.events() if e.operation == operation.id][1:] == [
        "reorged",
        "reconfirmed",
    ]


@pytest.mark.rule("R10")
@pytest.mark.parametrize("flow", ["refresh", "leave"])
def test_commitment_that_never_confirms_again_gives_the_old_coins_back(world, alice, flow):
    operation, commitment = confirmed_once(world, alice, prepare(alice, flow))
    old = operation.movement.inputs
    world.chain.reorg(1, [commitment.txid])
    spend_its_inputs(world, commitment)
    world.run(200)
    assert operation.status == "failed"
    assert tuple(vtxo.outpoint for vtxo in alice.vtxos()) == old
    assert (alice.vtxos()[0].state, paid_onchain(world, outside_address())) == ("live", 0)
    assert commitment.txid not in rows(alice, COMMITMENTS)
    assert sum(m.amount for m in alice.history(status="successful")) == alice.balance().total


def test_payments_from_a_commitment_that_died_are_written_off(world, alice, bob):
    operation, commitment = confirmed_once(world, alice, prepare(alice, "refresh"))
    alice.send(bob.address(), 20_000).result()
    world.chain.reorg(1, [commitment.txid])
    alice.sync()
    assert (alice.balance().spendable, alice.balance().pending) == (0, 30_000)

    spend_its_inputs(world, commitment)
    world.run(200)
    assert (operation.status, amounts(alice)) == ("failed", [AMOUNT])
    assert "commitment_dead" in warnings(alice)
    assert sum(m.amount for m in alice.history(status="successful")) == AMOUNT


def test_earlier_attempt_that_wins_a_reorg_is_adopted_in_its_place(world, alice):
    start = prepare(alice, "refresh")
    world.chain.auto_mine = False
    world.operator.configure(rebroadcast=False)
    world.operator.faults.withhold_commitment = True
    operation = start()
    assert world.run_until(lambda: world.operator.withheld)
    (first,) = world.operator.withheld
    world.operator.faults.clear()
    assert world.run_until(lambda: world.chain.transaction(operation.txid))
    world.chain.mine()
    second = operation.result().txid

    world.chain.reorg(1, [second])
    world.chain.broadcast(first)
    world.chain.mine(6)
    world.run(200)
    assert (operation.status, operation.txid) == ("successful", first.txid)
    assert_settled(alice, AMOUNT)


@pytest.mark.parametrize("returns", [True, False])
def test_deposit_reorged_with_its_commitment_is_pending_until_it_returns(world, alice, returns):
    operation, deposit, _ = boarded_then_reorged(world, alice)
    world.run(200)
    assert (operation.status, alice.vtxos()) == ("pending", [])
    assert alice.history(status="successful") == []
    assert alice.balance().total == alice.balance().pending == AMOUNT
    assert "no longer in a block" in operation.movement.problem.message
    if returns:
        world.chain.broadcast(deposit)
        world.chain.auto_mine = True
        operation.result()
        world.run(60)
        assert_settled(alice, AMOUNT)
        assert alice.balance().spendable == AMOUNT


def test_deposit_reorged_before_its_round_boards_once_it_confirms_again(world, alice):
    world.chain.auto_mine = False
    alice.deposit(AMOUNT)
    world.chain.mine()
    operation = alice.board()
    world.chain.reorg(1, remine=False)
    world.run(100)
    assert operation.movement.waiting_for == "the deposit to confirm"
    world.chain.auto_mine = True
    operation.result()
    assert_settled(alice, AMOUNT)
