"""Checks and scenes that tests of every flow share."""

import itertools
import os

from arknode import NotRunning
from arknode.protocol.address import onchain_address, onchain_script
from arknode.protocol.network import Network

DAY = 86_400
EVERY_COMMIT = bool(os.environ.get("ARKNODE_TEST_EVERY_COMMIT"))
SPREAD = 1 if EVERY_COMMIT else 3
"""The step of the longest sweeps. It is odd, so they stop both before effects and after."""


def outside_address(number=1):
    """An on-chain address of nobody in the test."""
    return onchain_address(b"\x00\x14" + number.to_bytes(20, "big"), Network.REGTEST)


def paid_onchain(world, address):
    return sum(
        coin.output.amount for coin in world.chain.utxos(onchain_script(address, Network.REGTEST))
    )


def assert_at_rest(node):
    """Nothing is pending or locked, and history adds up to the balance."""
    balance = node.balance()
    assert node.pending() == []
    assert balance.pending == 0
    assert all(not vtxo.holder for vtxo in node.vtxos())
    assert sum(movement.amount for movement in node.history(status="successful")) == balance.total


def retried(call):
    """Repeat a keyed call that a restart cut off, as a host program would."""
    try:
        return call()
    except NotRunning:
        return call()


def crash_at_every_commit(scene, flow, check, step=1):
    """Run `flow(node)` twice for each of its commits: restarting before its effects, and after.

    `scene()` gives a node, with `batch_size=1`, ready for the flow; it may be the same one each
    time. `check(node, result)` judges each run. Returns how many runs had a restart.
    With a `step`, only one run in that many is made.
    """
    points = ((commits, effects) for commits in itertools.count(1) for effects in (False, True))
    for count, (commits, effects_run) in enumerate(itertools.islice(points, 0, None, step)):
        node = scene()
        restarts = node.process.restarts
        node.process.crash_after(commits, effects_run=effects_run)
        result = flow(node)
        crashed = node.process.restarts > restarts
        node.process.crash_after(None)
        check(node, result)
        if not crashed:
            return count
    raise AssertionError("unreachable")


def assert_audited(node):
    audit = node.audit()
    assert audit.ok, audit.unowned + audit.problems
