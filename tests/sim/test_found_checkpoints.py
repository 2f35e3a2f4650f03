"""A checkpoint is the operator's to take, unless every input of its payment reaches the chain."""

import re

import pytest

from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, TxOut
from arknode.sim.simulate import draw, play
from tests.actors.round.scenes import calls, expire
from tests.books import DAY, assert_audited
from tests.sim.test_found import lose

FINALIZE = "/v1/tx/finalize"


def pay_with_an_old_crumb(world, alice, bob, lost):
    """The operator takes the payment, and the node sleeps until the crumb has been swept."""
    alice.deposit(20_000, onchain=True)
    (crumb,) = alice.grant(500)
    world.advance(3 * DAY)
    (large,) = alice.grant(50_000)
    path = [Tx.from_hex(each.hex) for each in alice.export_exit([large])]
    alice.process.intercept = lose(*lost)
    payment = alice.send(bob.receive(), 20_000, vtxos=[crumb, large])
    while not world.operator.records.unfinished:
        assert alice.process.work() or world.step() or world.tick()
    if lost:
        world.run(5)
    alice.process.kill()
    world.advance(5 * DAY)
    world.chain.mine_block(path)
    world.settle()
    assert world.operator.records.vtxos[Outpoint(crumb)].swept
    alice.process.intercept = None
    alice.process.start()
    return payment, large


@pytest.mark.parametrize("signed", [False, True])
def test_no_checkpoint_leaves_for_a_payment_that_cannot_reach_the_chain(world, alice, bob, signed):
    payment, large = pay_with_an_old_crumb(world, alice, bob, [FINALIZE] if signed else [])
    world.run(120)
    assert (payment.status, payment.movement.problem.code) == ("pending", "inputs_gone")
    leaving = alice.exit([large])
    for _ in range(8):
        world.advance(DAY / 4)
        alice.sync()
    assert leaving.status == "successful"
    assert (payment.status, payment.movement.problem.code) == ("failed", "exit_overtaken")
    assert bool(calls(alice, FINALIZE)) == signed
    assert alice.balance().onchain > 65_000
    assert not alice.pending()
    assert_audited(alice)


def test_a_checkpoint_waits_until_every_input_is_in_a_block(world, alice, bob):
    alice.deposit(20_000, onchain=True)
    alice.deposit(20_000, onchain=True)
    alice.grant(10_000)
    alice.send(bob.receive(), 1_000).result()
    (deep,), (large,) = [coin.outpoint for coin in alice.vtxos()], alice.grant(50_000)
    alice.process.intercept = lose(FINALIZE)
    payment = alice.send(bob.receive(), 20_000, vtxos=[deep, large])
    assert payment.wait().stage == "committed"
    world.chain.auto_mine = False
    alice.exit([large])
    for _ in range(10):
        world.run(70)
        if any(world.chain.outspend(Outpoint(at)) for at in (deep, large)):
            assert all(world.chain.confirmations(Outpoint(at).txid) for at in (deep, large))
        world.chain.mine()
    assert payment.status == "successful"


def stall_with_a_crumb(world, alice, bob, assets=False):
    """The payment is signed and never finalized, and its small input has 2.4 hours left."""
    gift = TxOut(330, alice.script())
    crumb = (
        world.operator.issue(gift, 500) if assets else world.operator.grant([gift])[0]
    ).outpoint
    alice.sync()
    expire(world, alice, 3)
    (large,) = alice.grant(50_000)
    alice.process.intercept = lose(FINALIZE)
    if assets:
        (asset,) = (asset for coin in alice.vtxos() for asset in coin.assets)
        payment = alice.assets.send(bob.address(), 100, asset=asset)
    else:
        payment = alice.send(bob.receive(), 20_000, vtxos=[crumb, large])
    assert payment.wait().stage == "committed"
    assert set(payment.movement.inputs) == {crumb, large}
    world.operator.stop()
    bob.process.kill()
    expire(world, alice, 3.9)
    return payment, large


@pytest.mark.parametrize("assets", [False, True])
def test_a_payment_is_published_before_its_smallest_input_expires(world, alice, bob, assets):
    world.chain.fee_rate = 3  # Each step of that input costs more than it holds.
    alice.deposit(30_000, onchain=True)
    payment, _ = stall_with_a_crumb(world, alice, bob, assets)
    world.run(6_000)
    assert world.chain.confirmations(payment.movement.txid)
    assert payment.status == "successful"
    assert_audited(alice)


def test_health_counts_the_payment_that_hangs_on_a_small_input(world, alice, bob):
    payment, large = stall_with_a_crumb(world, alice, bob)
    world.run(4_000)
    alerts = {alert.code: alert for alert in alice.health().alerts}
    assert alerts["near_expiry"].level == "critical"
    assert f"exit --vtxo {large}" in alerts["near_expiry"].message
    asked = re.search(r"pay (\d+) sat", alerts["no_fee_coin"].message)
    alice.deposit(int(asked[1]), onchain=True)
    world.run(1_200)
    assert world.chain.confirmations(payment.movement.txid)


def test_an_exit_waits_for_no_checkpoint_while_another_of_its_payment_runs_out():
    assert play(draw(1168, like="mainnet")).violation is None
