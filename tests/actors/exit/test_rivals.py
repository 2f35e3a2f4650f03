"""Exits that expiry starts, and exits that somebody else's spend overtakes."""

import pytest

from arknode import OperationFailed, Policy, Refused
from arknode.devnet.chain import BlockRefused
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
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
from tests.books import DAY, assert_at_rest, outside_address
from tests.probes import warned

QUIET = Policy(chain_poll_seconds=600, indexer_poll_seconds=3_600)


def live_until_critical(world, node):
    """Unattended: no call is made on the node."""
    expiry = node.vtxos()[0].expires_at
    world.advance(expiry - world.now - 7 * 3_600)
    for _ in range(18):
        world.advance(600)
        world.run(60)
    return expiry


@pytest.mark.rule("V13", "V4", "X1")
def test_with_the_operator_gone_a_coin_exits_by_itself_before_it_expires(world, alice):
    bob = world.wallet("bob", policy=QUIET)
    alice.grant(100_000, 5_000)
    coin = pay(alice, bob, 60_000)
    alice.close()
    strand(world, bob)
    world.chain.auto_mine = True
    expiry = live_until_critical(world, bob)
    assert world.chain.transaction(coin.txid).block.time < expiry

    world.advance(DAY + 600)
    world.run(601)
    (exit,) = bob.history(kind="exit")
    assert (exit.status, exit.automatic, exit.note) == ("successful", True, "started by expiry")
    assert bob.balance().onchain == 60_000 + FEE_COIN - exit.fee


@pytest.mark.rule("V13", "X6", "FF21")
@pytest.mark.parametrize(
    ("amount", "fee_coins", "allowed", "reason"),
    [(50_000, [], True, "short"), (400, [FEE_COIN], True, "dust"), (50_000, [], False, "off")],
)
def test_an_automatic_exit_that_cannot_start_warns_once_and_leaves_the_coin_to_be_refreshed(
    world, amount, fee_coins, allowed, reason
):
    policy = Policy(automatic_exit=allowed, chain_poll_seconds=600, indexer_poll_seconds=3_600)
    alice = world.wallet("alice", policy=policy)
    strand(world, alice, amount, fee_coins=fee_coins)
    expiry = live_until_critical(world, alice)
    (warning,) = warned(alice, "exit_declined")
    assert reason in warning.message
    assert [exit.status for exit in alice.history(kind="exit")] == ["failed"] * (reason == "short")
    assert (alice.balance().exiting, world.chain.mempool()) == (0, [])

    world.operator.start()
    world.chain.auto_mine = True
    world.run(1_300)
    (renewed,) = alice.vtxos()
    assert renewed.expires_at > expiry + DAY


@pytest.mark.rule("X1")
def test_an_expired_coin_exits_for_as_long_as_nobody_has_swept_it(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    strand(world, alice, 50_000)
    world.advance(8 * DAY)
    assert alice.balance().recoverable == 50_000
    exit = alice.exit(all=True)
    finish(world, alice)
    assert alice.balance().onchain == 50_000 + FEE_COIN - exit.result().fee


@pytest.mark.rule("X5", "X6")
def test_the_operators_sweep_ends_an_exit_and_leaves_the_coin_recoverable(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    coin, other = strand(world, alice, 50_000, 30_000)
    exit = alice.exit([coin])
    exit.wait()
    mine(world, alice)
    root, leaf = alice.exits()[0].steps
    world.chain.evict(leaf.txid)
    alice.process.kill()
    world.operator.start()
    world.chain.auto_mine = True
    world.advance(8 * DAY)
    alice.process.start()
    alice.sync()

    above = alice.export_exit([coin])[1]
    sweep = world.chain.outspend(Tx.from_hex(above.hex).inputs[0].outpoint).txid
    with pytest.raises(OperationFailed, match=f"swept .* in {sweep}"):
        exit.result()
    with pytest.raises(Refused, match="swept its batch"):
        alice.exit([other])
    (fees,) = alice.history(kind="spend_onchain")
    assert (fees.amount, fees.origin) == (-root.fee, exit.id)
    assert_books_match_chain(world, alice)
    alice.refresh(all=True).result()
    assert alice.balance().spendable == 80_000


@pytest.mark.rule("X5")
def test_a_sweep_by_another_copy_of_the_wallet_is_named_and_booked(world, alice):
    (coin,) = alice.grant(50_000)
    twin = world.wallet("twin", mnemonic=alice.mnemonic())
    twin.sync()
    publish(world, alice.export_exit())
    strand(world, alice, fee_coins=[])
    exit = alice.exit(all=True)
    exit.wait()
    alice.process.kill()
    theirs = twin.exit([coin], to=outside_address())
    finish(world, twin)
    alice.process.start()
    alice.sync()

    with pytest.raises(OperationFailed, match=f"{theirs.txid} has spent {coin}"):
        exit.result()
    assert alice.balance().total == 0
    assert_at_rest(alice)


@pytest.mark.rule("V8", "X6", "O4")
def test_a_payment_that_completes_mid_exit_ends_the_job(world, alice, bob):
    coin, _ = alice.grant(50_000, 1_000)
    alice.deposit(FEE_COIN, onchain=True)
    world.chain.auto_mine = False
    alice.process.intercept = lambda seen: Fault.LOSE if seen.path.endswith("/finalize") else None
    send = alice.send(bob.address(), 50_000, vtxos=[coin])
    world.run(5)
    exit = alice.exit([coin])
    exit.wait()
    world.chain.evict(alice.exits()[0].steps[0].txid)
    alice.process.intercept = lambda seen: Fault.LOSE if seen.path.endswith("/package") else None
    send.result()
    alice.sync()

    assert (exit.status, exit.movement.problem.code) == ("failed", "exit_overtaken")
    assert (alice.balance().onchain, alice.balance().total) == (FEE_COIN, FEE_COIN + 1_000)
    assert_books_match_chain(world, alice)


def stuck_in_a_round(world, node):
    """The operator has its forfeit, and keeps the commitment back."""
    coin, _ = node.grant(50_000, 1_000)
    node.deposit(FEE_COIN, onchain=True)
    world.operator.faults.withhold_commitment = True
    refresh = node.refresh([coin])
    world.run_until(lambda: bool(world.operator.withheld))
    world.chain.auto_mine = False
    world.operator.stop()
    assert [vtxo.state for vtxo in node.vtxos() if vtxo.outpoint == coin] == ["forfeiting"]
    return coin, refresh, world.operator.withheld[0]


@pytest.mark.rule("V8", "X6", "R10")
def test_a_commitment_that_confirms_mid_exit_ends_the_job_and_books_its_fees(world, alice):
    coin, refresh, commitment = stuck_in_a_round(world, alice)
    exit = alice.exit([coin])
    exit.wait()
    paid = alice.exits()[0].steps[0].fee
    world.chain.mine_block([commitment])
    alice.sync()
    assert (exit.status, exit.movement.problem.code) == ("failed", "exit_overtaken")
    assert alice.balance().pending == FEE_COIN  # Its child is still in the mempool.

    mine(world, alice, blocks=6)
    assert refresh.status == "successful"
    assert not world.chain.transaction(coin.txid)
    assert alice.balance().total == 51_000 + FEE_COIN - paid
    assert_books_match_chain(world, alice)
    books = alice.books.statement()
    assert (books.received, books.sent, books.fees) == (51_000 + FEE_COIN, 0, paid)
    assert (books.closing, books.unbooked) == (alice.balance().total, 0)


@pytest.mark.rule("V1", "FF19")
def test_an_overtaken_exit_starts_again_when_a_reorg_takes_the_commitment_back(world, alice):
    coin, _, commitment = stuck_in_a_round(world, alice)
    alice.exit([coin]).wait()
    world.chain.mine_block([commitment])
    alice.sync()
    assert alice.exits() == []
    world.chain.reorg(1, drop=[commitment.txid])
    alice.sync()
    assert [(info.outpoint, info.phase) for info in alice.exits()] == [(coin, "publishing")]


@pytest.mark.rule("V8", "X5", "R10")
@pytest.mark.parametrize("commitment_confirms", [False, True])
def test_a_forfeit_is_good_only_once_its_commitment_confirms(world, alice, commitment_confirms):
    coin, refresh, commitment = stuck_in_a_round(world, alice)
    exit = alice.exit([coin])
    mine_until(world, alice, "waiting_for_delay")
    operator = world.operator
    (record,) = operator.records.forfeits.values()
    psbt = Psbt.from_base64(record.psbt)
    by_key = [index for index, entry in enumerate(psbt.inputs) if not entry.leaves]
    forfeit = operator.keys.sign_own(operator.keys.cosign(psbt), by_key).finalize()
    with pytest.raises(BlockRefused, match="missing"):
        world.chain.mine_block([forfeit])

    if commitment_confirms:
        world.operator.start()
        world.operator.publish_withheld(commitment.txid)
    world.chain.auto_mine = True
    world.run(5)
    world.advance(DAY + 600)
    alice.sync()
    spender = world.chain.outspend(coin).txid
    assert spender == (forfeit.txid if commitment_confirms else exit.result().txid)
    assert (refresh.status == "successful") == commitment_confirms
    booked = sum(movement.amount for movement in alice.history(status="successful"))
    assert 50_000 + FEE_COIN < alice.balance().total == booked < 51_000 + FEE_COIN
