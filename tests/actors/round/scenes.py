"""Looking into a simulated node's rounds, and spoiling its connection."""

import json

import pytest

from arknode import OperationFailed
from arknode.adapters.transport import Request
from arknode.messages.round_state import Failed
from arknode.messages.vtxo import MANAGER, Relay
from arknode.sim.transport import Delivery
from arknode.storage.actions import CLAIMS
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.rounds import ENDED_ROUNDS, OPEN_ROUNDS
from tests.books import DAY, assert_at_rest, outside_address
from tests.probes import rows

FORFEITS = "/v1/batch/submitForfeitTxs"
REGISTER = "/v1/batch/registerIntent"
AMOUNT = 50_000


def phases(node):
    return [type(round.phase) for round in rows(node, OPEN_ROUNDS).values()]


def run_to(world, node, phase):
    """Stop at the commit that enters the phase, before its effects have run."""
    process, end = node.process, world.now + 600
    while phase not in phases(node):
        assert world.now < end
        if not (process.commit() or process.work() or process.listen() or world.step()):
            world.clock.advance(0.25)


def failed_rounds(node):
    return [round for round in rows(node, ENDED_ROUNDS).values() if round.phase == Failed()]


def relay(node, outpoint, event):
    return node.process.ask(MANAGER, Relay(((outpoint, event),)))


def amounts(node):
    return sorted(vtxo.amount for vtxo in node.vtxos())


def failure(operation):
    with pytest.raises(OperationFailed) as caught:
        operation.result()
    return caught.value


def calls(node, path):
    return node.process.transports[0].requests[path]


def batch_traffic(subject):
    """The path of a round's request, or the name of one of its events."""
    if not subject.path.startswith("/v1/batch/"):
        return None
    if isinstance(subject, Delivery):
        return next(iter(json.loads(subject.frame.data)))
    return subject.path if isinstance(subject, Request) else None


def spoil(node, what, fault, times=1):
    """Returns the list of what was spoilt."""
    hits = []

    def intercept(subject):
        if len(hits) < times and batch_traffic(subject) == what:
            hits.append(subject)
            return fault
        return None

    node.process.intercept = intercept
    return hits


def watch_total(node):
    """Returns the set of the totals that the balance shows after each commit from now on."""
    totals, commit = set(), type(node.process).commit

    def observed():
        before = node.process.commits
        worked = commit(node.process)
        if node.process.commits != before:
            balance = node.balance()
            assert min(balance) >= 0
            totals.add(balance.total)
        return worked

    node.process.commit = observed
    return totals


def assert_settled(node, total):
    """At rest, and with nothing left over from an attempt."""
    assert_at_rest(node)
    assert node.balance().total == total
    assert rows(node, CLAIMS) == {}
    assert all(commitment.block for commitment in rows(node, COMMITMENTS).values())


def expire(world, node, days=7.1):
    """Stop the node until its coins have expired."""
    node.process.kill()
    world.advance(days * DAY)
    node.process.start()


def prepare(node, flow):
    """Fund the node for the flow. Returns the call that starts it."""
    if flow == "board":
        node.deposit(AMOUNT)
        return node.board
    coins = node.grant(AMOUNT)
    if flow == "refresh":
        return lambda **options: node.refresh(coins, **options)
    return lambda **options: node.leave(outside_address(), coins, **options)


def withheld(world, node, flow, attempts=1, **options):
    """An operation whose batches failed after it had signed everything."""
    start = prepare(node, flow)
    world.operator.faults.withhold_commitment = True
    operation = start(**options)
    assert world.run_until(lambda: len(world.operator.withheld) == attempts)
    world.settle()
    return operation


def confirmed_once(world, node, start):
    world.chain.auto_mine = False
    world.operator.configure(rebroadcast=False)
    operation = start()
    operation.wait()
    assert operation.status == "pending"
    world.chain.mine()
    operation.result()
    return operation, world.chain.transaction(operation.txid).tx


def boarded_then_reorged(world, node):
    world.chain.auto_mine = False
    deposit = world.chain.transaction(node.deposit(AMOUNT).txid).tx
    world.chain.mine()
    operation, commitment = confirmed_once(world, node, node.board)
    world.chain.reorg(2, [deposit.txid, commitment.txid])
    return operation, deposit, commitment
