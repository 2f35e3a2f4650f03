"""A wallet on a host whose clock is wrong, or steps."""

from dataclasses import replace
from unittest import mock

import pytest

from arknode import Policy
from arknode.actors.manager import dating
from arknode.actors.rules.true_time import Readings, true_time
from arknode.adapters.transport import Reply
from arknode.devnet.operator import Settings
from arknode.messages.actions import Action, Kind
from arknode.messages.chain import Block, Header
from arknode.protocol.tx import TxOut
from arknode.sim.transport import Fault
from arknode.sim.world import World
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.coins import COINS, reindex
from arknode.storage.expiry import DATED_BY_CHAIN
from tests.actors.reaper.test_reaper import Idler
from tests.books import DAY, assert_at_rest
from tests.probes import losing, rows, warnings

HOUR, YEAR, NOW = 3600, 365 * DAY, 1_700_000_000


def codes(node):
    return {alert.code for alert in node.health().alerts} - {"no_fee_coin"}


def tip(age):
    return Header(Block(100, "00" * 32, NOW - age), NOW - age - HOUR)


def latest_expiry(world, node):
    """What the block of its coin's commitment allows."""
    (coin,) = rows(node, COINS).values()
    block = node.process.env.chain.sighting(coin.vtxo.commitments[0]).block
    return block.time + coin.vtxo.lifetime


def mislead(node, seconds):
    """Start it with a wrong clock that a proxy before the operator echoes, until `set_right`."""
    process = node.process
    process.skew, process.intercept = seconds, losing("/", Fault.LOSE)
    process.restart()
    process.intercept = None
    process.env.operator.clock = lambda: process.world.now + process.skew
    node.sync()
    assert process.now() == pytest.approx(process.world.now + seconds, abs=1)


def set_right(node):
    node.process.skew = 0
    node.sync()
    assert node.process.now() == pytest.approx(node.process.world.now, abs=1)


@pytest.mark.parametrize(
    ("own", "host", "operator", "age", "just_mined", "chosen"),
    [
        pytest.param(0, 40, 0, 600, False, 40, id="a small step is taken"),
        pytest.param(0, HOUR, 0, 600, False, 0, id="the operator sides with the node"),
        pytest.param(0, 0, HOUR, 600, False, 0, id="the operator alone moves nothing"),
        pytest.param(0, 0, -YEAR, 600, False, 0, id="however far off it is"),
        pytest.param(0, YEAR, None, 600, False, 0, id="a leap that the chain denies"),
        pytest.param(0, YEAR, YEAR, 600, False, 0, id="or that only a local proxy echoes"),
        pytest.param(-DAY, 0, 0, DAY, False, 0, id="a paused machine and its frozen source"),
        pytest.param(-DAY, 0, 0, None, False, 0, id="or no source"),
        pytest.param(0, -DAY, -DAY, None, False, 0, id="never back without the chain"),
        pytest.param(YEAR, YEAR, 0, 600, False, 0, id="a fast start"),
        pytest.param(YEAR, YEAR, None, 600, False, YEAR, id="an old tip alone proves nothing"),
        pytest.param(YEAR, YEAR, None, 10, True, -10, id="a new block does"),
        pytest.param(0, 0, 0, DAY, True, 0, id="unless the source is catching up"),
        pytest.param(-YEAR, -YEAR, 0, 600, False, 0, id="a slow start"),
        pytest.param(-YEAR, -YEAR, -YEAR, 600, False, -600, id="with a slow operator too"),
    ],
)
def test_which_time_is_believed(own, host, operator, age, just_mined, chosen):
    theirs = None if operator is None else NOW + operator
    seen = Readings(NOW + own, NOW + host, theirs, None if age is None else tip(age), just_mined)
    assert true_time(seen) - NOW == chosen


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("skew", [-3 * YEAR, -2 * DAY, 2 * DAY, 3 * YEAR])
def test_a_wrong_clock_is_overruled_and_told(world, alice, bob, skew, restarts):
    alice.grant(50_000, 20_000)
    prepared = alice.prepare(bob.address(), 1_000)
    alice.process.skew = skew
    if restarts:
        alice.process.restart()
    world.run(40)

    assert alice.process.now() == pytest.approx(world.now, abs=1)
    assert codes(alice) == {"clock_wrong"} and warnings(alice) == ["clock_wrong"]
    alice.commit(prepared.id).result()
    alice.refresh(all=True, merge=True).result()
    assert 0 <= latest_expiry(world, alice) - alice.vtxos()[0].expires_at < 60

    alice.process.skew = 0
    world.run(40)
    assert codes(alice) == set() and alice.balance().spendable == 69_000
    assert_at_rest(alice)


@pytest.mark.parametrize("skew", [-20, 20])
def test_the_node_goes_on_polling_through_a_small_step(world, alice, skew):
    alice.process.skew = skew
    alice.process.restart()
    world.run(40)
    world.chain.fund(alice.script(onchain=True), 5_000)
    world.run(40)
    assert alice.balance().onchain == 5_000
    assert codes(alice) == set()


def test_a_slow_clock_misses_no_refresh(world, alice):
    (old,) = alice.grant(50_000)
    expiry, alice.process.skew = alice.vtxos()[0].expires_at, -YEAR
    alice.process.kill()
    world.advance(expiry - world.now - 20 * HOUR)
    alice.process.start()
    world.run(120)
    (coin,) = alice.vtxos()
    assert coin.outpoint != old and coin.state == "live"


def test_a_round_under_a_fast_clock_dates_its_coin_by_the_block(world, alice):
    alice.deposit(50_000)
    mislead(alice, 2 * DAY)
    alice.board().result()
    assert alice.vtxos()[0].expires_at == latest_expiry(world, alice)


def test_a_coin_that_came_unconfirmed_is_dated_again_by_its_block(tmp_path):
    with World(tmp_path, auto_mine=False) as world:
        alice = world.wallet("alice")
        mislead(alice, 2 * DAY)
        world.operator.grant([TxOut(50_000, alice.script())], confirmations=0)
        alice.sync()
        assert alice.vtxos()[0].finality == "unconfirmed"
        world.chain.mine(1)
        alice.sync()
        assert alice.vtxos()[0].expires_at == latest_expiry(world, alice)
        assert alice.audit().ok


def test_what_a_fast_clock_recorded_holds_nothing_up_once_it_is_set_right(world, alice, bob):
    (old,) = alice.grant(50_000)
    world.operator.stop()
    mislead(alice, YEAR)
    world.run(700)
    assert alice.balance().spendable == 0

    world.operator.start()
    set_right(alice)
    world.run(120)
    assert (alice.balance().spendable, codes(alice)) == (50_000, set())
    expiry = alice.vtxos()[0].expires_at
    world.advance(expiry - world.now - 20 * HOUR)
    world.run(120)
    assert alice.vtxos()[0].outpoint != old and alice.vtxos()[0].expires_at > expiry


def test_the_reaper_counts_from_when_the_clock_was_set_back(world):
    alice = world.wallet("alice", policy=Policy(reap_seconds=300), actors=[Idler()])
    mislead(alice, YEAR)
    alice.process.ask("idler", Action("left", Kind.SEND, int(alice.process.now())))
    alice.process.skew = 0
    world.run(250)
    assert alice.operation("left").status == "pending"
    world.run(250)
    assert alice.operation("left").status == "failed"


def test_an_older_store_is_mended_at_its_first_start_only(world, alice):
    alice.grant(50_000)
    alice.process.kill()
    with alice.process.store.write() as txn:
        DATED_BY_CHAIN.delete(txn, "")
        ((key, coin),), ((txid, batch),) = COINS.items(txn), COMMITMENTS.items(txn)
        COMMITMENTS.put(txn, txid, replace(batch, started_at=batch.started_at + YEAR))
        late = {name: getattr(coin.vtxo, name) + YEAR for name in ("created_at", "expires_at")}
        wrong = replace(coin, vtxo=replace(coin.vtxo, **late))
        reindex(txn, coin, wrong)
        COINS.put(txn, key, wrong)

    alice.process.start()
    world.settle()

    assert alice.vtxos()[0].expires_at == latest_expiry(world, alice)
    assert alice.audit().ok
    world.advance(latest_expiry(world, alice) - world.now - 20 * HOUR)
    world.run(120)
    assert alice.vtxos()[0].outpoint != key


def test_a_start_dates_no_coin_again_though_the_operator_counts_blocks(tmp_path):
    in_blocks = Settings(500, exit_delay=20, boarding_delay=100, checkpoint_delay=20)
    with World(tmp_path, settings=in_blocks) as world:
        alice = world.wallet("alice")
        alice.grant(50_000)
        with mock.patch.object(dating, "expiry_of", wraps=dating.expiry_of) as dated:
            alice.process.restart()
            world.settle()
            assert dated.call_count == 0
            world.chain.mine(1)
            alice.sync()
            assert dated.call_count == 1


def frozen_at(world):
    """An intercept for a chain source that knows of no later block."""
    answer = Reply(200, world.chain.tip.hash.encode())
    return losing("/blocks/tip/hash", answer)


def test_a_frozen_chain_source_is_noticed_and_stops_no_refresh(world, alice):
    (old,) = alice.grant(50_000)
    alice.process.intercept = frozen_at(world)
    world.advance(alice.vtxos()[0].expires_at - world.now - 20 * HOUR)
    world.run(120)
    assert "chain_stale" in codes(alice) and "clock_wrong" not in codes(alice)
    assert alice.process.env.operator.vtxos_at([old])[0].spent


def test_an_operator_cannot_hold_time_still_while_the_source_is_frozen(world, alice):
    alice.process.intercept, then = frozen_at(world), world.now
    alice.process.env.operator.clock = lambda: then
    for _ in range(4):
        world.advance(4 * HOUR)
        world.run(40)
    assert world.now - alice.process.now() < 5 * HOUR and "chain_stale" in codes(alice)
