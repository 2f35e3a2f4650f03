"""Alerts of a node whose keys are with a signer."""

import re

from tests.node.alerts.table import row, says


def pair(world):
    cold = world.signer("cold")
    hot = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    hot.grant(50_000)
    return cold, hot


@row("signer_unreachable")
def signer_away(world):
    cold, hot = pair(world)
    cold.kill()
    world.run(31)
    says((yield hot), "`arknode signer serve`")
    cold.start()
    world.run(31)


@row("signer_outdated")
def signer_has_old_terms(world):
    cold, hot = pair(world)
    world.operator.rotate_signer(int(world.now) + 10**7)
    hot.sync()
    world.run(31)
    says((yield hot), "`arknode signer pin`")
    cold.pin(hot.process.env.operator.terms())
    world.run(61)


@row("awaiting_approval")
def payment_is_held(world):
    cold, hot = pair(world)
    hot.send(world.wallet("bob").address(), 5_000).wait()
    cold.decide(re.search(r"`arknode signer approve (\w+)`", (yield hot))[1])
    world.run(5)
