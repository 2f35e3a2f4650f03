"""Exits that go well, and requests that are refused."""

import pytest

from arknode import FeeTooHigh, InsufficientFunds, InvalidInput, KeyConflict, NotFound, Refused
from arknode.devnet.operator import Settings
from arknode.protocol.address import onchain_address
from arknode.protocol.network import Network
from arknode.sim.world import World
from arknode.storage.coins import UTXOS, VTXOS
from arknode.storage.exits import FINAL_STEPS, JOBS, STEPS
from tests.actors.exit.scenes import (
    FEE_COIN,
    assert_books_match_chain,
    finish,
    mine,
    mine_until,
    pay,
    publish,
    strand,
)
from tests.books import DAY, assert_at_rest, outside_address, paid_onchain


def assert_untouched(world, node, spendable):
    assert_at_rest(node)
    assert node.balance().spendable == spendable
    assert (node.exits(ended=True), world.chain.mempool()) == ([], [])


@pytest.mark.rule("X1", "X2", "X3", "X6")
def test_a_coin_reaches_the_onchain_wallet_at_the_quoted_cost(world, alice, bob):
    large, _ = alice.grant(100_000, 5_000)
    coin = pay(alice, bob, 60_000, [large])
    strand(world, bob)
    world.chain.fee_rate = 3
    quote, preview = bob.exit_quote(all=True), bob.exit(all=True, dry_run=True)
    assert (preview.id, preview.fee) == ("", quote.fee)
    assert (quote.transactions, quote.fee_coins_missing) == (4, 0)
    assert quote.seconds == 5 * 600 + world.operator.settings.exit_delay
    assert_untouched(world, bob, 60_000)

    exit = bob.exit(all=True, key="out")
    assert exit.wait().waiting_for == "its ancestors to confirm (4 to go)"
    assert bob.exit([coin]).id == bob.exit(all=True, key="out").id == exit.id
    with pytest.raises(KeyConflict):
        bob.exit(all=True, to=outside_address(), key="out")
    with pytest.raises(Refused, match="another policy or address"):
        bob.exit([coin], to=outside_address())
    mine(world, bob)
    assert [(step.role, step.state) for step in bob.exits()[0].steps] == [
        ("tree", "confirmed"),
        ("tree", "mempool"),
        ("checkpoint", "waiting"),
        ("ark", "waiting"),
    ]
    finish(world, bob)

    done = exit.result()
    assert (done.fee, done.amount) == (quote.fee, -quote.fee)
    assert bob.balance().onchain == bob.balance().total == 60_000 + FEE_COIN - quote.fee
    assert sorted(movement.kind for movement in bob.history()) == ["deposit", "exit", "receive"]
    assert bob.exit([coin]).id == exit.id


@pytest.mark.rule("FF20", "FF16", "X1", "X3", "X4")
@pytest.mark.parametrize("effects_run", [False, True])
def test_a_coin_six_payments_deep_exits_through_a_restart_after_every_commit(
    world, alice, effects_run
):
    bob = world.wallet("bob", batch_size=1)
    bob.grant(100_000)
    for sender, receiver in [(bob, alice), (alice, bob)] * 3:
        pay(sender, receiver, 100_000)
    alice.close()
    strand(world, bob)
    process, totals = bob.process, set()
    process.restart()
    exit = bob.exit(all=True)

    def stored():
        with process.store.read() as view:
            return [list(table.raw(view)) for table in (JOBS, STEPS, FINAL_STEPS, UTXOS, VTXOS)]

    def run_to_rest():
        """A restart is itself a commit, so only one that moves the exit can be followed by one."""
        before = stored()
        while process.commit() or process.work():
            totals.add(bob.balance().total)
            if (after := stored()) != before:
                while effects_run and process.work():
                    pass
                process.restart()
                before = after

    for _ in range(30):
        run_to_rest()
        if exit.status != "pending":
            break
        if bob.exits()[0].phase == "waiting_for_delay":
            world.devnet.advance(DAY + 600)
        world.chain.mine()
        process.restart()

    done = exit.result(0)
    assert len(bob.exits(ended=True)[0].steps) == 14
    assert process.restarts > 50
    assert world.chain.confirmations(done.txid) >= 6
    assert (max(totals), min(totals)) == (100_000 + FEE_COIN, 100_000 + FEE_COIN - done.fee)
    assert len(totals) == 15  # Each fee left the balance once, and nothing else moved it.
    assert_books_match_chain(world, bob)


@pytest.mark.rule("X3", "X6")
@pytest.mark.parametrize("fee_coins", [[FEE_COIN], [5_000, 5_000, 5_000], [500] * 8])
def test_coins_share_their_ancestors_and_the_fee_coins(world, alice, fee_coins):
    strand(world, alice, 10_000, 20_000, 30_000, 40_000, fee_coins=fee_coins)
    quote = alice.exit_quote(all=True, to=outside_address())
    exit = alice.exit(all=True, to=outside_address())
    mine_until(world, alice, "waiting_for_delay")
    finish(world, alice)

    txids = {tx.txid for info in alice.exits(ended=True) for tx in info.steps if tx.role == "tree"}
    children = [world.chain.outspend(anchor_of(world, txid)).txid for txid in txids]
    publish_fee = sum(world.chain.transaction(txid).fee for txid in children)
    assert len(txids) == quote.transactions == 7
    assert exit.result().fee == publish_fee + quote.sweep_fee
    assert paid_onchain(world, outside_address()) == 100_000 - quote.sweep_fee
    assert alice.balance().total == sum(fee_coins) - publish_fee


def anchor_of(world, txid):
    tx = world.chain.transaction(txid).tx
    return tx.outpoint(len(tx.outputs) - 1)


@pytest.mark.rule("X3")
@pytest.mark.parametrize("unit", ["seconds", "blocks"])
def test_the_sweep_goes_out_in_the_first_block_that_its_delay_allows(tmp_path, unit):
    delay = 1024 if unit == "seconds" else 5
    blocks = {"batch_expiry": 500, "boarding_delay": 400, "checkpoint_delay": 20}
    settings = Settings(exit_delay=delay, **(blocks if unit == "blocks" else {}))
    with World(tmp_path, settings=settings) as world:
        alice = world.wallet("alice")
        (coin,) = strand(world, alice, 50_000)
        exit = alice.exit(all=True)
        exit.wait()
        mine(world, alice)
        height = world.chain.height
        start = world.chain.block_at(height - 1).median_time
        while alice.exits()[0].phase == "waiting_for_delay":
            assert world.chain.median_time < start + delay or unit == "blocks"
            world.clock.advance(300)
            mine(world, alice)
        assert (exit.movement.problem, alice.exits()[0].phase) == (None, "sweep_broadcast")
        assert world.chain.outspend(coin)
        assert unit == "seconds" or world.chain.height + 1 == height + delay


@pytest.mark.rule("X3")
def test_an_export_is_enough_for_another_broadcaster_and_needs_no_fee_coin(world, alice, bob):
    alice.grant(30_000, 40_000)
    pay(alice, bob, 60_000)
    strand(world, bob, fee_coins=[])
    exported = bob.export_exit()
    assert [tx.role for tx in exported] == ["tree"] * 3 + ["checkpoint"] * 2 + ["ark"]
    assert_untouched(world, bob, 60_000)

    publish(world, exported)
    quote = bob.exit_quote(all=True)
    exit = bob.exit(all=True)
    finish(world, bob)
    assert bob.balance().onchain == 60_000 - exit.result().fee
    assert (quote.transactions, quote.fee_coins_needed) == (0, 0)


@pytest.mark.rule("FF21", "X2")
def test_a_lack_of_fee_coins_is_named_and_locks_nothing(world, alice):
    strand(world, alice, 50_000, fee_coins=[400])
    quote = alice.exit_quote(all=True)
    short = f"{quote.fee_coins_missing} sat short"
    assert quote.fee_coins_missing == quote.publish_fee + 330 - 400
    assert short in alice.exit(all=True, dry_run=True).movement.note
    with pytest.raises(InsufficientFunds, match=f"{short}.*{alice.address(onchain=True)}"):
        alice.exit(all=True)
    assert_untouched(world, alice, 50_000)


@pytest.mark.rule("FF21", "X2")
def test_coins_that_are_not_worth_it_are_named_and_stay_usable(world, alice, bob):
    _, dust, dear = alice.grant(50_000, 400, 2_000)
    alice.deposit(FEE_COIN, onchain=True)
    world.chain.fee_rate = 8
    with pytest.raises(Refused, match=f"{dust}.*dust"):
        alice.exit([dust])
    skipped = alice.exit(all=True).wait().skipped
    assert {coin: why.code for coin, why in skipped.items()} == {
        dust: "dust",
        dear: "uneconomic_exit",
    }
    pay(alice, bob, 2_400)
    assert (alice.balance().exiting, bob.balance().spendable) == (50_000, 2_400)


@pytest.mark.rule("X2", "FF5")
def test_bad_requests_are_refused_before_anything_is_locked(world, alice):
    with pytest.raises(NotFound, match="no VTXO"):
        alice.exit(all=True)
    (coin,) = strand(world, alice, 50_000)
    mainnet = onchain_address(b"\x00\x14" + bytes(20), Network.BITCOIN)
    fee = alice.exit_quote([coin]).fee
    for error, words, options in [
        (InvalidInput, "name the VTXOs", {}),
        (InvalidInput, "name the VTXOs", {"vtxos": [coin], "all": True}),
        (InvalidInput, "regtest", {"all": True, "to": mainnet}),
        (InvalidInput, "Ark", {"all": True, "to": alice.address()}),
        (NotFound, "no unspent VTXO", {"vtxos": [f"{'ab' * 32}:0"]}),
        (FeeTooHigh, f"{fee} sat", {"all": True, "max_fee": fee - 1}),
    ]:
        with pytest.raises(error, match=words):
            alice.exit(**options)
    assert_untouched(world, alice, 50_000)
    exit = alice.exit([coin, coin], max_fee=fee)
    finish(world, alice)
    assert exit.result().fee == fee


@pytest.mark.rule("X3")
def test_a_short_branch_waits_for_the_long_one(world, alice, bob):
    """Its leaf would start a former owner's clock long before the payment could be published."""
    alice.grant(30_000)
    for sender, receiver in [(alice, bob), (bob, alice)] * 2:
        pay(sender, receiver, 30_000)
    (short,) = alice.grant(20_000)
    pay(alice, bob, 50_000)
    strand(world, bob, fee_coins=[FEE_COIN, FEE_COIN])
    bob.exit(all=True).wait()
    mine(world, bob)
    assert world.chain.transaction(short.txid) is None
    mine(world, bob, blocks=3)
    assert world.chain.confirmations(short.txid)
    finish(world, bob)
