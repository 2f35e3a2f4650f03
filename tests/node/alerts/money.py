"""The rows for coins, and work that does not get on."""

import re

from arknode.adapters.transport import Reply
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from tests.actors.recovery.test_recovery import custom_coin
from tests.books import DAY
from tests.node.alerts.table import (
    HOUR,
    MANUAL,
    chain_requests,
    funded,
    near_expiry_by,
    row,
    run,
    says,
)

# Coins.


@row("near_expiry")
def due(world):
    node = funded(world, policy=MANUAL)
    near_expiry_by(world, node, 3 * HOUR)
    run(node, (yield node), "refresh")


@row("near_expiry")
def due_and_prepared(world):
    node = funded(world, policy=MANUAL)
    near_expiry_by(world, node, 12 * HOUR)
    node.prepare(node.address(), 1_000)
    message = yield node
    run(node, message, "cancel")
    run(node, message, "refresh")


@row("near_expiry")
def due_with_the_operator_gone(world):
    node = funded(world, policy=MANUAL)
    node.deposit(20_000, onchain=True)
    world.operator.stop()
    near_expiry_by(world, node, 12 * HOUR)
    message = yield node
    assert "refresh`" not in message
    run(node, message, "exit")


@row("expired")
def expired(world):
    node = funded(world, policy=MANUAL)
    near_expiry_by(world, node, -2 * HOUR)
    run(node, (yield node), "refresh")
    assert node.balance().spendable == 50_000


@row("expired")
def expired_outside_the_balance(world):
    payer, node = world.wallet("payer"), world.wallet("alice", policy=MANUAL)
    coin = node.save_recovery_vtxo(*custom_coin(payer))
    payer.close(wait=False)
    world.advance(coin.expires_at - world.now + 60)
    says((yield node), coin.outpoint, "mark_recovery_spent")
    assert not node.health().ok
    node.mark_recovery_spent(coin.outpoint, "ab" * 32)


@row("recoverable")
def recoverable(world):
    yield from expired(world)


@row("no_fee_coin")
def no_fee_coin(world):
    node = funded(world)
    message = yield node
    address, sats = re.search(r"bcrt1\w+", message)[0], int(re.search(r"pay (\d+)", message)[1])
    world.chain.fund(onchain_script(address, Network.REGTEST), sats)
    node.sync()


# Work.


@row("dead_letters")
def dead_letter(world):
    node = world.wallet("alice")
    node.process.tell("root", node.process.env.operator.terms())
    world.run(60)
    message = yield node
    (letter,) = run(node, message, "dead-letters")["dead_letters"]
    says(message, "--drop SEQ")
    run(node, message, "dead-letters", "--drop", letter["seq"])


@row("operation_stuck")
def payment_to_an_absent_operator(world):
    node = funded(world)
    world.operator.stop()
    payment = node.send(node.address(), 1_000)
    world.run(90)
    run(node, (yield node), "trace")
    world.operator.start()
    payment.result()


@row("operation_postponed")
def refresh_of_a_young_coin(world):
    world.operator.configure(max_expiry_gap=6 * DAY)
    node = funded(world)
    node.refresh(all=True)
    world.run(30)
    run(node, (yield node), "cancel")


@row("unverified")
def unverifiable_payment(world):
    node = world.wallet("alice")
    node.process.intercept = chain_requests(Reply(404), "/tx/")
    node.grant(5_000)
    world.run(120)
    message = yield node
    node.process.intercept = None
    run(node, message, "sync")
    assert node.balance().total == 5_000
