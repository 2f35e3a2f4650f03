"""The end-to-end flows of `tests/interop`, on each dialect, with and without mainnet's conditions.

They run on simulated time, as those conditions take weeks. No block comes before its ten minutes.
"""

from functools import partial

import pytest

from arknode import FeeTooHigh, Refused
from arknode.adapters.transport import Request
from arknode.protocol.fees import FeePrograms
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from arknode.sim.world import World
from tests.actors.channels.scenes import assert_sound, close, prepare, settle_on, split
from tests.books import DAY, assert_at_rest, outside_address, paid_onchain

HOUR = 3_600
PATIENCE = 3 * HOUR
BUDGET = 550
"""Public explorers allow 700 requests an hour. The rest is for retries and the user's own calls."""
ADDRESS = outside_address()
NETWORKS = {
    "electrs": {"block_seconds": 600, "offboard": False},
    "mempool": {"block_seconds": 600, "offboard": False, "dialect": "mempool"},
    "mainnet": {"like": "mainnet"},
    "mainnet-electrs": {"like": "mainnet", "dialect": "electrs"},
}


@pytest.fixture(params=NETWORKS)
def world(request, tmp_path):
    with World(tmp_path, **NETWORKS[request.param]) as world:
        yield world


def assert_frugal(world):
    """No wallet asked the explorer more than its budget in any hour, or was told to slow down."""
    explorer, operator = world.devnet.explorer_traffic, world.devnet.operator_traffic
    assert 0 < explorer.peak <= BUDGET
    assert (explorer.refused, operator.refused) == ({}, {})


def onchain_fee(world):
    return 200 if world.operator.settings.fees.onchain_output else 0


def ripen(world):
    """Where a batch refuses young coins, or charges for them, wait until they are a day old."""
    if world.operator.settings.max_expiry_gap:
        world.advance(DAY + HOUR)


def until(world, condition, seconds=PATIENCE):
    assert world.run_until(condition, seconds)


def wait_for_spendable(node, sats):
    until(node.process.world, lambda: node.balance().spendable == sats)


def fund(node, sats, *, onchain=False):
    world, bucket = node.process.world, "onchain" if onchain else "boarding"
    world.chain.fund(node.script(boarding=not onchain, onchain=onchain), sats)
    # Within a block, and the poll after it.
    until(world, lambda: getattr(node.balance(), bucket) == sats, 700)


def board(node, sats):
    fund(node, sats)
    return node.board().result(PATIENCE)


def die_before(path, node, start):
    """Start an operation, and kill the node as it is about to make this call to the operator."""
    process = node.process
    reached = []

    def intercept(subject):
        if isinstance(subject, Request) and subject.path == path:
            reached.append(subject)
            return Fault.LOSE
        return None

    process.intercept = intercept
    start()
    until(process.world, lambda: reached)
    process.kill()
    process.intercept = None


def test_boards_refreshes_pays_and_leaves(world, alice, bob):
    board(alice, 100_000)
    (boarded,) = alice.vtxos()
    ripen(world)
    renewal = alice.refresh(all=True).result(PATIENCE)
    assert (world.operator.records.vtxos[boarded.outpoint].settled_by, renewal.fee) == (
        renewal.txid,
        0,
    )

    alice.send(bob.receive("order-17"), 30_000).result(30)
    wait_for_spendable(bob, 30_000)
    assert [movement.amount for movement in bob.history(label="order-17")] == [30_000]
    bob.send(alice.address(), 5_000).result(30)
    wait_for_spendable(alice, 75_000)
    alice.send(bob.address(), 72_000).result(30)  # Two coins.
    wait_for_spendable(bob, 97_000)

    ripen(world)
    bob.send(alice.address(), 40_000, in_round=True).result(PATIENCE)
    wait_for_spendable(alice, 43_000)
    finality = {coin.amount: coin.finality for coin in alice.vtxos()}
    assert finality == {3_000: "preconfirmed", 40_000: "settled"}

    ripen(world)
    alice.leave(ADDRESS, all=True).result(PATIENCE)
    assert paid_onchain(world, ADDRESS) == 43_000 - 2 * onchain_fee(world)  # An output a coin.
    assert (alice.balance().total, bob.balance().total) == (0, 57_000)
    assert_sound(alice, bob)
    assert_frugal(world)


def test_pays_from_change_without_waiting_for_the_indexer(world, alice, bob):
    board(alice, 100_000)
    for payment in [alice.send(bob.address(), 1_000 + n) for n in range(20)]:
        payment.result(60)
    wait_for_spendable(bob, 20_190)
    assert alice.balance().spendable == 79_810
    assert 0 < world.devnet.explorer_traffic.peak <= BUDGET


@pytest.mark.parametrize("store", ["kept", "lost"])
def test_finishes_a_payment_killed_between_submit_and_finalize(world, alice, bob, store):
    board(alice, 100_000)
    die_before("/v1/tx/finalize", alice, partial(alice.send, bob.address(), 30_000, key="once"))
    bob.sync()
    assert bob.balance().total == 0

    if store == "kept":
        alice.process.start()
    else:
        alice = world.wallet("restored", mnemonic=alice.mnemonic())
    wait_for_spendable(alice, 70_000)
    wait_for_spendable(bob, 30_000)
    until(world, lambda: not alice.pending())
    assert_at_rest(alice)
    assert len(bob.history()) == 1
    assert_frugal(world)


@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("board", "ack"),
        ("board", "tree/submitSignatures"),
        ("refresh", "ack"),
        ("refresh", "tree/submitNonces"),
        ("refresh", "submitForfeitTxs"),
    ],
)
def test_carries_on_after_a_kill_in_mid_round(world, alice, method, call):
    if method == "board":
        fund(alice, 100_000)
        start = alice.board
    else:
        board(alice, 100_000)
        ripen(world)
        start = partial(alice.refresh, all=True)
    before = {coin.outpoint for coin in alice.vtxos()}
    die_before(f"/v1/batch/{call}", alice, partial(start, key="once"))

    alice.process.start()
    alice.operation(key="once").result(PATIENCE)
    (coin,) = alice.vtxos()
    assert (coin.amount, coin.state) == (100_000, "live")
    assert coin.outpoint not in before
    assert_at_rest(alice)
    assert_frugal(world)


def test_pays_the_operators_fees_on_every_path(world, alice, bob):
    fees = FeePrograms(
        onchain_input="200.0",
        offchain_input="amount * 0.01",
        offchain_output="50.0",
        onchain_output="300.0",
    )
    world.operator.configure(fees=fees)  # The wallets hold stale terms.
    assert board(alice, 100_250).fee == 250

    ripen(world)
    assert alice.refresh(all=True, dry_run=True).fee == 1_050
    with pytest.raises(FeeTooHigh):
        alice.refresh(all=True, max_fee=1_049)
    assert alice.refresh(all=True).result(PATIENCE).fee == 1_050

    ripen(world)
    assert alice.send(bob.address(), 7_860, in_round=True).result(PATIENCE).fee == 1_090
    ripen(world)
    assert alice.leave(ADDRESS, all=True).result(PATIENCE).fee == 900 + 50 + 300
    assert paid_onchain(world, ADDRESS) == 88_750
    assert_at_rest(alice)
    assert_frugal(world)


@pytest.mark.parametrize("exposure", ["withheld", "private"])
def test_receives_through_an_indexer_that_wants_proof(world, alice, bob, exposure):
    world.operator.configure(indexer=exposure)
    board(alice, 100_000)
    alice.send(bob.address(), 30_000).result(30)
    wait_for_spendable(bob, 30_000)
    assert_frugal(world)


def test_offboard_and_send_onchain_go_through_a_round_and_say_so(world, alice):
    board(alice, 100_000)
    ripen(world)
    assert "round" in alice.send_onchain(ADDRESS, 25_000).result(PATIENCE).note
    fee = onchain_fee(world)
    assert (paid_onchain(world, ADDRESS), alice.balance().spendable) == (25_000, 75_000 - fee)

    ripen(world)
    assert "round" in alice.offboard(ADDRESS, all=True).result(PATIENCE).note
    assert paid_onchain(world, ADDRESS) == 100_000 - 2 * fee
    assert_at_rest(alice)
    assert_frugal(world)


def test_warns_of_a_branch_that_a_leaving_neighbour_made_unrelayable(world, alice, bob):
    board(alice, 100_000)
    board(bob, 50_000)
    ripen(world)
    world.operator.configure(min_intents=2, empty_leaves=True)
    leaving, staying = alice.leave(ADDRESS, all=True), bob.refresh(all=True)
    assert leaving.result(PATIENCE).txid == staying.result(PATIENCE).txid
    assert "unrelayable_branch" in [event.code for event in bob.events()]
    assert_frugal(world)


def publish_a_coin_six_payments_deep(world, alice, bob):
    board(alice, 100_000)
    for _ in range(5):
        alice.send(alice.receive(), all=True).result(30)
    alice.send(bob.address(), all=True).result(30)
    wait_for_spendable(bob, 100_000)
    assert bob.vtxos()[0].depth == 13
    fund(bob, 50_000, onchain=True)
    world.operator.stop()
    alice.process.kill()

    leaving = bob.exit(all=True, to=ADDRESS)
    until(world, lambda: bob.exits()[0].phase == "waiting_for_delay", DAY)
    return leaving


@pytest.mark.parametrize("world", ["mempool"], indirect=True)
def test_publishing_a_deep_coin_fits_the_explorers_budget(world, alice, bob):
    publish_a_coin_six_payments_deep(world, alice, bob)
    assert_frugal(world)


def test_exits_a_coin_six_payments_deep(world, alice, bob):
    leaving = publish_a_coin_six_payments_deep(world, alice, bob)
    world.advance(2 * HOUR)
    served = world.devnet.explorer_traffic.served
    served.clear()
    world.run(HOUR)
    assert 0 < served["bob"] <= 300  # To watch the delay.

    world.advance(world.operator.settings.exit_delay)
    fee = leaving.result(PATIENCE).fee
    assert paid_onchain(world, ADDRESS) + bob.balance().onchain + fee == 150_000
    assert paid_onchain(world, ADDRESS) > 99_000
    assert_at_rest(bob)


def test_a_payer_who_publishes_the_coin_they_spent_does_not_get_it(world, alice, bob):
    board(alice, 100_000)
    fund(bob, 50_000, onchain=True)
    old_state = [Tx.from_hex(transaction.hex) for transaction in alice.export_exit()]
    alice.send(bob.address(), all=True).result(30)
    wait_for_spendable(bob, 100_000)
    received = bob.vtxos()[0].outpoint

    world.chain.mine_block(old_state)
    until(world, lambda: [each.phase for each in bob.exits()] == ["waiting_for_delay"])
    assert world.chain.confirmations(received[:64])
    assert_frugal(world)


def open_channel(funder, peer):
    board(funder, 80_000)
    id = prepare(funder, peer)
    settle_on(funder, peer, id, 20_000)
    with pytest.raises(Refused):
        peer.verify_channel(id)
    funder.fund_channel(id).result(30)
    assert peer.verify_channel(id).state == "open"
    return id


def assert_closed(alice, bob, id):
    wait_for_spendable(alice, 60_000)
    wait_for_spendable(bob, 20_000)
    assert alice.channel(id).closed_by == bob.channel(id).closed_by != ""
    assert_sound(alice, bob)


@pytest.mark.parametrize("exposure", ["public", "withheld", "private"])
def test_funds_a_channel_and_closes_it_together(world, alice, bob, exposure):
    world.operator.configure(indexer=exposure)
    id = open_channel(alice, bob)
    close(bob, alice, id, split(alice, bob, 20_000))
    assert_closed(alice, bob, id)

    bob.send(alice.address(), all=True).result(30)
    wait_for_spendable(alice, 80_000)
    assert_frugal(world)


def test_close_survives_a_lost_answer_and_a_kill_before_finalizing(world, alice, bob):
    id = open_channel(alice, bob)
    payouts, submits = split(alice, bob, 20_000), alice.process.transports[0].requests
    before = submits["/v1/tx/submit"]
    alice.process.intercept = lambda x: Fault.LOSE_REPLY if x.path == "/v1/tx/submit" else None
    acceptance = alice.accept_close(id, payouts, bob.propose_close(id, payouts))
    assert submits["/v1/tx/submit"] == before + 1

    die_before("/v1/tx/finalize", bob, partial(bob.finish_close, id, acceptance))
    bob.process.start()
    assert_closed(alice, bob, id)
    assert_frugal(world)
