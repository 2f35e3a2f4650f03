"""Change that only its owner could get into a block was taken for an exit's fee coin."""

import pytest

from arknode.actors.policy import BLOCK
from arknode.protocol.tx import Tx
from arknode.sim.run import HOUR
from tests.actors.exit.scenes import finish, mine, strand
from tests.actors.exit.test_fee_coins import PAYEE, fee_alert
from tests.books import paid_onchain


def raised_but_never_sent(world, **how):
    node = world.wallet("alice")
    strand(world, node, 100_000)
    payment = node.spend_onchain(PAYEE, 1_000, broadcast="never", **how)
    payment.wait()
    node.bump(payment, fee_rate=3)
    return node, payment, lambda: broadcast(world, payment)


def built_on_one_that_must_be_sent_again(world):
    node = world.wallet("alice")
    strand(world, node, 100_000)
    payment = node.spend_onchain(PAYEE, 600, broadcast="never")
    broadcast(world, payment)
    node.sync()
    node.spend_onchain(PAYEE, 400).wait()
    world.chain.evict(payment.txid)
    return node, payment, lambda: broadcast(world, payment)


def held_for_approval(world):
    cold = world.signer("cold")
    node = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    node.sync()
    strand(world, node, 100_000)
    cold.set_limits(max_payment=500)
    return node, node.spend_onchain(PAYEE, 1_000), lambda: cold.decide(cold.held()[0].id)


def broadcast(world, payment):
    world.chain.submit_package([Tx.parse(payment.wait().raw_tx)])


SCENES = [raised_but_never_sent, built_on_one_that_must_be_sent_again, held_for_approval]


@pytest.mark.parametrize("scene", SCENES)
def test_health_names_the_spend_that_holds_up_the_fee_coin(world, scene):
    node, payment, release = scene(world)
    world.run(90)
    assert "the wallet has 0:" in fee_alert(node) and payment.id in fee_alert(node)
    release()
    world.run(90)
    node.sync()
    assert fee_alert(node) == ""
    exit = node.exit(all=True)
    finish(world, node)
    assert exit.status == "successful" and paid_onchain(world, PAYEE) == 1_000


@pytest.mark.parametrize("remedy", ["send it", "bring a coin"])
def test_an_exit_that_lacked_its_fee_coin_starts_within_a_block_of_having_one(world, remedy):
    node, _, release = raised_but_never_sent(world, use_reserve=True)
    (coin,) = node.vtxos()
    world.advance(coin.expires_at - world.now - 6 * HOUR)
    assert world.run_until(lambda: "exit_declined" in {e.code for e in node.events()}, 5 * HOUR)
    release() if remedy == "send it" else node.deposit(20_000, onchain=True)
    mine(world, node)
    world.run(BLOCK + 60)
    mine(world, node, blocks=2)
    assert world.chain.confirmations(coin.outpoint[:64]) and world.now < coin.expires_at


def staged(world):
    node = world.wallet("alice")
    strand(world, node, 100_000)
    return node, node.spend_onchain(PAYEE, 1_000, external_signer=True), None


@pytest.mark.parametrize("scene", [staged, held_for_approval])
def test_an_unsigned_spend_gives_its_coin_to_an_exit_at_the_deadline(world, scene):
    node, payment, _ = scene(world)
    payment.wait()
    world.advance(node.vtxos()[0].expires_at - world.now - 12 * HOUR)
    assert payment.status == "pending"
    world.advance(6 * HOUR)
    assert world.run_until(lambda: world.chain.mempool(), 3 * HOUR)
    assert payment.movement.problem.code == "needed_for_exit"
    finish(world, node)
    assert node.balance().onchain > 148_000 and not paid_onchain(world, PAYEE)


def test_an_exit_under_way_takes_the_coin_only_once_it_is_urgent(world, alice):
    strand(world, alice, 100_000, fee_coins=[800, 50_000])
    (coin,) = alice.vtxos()
    payment = alice.spend_onchain(PAYEE, 1_000, external_signer=True)
    payment.wait()
    alice.exit(all=True).wait()
    world.chain.fee_rate = 10
    mine(world, alice, blocks=2)
    assert payment.status == "pending" and not world.chain.confirmations(coin.outpoint[:64])
    world.advance(coin.expires_at - world.now - 3 * HOUR)
    mine(world, alice, blocks=4)
    assert payment.movement.problem.code == "needed_for_exit"
    assert world.chain.confirmations(coin.outpoint[:64])
