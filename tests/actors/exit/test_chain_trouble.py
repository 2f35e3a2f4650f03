"""Exits under rising fees, evictions, reorgs and a chain source that fails."""

import pytest

from arknode import Policy, Refused, Unreachable
from arknode.adapters.transport import Reply
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from tests.actors.exit.scenes import (
    FEE_COIN,
    assert_books_match_chain,
    finish,
    mempool_rate,
    mine,
    mine_until,
    pay,
    pin,
    push,
    strand,
    strangers_coin,
)
from tests.books import DAY, assert_at_rest


def in_mempool(world):
    return [record.tx.txid for record in world.chain.mempool()]


def start(world, node, **options):
    """An exit of one coin, with two ancestors, of which the first is in the mempool."""
    coin, _ = strand(world, node, 100_000, 1_000)
    exit = node.exit([coin], **options)
    exit.wait()
    return exit


def to_the_sweep(world, node):
    mine_until(world, node, "waiting_for_delay")
    world.advance(DAY + 600)
    node.sync()
    (sweep,) = in_mempool(world)
    return sweep


@pytest.mark.rule("FF22", "X3")
def test_a_child_is_replaced_at_the_rate_that_blocks_now_need(world, alice):
    world.chain.fee_rate = 2
    exit = start(world, alice)
    parent, cheap = in_mempool(world)
    assert 2 <= mempool_rate(world) < 2.01

    world.chain.fee_rate = 30
    mine(world, alice)
    assert in_mempool(world)[0] == parent and cheap not in in_mempool(world)
    assert 30 <= mempool_rate(world) < 30.01
    quote_at_30 = sum(step.fee for step in alice.exits()[0].steps)
    finish(world, alice)
    assert quote_at_30 < exit.result().fee < 3 * quote_at_30


@pytest.mark.rule("FF22")
def test_the_replaced_child_is_booked_if_it_is_the_one_mined(world, alice):
    exit = start(world, alice)
    cheap = [record.tx for record in world.chain.mempool()]
    quoted = exit.fee
    world.chain.fee_rate = 30
    alice.sync()
    world.chain.fee_rate = 1
    world.chain.mine_block(cheap)
    finish(world, alice)
    assert exit.result().fee == quoted


@pytest.mark.rule("FF22")
def test_a_cap_holds_a_replacement_back_until_it_is_raised(world, alice):
    exit = start(world, alice, max_fee=2_000)
    world.chain.fee_rate = 30
    mine(world, alice)
    assert (exit.movement.waiting_for, exit.movement.problem.code) == (
        "fees to fall",
        "fee_too_high",
    )
    assert mempool_rate(world) < 2
    assert alice.exit(exit.movement.inputs, max_fee=30_000).id == exit.id
    finish(world, alice)
    assert 2_000 < exit.result().fee <= 30_000


@pytest.mark.rule("FF22")
def test_near_expiry_the_cap_gives_way_and_a_low_estimate_is_outbid(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    exit = start(world, alice, max_fee=800)
    world.chain.fee_rate = 2
    alice.process.intercept = lambda seen: (
        Reply(200, b'{"1": 1}') if seen.path.endswith("/fee-estimates") else None
    )
    mine(world, alice, blocks=4)
    assert mempool_rate(world) < 1.01  # With a week in hand, it trusts the estimate.
    world.clock.advance(world.operator.settings.batch_expiry - 5 * 3600)
    mine(world, alice, blocks=5)
    assert alice.exits()[0].steps[0].state == "confirmed"
    mine(world, alice, blocks=7)
    assert exit.movement.waiting_for.startswith("the exit delay")
    assert sum(step.fee for step in alice.exits()[0].steps) > 800


@pytest.mark.rule("FF22")
def test_refusals_raise_an_urgent_fee_only_so_far(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    strand(world, alice, 100_000)
    world.clock.advance(world.operator.settings.batch_expiry - 5 * 3600)
    alice.process.intercept = lambda seen: Reply(404) if seen.path.endswith("/package") else None
    alice.exit(all=True).wait()
    mine(world, alice, blocks=27)
    alice.process.intercept = None
    alice.sync()
    assert 8 <= mempool_rate(world) < 8.01


@pytest.mark.rule("FF21", "FF22")
def test_an_exit_that_outruns_its_fee_coin_says_so_and_goes_on_with_another(world, alice):
    strand(world, alice, 100_000, fee_coins=[1_000])
    exit = alice.exit(all=True)
    exit.wait()
    world.chain.fee_rate = 30
    mine(world, alice)
    assert exit.movement.waiting_for == "a fee coin"
    assert "short" in exit.movement.problem.message
    alice.deposit(FEE_COIN, onchain=True)
    finish(world, alice)
    assert exit.status == "successful"


@pytest.mark.rule("X3")
@pytest.mark.parametrize("their_rate", [1, 10])
def test_a_strangers_child_is_outbid_only_if_it_pays_too_little(world, alice, their_rate):
    strand(world, alice, 100_000)
    (leaf,) = alice.export_exit()
    theirs = push(world, Tx.from_hex(leaf.hex), strangers_coin(world), their_rate)
    world.chain.fee_rate = 10
    exit = alice.exit(all=True)
    exit.wait()
    assert (theirs.txid in in_mempool(world)) == (their_rate == 10)
    assert 10 <= mempool_rate(world) < 10.01
    finish(world, alice)
    assert (alice.exits(ended=True)[0].steps[0].fee == 0) == (their_rate == 10)


@pytest.mark.rule("X3", "X4")
def test_what_is_evicted_is_sent_again_unchanged(world, alice):
    exit = start(world, alice)
    package = in_mempool(world)
    world.chain.evict(package[0])
    world.run(31)
    assert in_mempool(world) == package

    sweep = to_the_sweep(world, alice)
    world.chain.evict(sweep)
    alice.process.restart()
    world.settle()
    assert in_mempool(world) == [sweep]
    finish(world, alice)
    assert exit.result().txid == sweep


@pytest.mark.rule("X4")
def test_the_sweep_is_stored_before_it_is_sent_and_its_rate_is_capped(world, alice):
    exit, stored = start(world, alice), []

    def look_in_the_store(seen):
        if seen.path.endswith("/tx"):
            stored.append(seen.body.decode() in [tx.hex for tx in alice.export_exit()])

    alice.process.intercept = look_in_the_store
    first = to_the_sweep(world, alice)
    world.chain.fee_rate = 400
    mine(world, alice, blocks=2)
    assert (stored, mempool_rate(world)) == ([True, True], 100)
    world.chain.fee_rate = 100
    finish(world, alice)
    assert exit.result().txid != first


@pytest.mark.rule("FF19", "FF16", "X6")
@pytest.mark.parametrize("then", ["same fees", "higher fees"])
def test_reorged_ancestors_are_published_again_and_booked_once(world, alice, then):
    exit = start(world, alice)
    total, quoted = alice.balance().total, exit.fee
    mine(world, alice, blocks=2)
    assert alice.exits()[0].phase == "waiting_for_delay"
    assert alice.balance().total < total

    world.chain.reorg(2, drop=[alice.exits()[0].steps[0].txid])
    world.chain.fee_rate = 1 if then == "same fees" else 5
    alice.sync()
    assert [step.state for step in alice.exits()[0].steps] == ["mempool", "waiting"]
    assert alice.balance().total == total
    finish(world, alice)
    assert (exit.result().fee == quoted) == (then == "same fees")
    assert [movement.kind for movement in alice.history()].count("deposit") == 1


def test_a_block_that_came_during_a_survey_and_is_reorged_away_is_not_believed(world, alice):
    exit = start(world, alice)
    (parent, _), height = in_mempool(world), world.chain.height

    def mine_after_the_tip_is_read(seen):
        if getattr(seen, "path", "").startswith("/tx/") and world.chain.height == height:
            world.chain.mine()
            alice.process.intercept = lose_the_tip

    def lose_the_tip(seen):
        return Fault.LOSE if getattr(seen, "path", "") == "/blocks/tip/hash" else None

    alice.process.intercept = mine_after_the_tip_is_read
    world.run(5)
    assert alice.exits()[0].steps[0].state == "confirmed"
    world.chain.reorg(1, drop=[parent])
    alice.process.intercept = None
    alice.sync()
    assert parent in in_mempool(world)
    finish(world, alice)
    assert exit.status == "successful"


@pytest.mark.rule("FF19", "X3")
def test_the_delay_counts_from_the_block_that_the_coin_ends_up_in(world, alice):
    start(world, alice)
    mine(world, alice, blocks=2)
    world.chain.reorg(1, remine=False)
    world.chain.fee_rate = 1_000
    alice.process.kill()
    world.devnet.advance(DAY / 2)
    world.chain.fee_rate = 1
    world.chain.mine()
    alice.process.start()

    world.advance(DAY / 2 + 3_600)
    alice.sync()
    assert (alice.exits()[0].phase, in_mempool(world)) == ("waiting_for_delay", [])
    finish(world, alice, DAY / 2)


@pytest.mark.rule("FF19", "X6")
def test_a_sweep_counts_only_once_no_reorg_can_take_it_back(world, alice):
    exit = start(world, alice)
    sweep = to_the_sweep(world, alice)
    mine(world, alice, blocks=5)
    assert (exit.status, alice.balance().exiting) == ("pending", 100_000)
    world.chain.reorg(5, drop=[sweep])
    alice.sync()
    assert (exit.movement.waiting_for, in_mempool(world)) == ("the sweep to confirm", [sweep])
    mine(world, alice, blocks=6)
    assert (exit.status, alice.balance().exiting) == ("successful", 0)
    assert_books_match_chain(world, alice)


@pytest.mark.rule("X1")
def test_an_exit_outlasts_a_chain_source_that_is_away_or_loses_replies(world, alice):
    exit = start(world, alice, key="out")
    alice.process.intercept = lambda seen: Fault.LOSE
    world.chain.mine()
    alice.sync()
    assert exit.movement.waiting_for == "the chain source"
    with pytest.raises(Unreachable):
        alice.exit(all=True)
    assert alice.exit(exit.movement.inputs, key="out").id == exit.id
    quoted = exit.fee
    alice.process.intercept = lambda seen: (
        Fault.LOSE_REPLY if getattr(seen, "method", "") == "POST" else None
    )
    world.run(31)
    finish(world, alice)
    world.run(31)
    assert exit.result().fee == quoted


@pytest.mark.rule("X6", "FF21")
def test_an_exit_can_be_cancelled_only_while_nothing_is_out(world, alice):
    strand(world, alice, 60_000, 40_000)
    alice.process.intercept = lambda seen: Reply(404) if seen.path.endswith("/package") else None
    exit = alice.exit(all=True)
    assert exit.wait().problem.code == "packages_unsupported"
    assert alice.cancel(exit).status == "cancelled"
    alice.sync()
    assert_at_rest(alice)
    assert (alice.balance().spendable, alice.balance().onchain) == (100_000, FEE_COIN)

    alice.process.intercept = None
    again = alice.exit(all=True)
    again.wait()
    with pytest.raises(Refused, match="too late"):
        alice.cancel(again)
    finish(world, alice)
    assert again.status == "successful"


def test_an_exit_says_that_a_reorg_has_pinned_its_path_and_goes_on_once_it_drops(world, alice, bob):
    alice.grant(100_000)
    pay(alice, bob, 100_000)
    strand(world, bob)
    top, *_ = pin(world, bob)
    exit = bob.exit(all=True)
    assert f"drop {top.txid}: a reorg put it back" in exit.wait().waiting_for
    world.chain.evict(top.txid)
    finish(world, bob)
    assert exit.status == "successful"
