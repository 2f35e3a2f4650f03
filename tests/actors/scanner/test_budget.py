"""What following the chain costs in requests, on each dialect, and that thrift misses nothing."""

import pytest

from arknode import Policy
from arknode.actors.books.addresses import remember
from arknode.actors.scripts import current_lock
from arknode.adapters.transport import Reply
from arknode.messages.coins import OwnScript, Purpose
from arknode.sim.transport import Fault
from arknode.sim.world import World
from tests.actors.channels.scenes import opened
from tests.actors.exit.scenes import mine_until, pay, strand
from tests.actors.scanner.scenes import STRANGER, expect, spend_elsewhere, watched
from tests.actors.three_leaves.scenes import DELEGATE, name_delegate
from tests.books import outside_address
from tests.probes import losing
from tests.scenes import restored


@pytest.fixture(params=["electrs", "mempool"])
def world(tmp_path, request):
    with World(tmp_path) as made:
        made.devnet.esplora.dialect = request.param
        yield made


def give_out(node, count):
    """The scripts of that many fresh addresses, on-chain and boarding in turn."""
    kinds = (Purpose.ONCHAIN, Purpose.BOARDING)
    with node.process.store.write() as txn:
        locks = [current_lock(txn, kinds[n % 2], 1 + n // 2) for n in range(count)]
        for lock in locks:
            remember(txn, OwnScript(lock))
    node.process.world.chain.auto_mine = False
    return [lock.script for lock in locks]


def asked(node):
    return node.process.transports[1].requests


def next_block(world, blocks=1):
    """No `sync`: only the node's own polls."""
    for _ in range(blocks):
        world.chain.mine()
        world.run(600)


def an_hour(world, node):
    next_block(world, 8)
    asked(node).clear()
    next_block(world, 6)
    print(asked(node).total(), "requests in an hour")
    return asked(node).total()


def alerts(node):
    return {alert.code: alert for alert in node.health().alerts}


@pytest.mark.parametrize("fresh", [0, 1, 10_000])
def test_an_idle_hour_is_200_requests_at_most_and_a_deposit_shows_in_its_block(world, alice, fresh):
    scripts = [alice.script(boarding=True), *give_out(alice, fresh)]
    assert an_hour(world, alice) <= 200
    world.chain.fund(scripts[len(scripts) // 2], 9_000)
    world.chain.mine()
    world.run(31)
    assert [movement.status for movement in alice.history()] == ["successful"]
    assert alice.balance().total == 9_000


@pytest.mark.parametrize("fresh", [1, 40])
def test_coins_preconfirmed_vtxos_and_a_channel_add_nothing_to_it(world, alice, bob, fresh):
    for _ in range(8):
        bob.grant(10_000)
        pay(bob, alice, 10_000)
    alice.grant(200_000)
    opened(alice, bob)
    for script in give_out(alice, fresh):
        world.chain.fund(script, 5_000)
        world.chain.mine()
    assert an_hour(world, alice) <= 200
    assert alice.balance().onchain + alice.balance().boarding == 5_000 * fresh


def test_a_spend_in_the_mempool_costs_only_the_tip_and_its_block_is_seen_at_once(world, alice):
    alice.deposit(50_000, onchain=True)
    world.chain.auto_mine = False
    spend = alice.spend_onchain(outside_address(), 20_000)
    spend.wait()
    world.settle()
    asked(alice).clear()
    world.run(2)
    assert set(asked(alice)) - {"/devnet/clock"} == {"/blocks/tip/hash"}
    world.chain.mine(6)
    world.run(2)
    assert spend.status == "successful"


def test_an_hour_of_an_exits_delay_fits_in_700(world, alice):
    strand(world, alice, *[50_000] * 4, fee_coins=[50_000] * 2)
    give_out(alice, 100)
    alice.exit(all=True).wait()
    mine_until(world, alice, "waiting_for_delay")
    asked(alice).clear()
    next_block(world, 6)
    print(asked(alice).total(), "requests in its first hour")
    assert asked(alice).total() <= 700
    assert an_hour(world, alice) <= 250


def test_a_restore_with_a_deprecated_signer_and_its_first_hour_fit_in_700(world):
    world.operator.rotate_signer(int(world.now))
    alice = world.wallet("alice")
    alice.deposit(30_000)
    alice.board().result()
    again = restored(world, alice)
    assert again.balance().total == 30_000
    print(asked(again).total(), "requests to restore")
    world.chain.auto_mine = False
    next_block(world, 6)
    print(asked(again).total(), "with the hour after it")
    assert asked(again).total() <= 700


def test_a_delegate_that_a_restore_left_out_is_added_within_the_same_hours_allowance(world):
    world.operator.rotate_signer(int(world.now))
    alice = world.wallet("alice")
    name_delegate(alice)
    alice.grant(30_000)
    again = restored(world, alice)
    first = asked(again).total()
    again.restore(delegates=[DELEGATE.hex()])
    assert again.balance().total == 30_000
    print(asked(again).total() - first, "requests to add a delegate")
    assert asked(again).total() - first <= 50


def test_a_restore_that_is_told_to_slow_down_asks_nothing_twice(world, alice):
    alice.deposit(30_000, onchain=True)
    again, served = restored(world, alice, scan=False), []

    def limit(seen):
        if "/scripthash/" not in seen.path and "/address/" not in seen.path:
            return None
        if len(served) % 30 == 29:
            served.append("")
            return Reply(429, b"", 90.0)
        return served.append(seen.path)

    again.process.intercept = limit
    assert again.restore().complete and again.balance().onchain == 30_000
    counted = [path for path in served if path and not path.endswith("/utxo")]
    assert served.count("") > 5 and len(counted) == len(set(counted))


@pytest.mark.parametrize(("blocks", "most"), [(20, 70), (150, 320)])
def test_a_start_after_a_sleep_takes_the_cheaper_of_blocks_and_addresses(
    world, alice, blocks, most
):
    scripts = give_out(alice, 300)
    alice.process.kill()
    for script in scripts[100:102]:
        world.chain.fund(script, 9_000)
        world.chain.mine(blocks // 2)
    alice.process.start()
    world.settle()
    assert alice.balance().total == 18_000
    assert asked(alice).total() <= most
    asked(alice).clear()
    alice.process.restart()
    world.settle()
    assert asked(alice).total() <= 30


def test_a_dropped_deposit_and_a_foreign_spend_are_seen_from_blocks_alone(world, alice):
    scripts = give_out(alice, 100)
    kept, undone = (world.chain.fund(script, 9_000) for script in (scripts[10], scripts[12]))
    next_block(world)
    assert alice.balance().onchain == 18_000
    world.chain.reorg(1, [undone.txid])
    world.run(31)
    assert [coin.outpoint for coin in alice.onchain_coins()] == [kept]
    next_block(world, 9)
    world.chain.broadcast(spend_elsewhere(world, alice, kept))
    next_block(world)
    assert alice.onchain_coins() == []
    world.chain.reorg(1, [world.chain.outspend(kept).txid])
    world.run(31)
    assert [coin.outpoint for coin in alice.onchain_coins()] == [kept]


def test_a_deposit_in_a_block_that_replaces_one_already_read_is_seen(world, alice):
    scripts = give_out(alice, 100)
    next_block(world, 3)
    height, paid = world.chain.height, world.chain.fund(scripts[10], 9_000)
    world.chain.mine()
    world.chain.reorg(3)
    assert world.chain.transaction(paid.txid).block.height < height
    world.run(31)
    assert alice.balance().onchain == 9_000


def test_an_index_that_lags_behind_its_block_delays_a_deposit_by_one(world, alice):
    world.chain.fund(give_out(alice, 100)[10], 9_000)
    alice.process.intercept = losing("/utxo", Reply(200, b"[]"))
    next_block(world)
    alice.process.intercept = None
    next_block(world)
    assert alice.balance().onchain == 9_000


@pytest.mark.parametrize(("fresh", "blocks"), [(100, 1), (300, 4)])
def test_a_source_with_false_raw_blocks_is_asked_about_every_address(world, alice, fresh, blocks):
    world.chain.fund(give_out(alice, fresh)[10], 9_000)
    alice.process.intercept = losing("/raw", Reply(200, world.chain.tip.raw))
    next_block(world, blocks - 1)
    assert blocks == 1 or "another block" in alerts(alice)["chain_incomplete"].message
    next_block(world)
    assert alice.balance().onchain == 9_000


def test_a_refused_address_costs_only_its_own_coins_and_shows_in_health(world):
    alice, owner = watched(world, policy=Policy(automatic=False))
    scripts = give_out(alice, 10)
    lost, _ = (world.chain.fund(script, 9_000) for script in scripts[:2])
    txid = world.chain.fund(STRANGER, 1_000).txid
    expect(alice, txid)
    world.chain.mine(6)
    asked(alice).clear()
    alice.process.env.chain.unspent(scripts[:1])
    (path,) = asked(alice)
    alice.process.intercept = losing(path, Reply(502, b"Bad Gateway"))
    alice.sync()
    assert (alice.balance().total, owner.fates(txid)[-1]) == (9_000, "final")
    assert "some addresses" in alerts(alice)["chain_incomplete"].message
    assert alice.board().wait().inputs

    alice.process.intercept = None
    world.run(31)
    assert lost in [coin.outpoint for coin in alice.onchain_coins()]
    assert "chain_incomplete" not in alerts(alice)
    alice.process.intercept = losing(path, Fault.LOSE)
    alice.sync()
    assert lost in [coin.outpoint for coin in alice.onchain_coins()]


def test_an_unanswered_transaction_is_not_called_unseen_and_holds_up_no_other(world):
    alice, owner = watched(world)
    world.chain.auto_mine = False
    dark, other = (world.chain.fund(STRANGER, 1_000).txid for _ in "12")
    for txid in (dark, other):
        expect(alice, txid)
    alice.sync()
    alice.process.intercept = losing(dark, Fault.LOSE)
    next_block(world, 6)
    assert (owner.fates(dark), owner.fates(other)[-1]) == (["mempool"], "final")
    assert "expected transactions" in alerts(alice)["chain_incomplete"].message
    alice.process.intercept = None
    world.run(31)
    assert owner.fates(dark)[-1] == "final" and alerts(alice) == {}


def test_a_catch_up_that_is_told_to_slow_down_goes_on_where_it_stopped(world, alice):
    scripts, served = give_out(alice, 300), []
    world.chain.fund(scripts[10], 9_000)
    world.chain.mine(200)

    def limit(seen):
        if not seen.path.endswith("/utxo"):
            return None
        served.append(seen.path)
        return Reply(429, b"", 100.0) if len(served) % 50 == 0 else None

    alice.process.intercept = limit
    world.run(60)
    (trouble,) = (alert for code, alert in alerts(alice).items() if code != "restore_gap")
    assert "limiting our requests" in trouble.message
    world.run(1_000)
    assert (alice.balance().onchain, list(alerts(alice))) == (9_000, ["restore_gap"])
    assert len(set(served)) == 302 and len(served) < 320


def test_more_unsettled_addresses_than_a_look_takes_never_keep_it_busy(world, monkeypatch):
    alice, _ = watched(world)
    for script in give_out(alice, 4):
        world.chain.fund(script, 9_000)
    expect(alice, dark := "ab" * 32)
    alice.sync()
    monkeypatch.setattr("arknode.actors.scanner.outputs.SCRIPTS_PER_LOOK", 2)
    alice.process.intercept = losing(dark, Fault.LOSE)
    asked(alice).clear()
    alice.sync()
    assert asked(alice).total() < 40 and alice.balance().total == 36_000
