"""For each alert: how it comes about, and the remedy in its text, followed.

A row is a generator. It yields the wallet once the alert should stand, and is sent the message.
Then it does what that says. If the remedy leads to another wallet, it yields that.
"""

import re
import shlex
from dataclasses import replace
from unittest import mock

from arknode import Policy
from arknode.cli import session
from arknode.sim.transport import Delivery
from tests.node.cli.shell import arknode

HOUR = 3600
MANUAL = Policy(automatic=False)
ROWS = {}


def row(code):
    def add(scene):
        ROWS[scene.__name__] = code, scene
        return scene

    return add


def run(node, message, verb, *more):
    """Type the command that the message gives, into the real command line."""
    (command,) = re.findall(rf"`arknode ({verb}\b[^`]*)`", message)
    with mock.patch.multiple(session, _open=lambda _: node, close=lambda _: None):
        result = arknode("--dir", node.directory, "--json", *shlex.split(command), *more)
    assert result.status == 0, result
    return result.json


def says(message, *phrases):
    assert all(phrase in message for phrase in phrases), message


def funded(world, name="alice", **options):
    node = world.wallet(name, **options)
    node.grant(50_000)
    return node


def near_expiry_by(world, node, seconds):
    world.advance(node.vtxos()[0].expires_at - world.now - seconds)
    node.sync()


def announce(node, **changes):
    """The operator's terms are these from now on, until a restart."""
    operator = node.process.env.operator
    terms = replace(operator.terms(), **changes)
    operator.terms = lambda: terms
    node.sync()


def chain_requests(answer, *parts):
    def intercept(request):
        asks_chain = not isinstance(request, Delivery) and not request.path.startswith("/v1/i")
        hit = asks_chain and any(part in request.path for part in parts)
        return answer if hit else None

    return intercept
