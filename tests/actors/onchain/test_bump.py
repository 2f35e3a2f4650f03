import contextlib

import pytest

from arknode import FeeTooHigh, FundsLocked, InsufficientFunds, NotRunning, Policy, Refused
from arknode.adapters.transport import Reply
from arknode.messages.coins import Purpose
from arknode.protocol.tx import Tx
from tests.actors.exit.scenes import mempool_rate, strangers_payment
from tests.actors.onchain.scenes import (
    PAYEE,
    WORDS,
    fund,
    fund_key,
    in_mempool,
    mine,
    paper_key,
    signed_elsewhere,
)
from tests.books import (
    assert_at_rest,
    assert_audited,
    crash_at_every_commit,
    outside_address,
    paid_onchain,
)
from tests.node.test_backup import restored


def stuck(world, node, amount=40_000, payee=PAYEE, **options):
    operation = node.spend_onchain(payee, amount, fee_rate=1, **options)
    operation.wait()
    world.chain.fee_rate = 5
    return operation


def raw(operation):
    return Tx.parse(operation.movement.raw_tx)


def settle(world, node):
    """Bury what is out, and hold the wallet to the chain."""
    assert_audited(node)
    for blocks in (1, 6):
        mine(node, blocks)
        assert_audited(node)
    assert_at_rest(node)
    assert node.balance().onchain == paid_onchain(world, node.address(onchain=True))
    assert node.history(kind="spent_elsewhere") == []


def incoming(world, node, version=2, purpose=Purpose.ONCHAIN):
    address = node.address(onchain=purpose is Purpose.ONCHAIN, boarding=purpose is Purpose.BOARDING)
    theft = strangers_payment(world, address, version)
    world.chain.fee_rate = 5
    node.sync()
    return node.pending()[-1], theft


def test_a_replacement_pays_the_same_payee_out_of_its_change(world, alice):
    fund(alice, 100_000)
    operation = stuck(world, alice, key="rent")
    before = operation.movement
    preview = alice.bump(operation, dry_run=True).movement
    assert (preview.id, operation.movement) == ("", before)
    assert alice.bump(operation).id == operation.id
    assert not in_mempool(world, before.txid)
    assert (operation.txid, operation.fee) == (preview.txid, 5 * raw(operation).vsize)
    with pytest.raises(FundsLocked, match="must confirm first"):
        alice.spend_onchain(PAYEE, 1_000)
    assert alice.spend_onchain(PAYEE, 40_000, key="rent").id == operation.id
    settle(world, alice)
    assert operation.result(0).amount == -40_000 - preview.fee
    assert paid_onchain(world, PAYEE) == 40_000
    assert [event.kind for event in alice.events()].count("spent_onchain") == 1


def test_a_bump_that_cannot_be_made_says_why_and_changes_nothing(world, alice):
    fund(alice, 41_000)
    operation = stuck(world, alice)
    before = alice.history(), alice.balance()
    for error, code, options in [
        (Refused, "fee_too_low", {"fee_rate": 1}),
        (Refused, "invalid_fee_rate", {"fee_rate": 0}),
        (FeeTooHigh, "fee_too_high", {"fee_rate": 501}),
        (FeeTooHigh, "fee_too_high", {"max_fee": 200}),
        (InsufficientFunds, "insufficient_funds", {"fee_rate": 50}),
    ]:
        with pytest.raises(error) as caught:
            alice.bump(operation, **options)
        assert caught.value.code == code
    assert (alice.history(), alice.balance()) == before
    world.chain.fee_rate = 1
    mine(alice)
    with pytest.raises(Refused, match="in a block already"):
        alice.bump(operation)
    with pytest.raises(Refused, match="only its sender"):
        alice.bump(incoming(world, alice, purpose=Purpose.BOARDING)[0].id)


@pytest.mark.parametrize("winner", [0, 1, 2])
@pytest.mark.parametrize("reorged", [False, True])
def test_history_follows_whichever_version_confirms(world, alice, winner, reorged):
    """The last one needs a second coin."""
    coins = fund(alice, 42_000, 30_000)
    operation, versions = stuck(world, alice), []
    for rate in (None, 5, 40):
        if rate:
            alice.bump(operation, fee_rate=rate)
        versions.append((raw(operation), operation.movement))
    assert versions[2][1].inputs == tuple(coins)
    if reorged:
        loser = versions[winner - 1][0]
        world.chain.mine_block([loser])
        alice.sync()
        assert operation.result(0).txid == loser.txid
        world.chain.reorg(1, drop=[loser.txid], remine=False)
    tx, expected = versions[winner]
    world.chain.mine_block([tx])
    alice.process.restart()
    alice.sync()
    got = operation.result(0)
    for field in ("txid", "fee", "amount", "inputs", "outputs", "change", "payments", "raw_tx"):
        assert getattr(got, field) == getattr(expected, field)
    settle(world, alice)
    assert paid_onchain(world, PAYEE) == 40_000


def test_a_spend_of_the_losing_version_s_change_fails_only_once_that_is_final(world, alice):
    fund(alice, 100_000)
    operation = stuck(world, alice)
    first = raw(operation)
    second = alice.bump(operation).txid
    mine(alice)
    later = alice.spend_onchain(outside_address(2), 10_000)
    later.wait()
    world.chain.reorg(1, drop=[second], remine=False)
    world.chain.mine_block([first])
    mine(alice)
    assert (operation.status, later.status) == ("pending", "pending")
    with pytest.raises(Refused, match="has been accepted"):
        alice.reject(operation)
    settle(world, alice)
    assert (operation.result(0).txid, later.status) == (first.txid, "failed")


def test_a_refused_replacement_leaves_the_payment_as_it_was(world, alice):
    fund(alice, 100_000)
    operation = stuck(world, alice)
    txid, fee = operation.txid, operation.fee
    refusal = Reply(400, b'sendrawtransaction RPC error: {"code":-26,"message":"insufficient fee"}')
    alice.process.intercept = lambda seen: (
        refusal if getattr(seen, "method", "") == "POST" else None
    )
    with pytest.raises(Refused, match="insufficient fee") as caught:
        alice.bump(operation)
    assert (caught.value.code, operation.txid, operation.fee) == ("bump_failed", txid, fee)
    with pytest.raises(Refused):
        alice.reject(operation)
    alice.process.intercept = None
    alice.bump(operation)
    settle(world, alice)
    assert paid_onchain(world, PAYEE) == 40_000


def test_a_payment_whose_change_is_spent_is_lifted_by_the_last_in_line(world, alice):
    fund(alice, 100_000)
    first, second = stuck(world, alice), stuck(world, alice, 10_000, outside_address(2))
    txid = first.txid
    assert alice.bump(first, fee_rate=6).id == second.id
    assert mempool_rate(world) == 6
    settle(world, alice)
    assert (first.result(0).txid, paid_onchain(world, outside_address(2))) == (txid, 10_000)


def test_a_sweep_pays_out_of_what_it_sends(world, alice):
    fund(alice, 100_000)
    operation = stuck(world, alice, None, all=True)
    alice.bump(operation, fee_rate=8)
    settle(world, alice)
    (paid,) = operation.result(0).payments
    assert paid_onchain(world, PAYEE) == paid.amount == 100_000 - 8 * raw(operation).vsize


def test_a_payout_takes_its_batch_along(world, alice):
    fund(alice, 100_000)
    payouts = [alice.queue_payment(outside_address(n), 10_000) for n in (1, 2)]
    alice.sync()
    world.chain.fee_rate = 5
    assert alice.bump(payouts[0], fee_rate=9).txid == payouts[1].txid
    settle(world, alice)
    for number, payout in enumerate(payouts, 1):
        assert world.chain.confirmations(payout.result(0).txid)
        assert paid_onchain(world, outside_address(number)) == -payout.movement.amount == 10_000


def test_an_import_takes_a_child_since_its_key_is_gone(world, alice):
    fund_key(alice, paper_key(), 20_000)
    operation = alice.import_key(paper_key(), fee_rate=1)
    operation.wait()
    world.chain.fee_rate = 5
    child = alice.bump(operation)
    assert child.movement.origin == operation.id
    assert mempool_rate(world) == 5
    settle(world, alice)
    assert operation.status == child.status == "successful"


@pytest.mark.parametrize("version", [2, 3])
def test_an_incoming_payment_takes_a_child_and_then_a_dearer_one(world, alice, version):
    deposit, _ = incoming(world, alice, version)
    child = alice.bump(deposit.id, fee_rate=3)
    assert alice.bump(deposit.id, fee_rate=7).id == child.id
    assert (mempool_rate(world), raw(child).version) == (7, version)
    assert alice.operation(deposit.id).status == "pending"
    settle(world, alice)
    assert alice.balance().onchain == 20_000 - child.result(0).fee


def test_a_child_does_not_make_good_a_payment_that_its_sender_takes_back(world, alice):
    deposit, theft = incoming(world, alice)
    child = alice.bump(deposit.id)
    world.chain.broadcast(theft)
    world.run(120)
    settle(world, alice)
    assert alice.operation(deposit.id).status == child.status == "failed"
    assert "deposited" not in [event.kind for event in alice.events()]


def test_an_external_signer_signs_the_replacement_or_lets_it_go(world):
    node = world.wallet("cold", mnemonic=WORDS)
    fund(node, 100_000)
    operation = stuck(world, node, external_signer=True)
    node.submit_psbt(signed_elsewhere(node.psbt(operation))).wait()
    txid = operation.txid
    node.bump(operation)
    assert node.reject(operation).txid == txid
    node.submit_psbt(signed_elsewhere(node.psbt(node.bump(operation, fee_rate=6)))).wait()
    assert mempool_rate(world) == 6
    settle(world, node)
    assert paid_onchain(world, PAYEE) == 40_000


def test_a_restart_at_any_commit_pays_once(world):
    node, payees = world.wallet("restarting", batch_size=1), []
    fund(node, 1_000_000)

    def scene():
        payees.append(outside_address(100 + len(payees)))
        stuck(world, node, 1_000, payees[-1])
        return node

    def flow(node):
        (pending,) = node.pending()
        with contextlib.suppress(NotRunning):
            node.bump(pending.id, fee_rate=5)
        node.process.crash_after(None)
        node.sync()
        if mempool_rate(world) < 5:
            node.bump(pending.id, fee_rate=5)
        return node.operation(pending.id)

    def check(node, operation):
        mine(node, 6)
        assert world.chain.confirmations(operation.result(0).txid)
        assert paid_onchain(world, payees[-1]) == 1_000

    assert crash_at_every_commit(scene, flow, check) > 10
    settle(world, node)


def test_a_parent_that_a_full_mempool_dropped_goes_back_with_its_child(world, alice):
    fund(alice, 100_000)
    first, second = stuck(world, alice), stuck(world, alice, 10_000, outside_address(2))
    world.chain.evict(first.txid)
    full = Reply(400, b'sendrawtransaction RPC error: {"message":"mempool min fee not met"}')
    alice.process.intercept = lambda seen: (
        full if getattr(seen, "path", "").endswith("/tx") else None
    )
    world.run(70)
    assert world.chain.mempool() == []
    alice.bump(first)
    assert mempool_rate(world) == 5
    settle(world, alice)
    assert first.status == second.status == "successful"


def test_a_child_does_not_make_a_deposit_count_sooner(world):
    node = world.wallet("careful", policy=Policy(deposit_confirmations=3))
    deposit, _ = incoming(world, node)
    child = node.bump(deposit.id)
    mine(node)
    mine(node)
    assert (child.status, node.operation(deposit.id).status) == ("successful", "pending")
    mine(node)
    assert node.operation(deposit.id).status == "successful"


def test_a_return_is_replaced_and_an_offboard_takes_a_child_only_if_it_pays_us(world, alice):
    (deposit,) = fund(alice, 30_000)
    coins = alice.grant(100_000, 100_000)
    refund = alice.return_deposit(deposit, PAYEE)
    theirs = alice.offboard(outside_address(2), vtxos=coins[:1])
    theirs.wait()
    alice.sync()
    with pytest.raises(Refused, match="only the sender or a payee"):
        alice.bump(theirs)
    ours = alice.offboard(alice.address(onchain=True), vtxos=coins[1:])
    ours.wait()
    assert alice.bump(refund, fee_rate=20).id == refund.id
    assert raw(alice.bump(ours, fee_rate=20)).inputs[0].outpoint.txid == ours.txid
    world.chain.fee_rate = 1
    settle(world, alice)
    assert paid_onchain(world, PAYEE) == 30_000 - refund.result(0).fee


def test_a_backup_from_before_the_bump_does_not_call_the_payment_unpaid(world, alice):
    fund(alice, 100_000)
    operation = stuck(world, alice)
    alice.backup(world.directory / "copy")
    alice.bump(operation)
    mine(alice, 7)
    copy = restored(world, alice)
    mine(copy, 2)
    assert copy.operation(operation.id).movement.problem.code == "outcome_unknown"
    assert paid_onchain(world, PAYEE) == 40_000
    assert copy.balance().onchain == paid_onchain(world, copy.address(onchain=True))
