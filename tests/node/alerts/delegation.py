"""Alerts about the wallet's delegate."""

from tests.actors.delegation.scenes import delegated
from tests.node.alerts.table import near_expiry_by, row, run, says


@row("delegate_unreachable")
def delegate_down(world):
    delegated(world, node := world.wallet("alice"), 50_000).kill()
    node.delegation.flush()
    message = yield node
    run(node, message, "delegate use", world.delegate("other").url)


@row("delegate_changed")
def delegate_has_a_new_key(world):
    url = delegated(world, node := world.wallet("alice"), 50_000).url
    other = world.delegate("other", url=url)
    node.delegation.flush()
    message = yield node
    says(message, other.key.hex())
    run(node, message, "delegate use", url)


@row("delegate_missed")
def delegate_lets_a_renewal_pass(world):
    delegate = world.delegate()
    delegate.forgets, node = True, world.wallet("alice")
    node.grant(50_000)
    node.delegation.use(delegate.url)
    near_expiry_by(world, node, 23 * 3600)
    message = yield node
    run(node, message, "delegate use", world.delegate("other").url)


@row("not_delegated")
def coin_cannot_pay_its_delegate(world):
    node = world.wallet("alice")
    node.grant(900)
    node.delegation.use(world.delegate(fee=500).url)
    message = yield node
    assert run(node, message, "delegate status")["problem"]["code"] == "amount_too_low"
    node.grant(50_000)
    node.delegation.flush()
