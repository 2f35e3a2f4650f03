"""Alerts about webhooks."""

import shutil

from arknode.sim.transport import Reply
from tests.actors.test_webhooks import URL, Receiver, events
from tests.node.alerts.table import row, run, says


def refusing(world, status):
    node = world.wallet("alice")
    receiver = Receiver(node)
    receiver.reply = Reply(status)
    node.grant(50_000)
    world.run(90)
    message = yield node
    says(message, f"answered {status}")
    assert (len(receiver.tried) == 1) == (status == 410)
    receiver.reply = Reply(204)
    run(node, message, "webhook retry")
    world.settle()
    assert receiver.accepted == events(node)


@row("webhook_lagging")
def endpoint_down(world):
    yield from refusing(world, 503)


@row("webhook_gone")
def endpoint_gone(world):
    yield from refusing(world, 410)


@row("webhook_secret_missing")
def secret_lost(world):
    node = world.wallet("alice")
    receiver = Receiver(node)
    shutil.rmtree(node.directory / "webhooks")
    node.grant(50_000)
    world.settle()
    message = yield node
    says(message, "--after 0")
    run(node, message, "webhook remove")
    receiver.secret = node.webhooks.add("shop", URL, after=0).secret
    world.settle()
    assert receiver.accepted == events(node)
