"""Each flow, with a restart after every one of its commits."""

import contextlib
import itertools

import pytest

from arknode import NotRunning, Refused
from arknode.messages.coins import Purpose
from arknode.protocol.tx import Tx
from tests.actors.onchain.scenes import (
    WORDS,
    fund,
    fund_key,
    mine,
    paper_key,
    rival_spend,
    signed_elsewhere,
    timers,
)
from tests.books import (
    assert_at_rest,
    assert_audited,
    crash_at_every_commit,
    outside_address,
    paid_onchain,
    retried,
)

pytestmark = pytest.mark.rule("G1", "G2", "G11", "G12", "FF16")


@pytest.fixture
def node(world):
    """Audited each time that it dies."""
    node = world.wallet("alice", mnemonic=WORDS, batch_size=1)
    start = node.process.start

    def audited_start():
        assert_audited(node)
        start()

    node.process.start = audited_start
    return node


def confirm(node):
    """Outside the commits that are counted: the scanner's own restarts are tested with it."""
    mine(node, 6)
    assert_at_rest(node)
    assert (timers(node), timers(node, "reaper")) == ([], [])


def watched(node, operation, totals):
    """Wait until it is in a block, reading the balance after every step."""
    world = node.process.world

    def reached(condition):
        assert world.run_until(lambda: totals.add(node.balance().total) or condition(), 100)

    reached(lambda: operation.movement.waiting_for == "the transaction to confirm")
    world.chain.mine()
    reached(lambda: operation.status == "successful")


@pytest.mark.rule("G5")
@pytest.mark.parametrize("way", ["now", "later", "never", "psbt"])
def test_spend_pays_once(world, node, way):
    fund(node, 900_000)
    numbers = itertools.count(1)

    def flow(node):
        payee, before = outside_address(next(numbers)), node.balance().total
        options = {"external_signer": True} if way == "psbt" else {"broadcast": way}
        operation = retried(lambda: node.spend_onchain(payee, 1_000, key=payee, **options))
        if way == "psbt":
            signed = signed_elsewhere(retried(lambda: node.psbt(operation)))
            retried(lambda: node.submit_psbt(signed))
        if way == "never":
            world.chain.broadcast(Tx.parse(operation.wait().raw_tx))
        totals = {before}
        watched(node, operation, totals)
        assert totals == {before, before - 1_000 - operation.fee}
        return payee

    def check(node, payee):
        confirm(node)
        assert paid_onchain(world, payee) == 1_000

    assert crash_at_every_commit(lambda: node, flow, check) > 20


@pytest.mark.rule("W5", "G10")
def test_sweep_of_an_expired_deposit(world, node):
    deposits = [fund(node, *[10_000] * 20, purpose=Purpose.BOARDING) for _ in range(2)]
    deposits = [*deposits[0], *deposits[1]]
    world.advance(max(coin.expires_at for coin in node.onchain_coins()) - world.now + 60)

    def flow(node):
        coin = deposits.pop()
        operation = retried(lambda: node.sweep(coins=[coin], fee_rate=1, key=coin))
        operation.wait()
        return operation

    def check(node, operation):
        confirm(node)
        assert operation.result(0).amount == -operation.fee

    assert crash_at_every_commit(lambda: node, flow, check) >= 8


@pytest.mark.rule("G9")
def test_key_import_leaves_usable_funds_and_never_pays_twice(world, node):
    keys = (paper_key(number, compressed=False) for number in itertools.count())
    scenes = []

    def scene():
        scenes.append((next(keys), node.balance().total))
        fund_key(node, scenes[-1][0], 20_000)
        return node

    def flow(node):
        with contextlib.suppress(NotRunning):
            node.import_key(scenes[-1][0], fee_rate=1).wait()
            return
        try:
            node.import_key(scenes[-1][0], fee_rate=1).wait()
        except Refused as refusal:
            assert refusal.code == "already_imported"

    def check(node, _):
        node.sync()
        confirm(node)
        assert node.balance().onchain == scenes[-1][1] + 20_000 - node.history()[0].fee
        assert len(node.history()) == 2 * len(scenes)

    assert crash_at_every_commit(scene, flow, check) > 10


@pytest.mark.rule("G7")
def test_reject_of_a_chain(world, node):
    family = []

    def scene():
        (coin,) = fund(node, 50_000)
        family.clear()
        for _ in range(2):
            family.append(node.spend_onchain(outside_address(), 1_000, fee_rate=1))
            family[-1].wait()
        world.chain.mine_block([rival_spend(node, coin, 50_000)])
        mine(node, 4)
        world.chain.mine()
        return node

    def flow(node):
        retried(node.sync)

    def check(node, _):
        confirm(node)
        assert ({one.status for one in family}, node.balance().total) == ({"failed"}, 0)

    assert crash_at_every_commit(scene, flow, check) > 10
