"""The two ways out on chain, and what starts them unasked."""

import pytest

from arknode import NotFound, Policy
from arknode.messages.channels import FINAL_SPEND, REFUND
from arknode.messages.codec import encode
from arknode.storage.coins import all_custom
from arknode.storage.exits import JOBS, STEPS
from tests.actors.channels.scenes import (
    AMOUNT,
    assert_sound,
    audit_each_commit,
    close,
    opened,
    refusal,
    settle_on,
    split,
)
from tests.actors.exit.scenes import FEE_COIN, finish, pay, publish
from tests.books import DAY, outside_address, paid_onchain, retried
from tests.probes import warned

PASS_COMMITS = 16
"""More than a start and one pass of the exit take."""


@pytest.mark.rule("C9", "C7")
def test_final_spend_is_success_for_both_whoever_publishes_it(world, alice, bob):
    id = opened(alice, bob, grant=AMOUNT)
    txid = settle_on(alice, bob, id, 25_000)
    for node in (alice, bob):
        node.deposit(FEE_COIN, onchain=True)
    world.operator.stop()
    audit_each_commit(bob)
    ours = bob.force_close(id)
    theirs = alice.force_close(id)
    assert refusal(settle_on, alice, bob, id, 1_000) == "channel_closing"
    world.run(5)
    alice.process.kill()
    finish(world, bob)
    alice.process.start()
    alice.sync()

    assert world.chain.confirmations(txid) >= 6
    for node, operation in ((bob, ours), (alice, theirs)):
        done = operation.result()
        assert (done.txid, done.amount) == (txid, 25_000 - done.fee)
        assert (node.channel(id).state, node.channel(id).closed_by) == ("closed", txid)
    assert_sound(alice, bob)


@pytest.mark.rule("C8", "C7")
def test_funder_takes_the_refund_only_after_the_longer_delay(world, alice, bob):
    id = opened(alice, bob, to_peer=None, grant=AMOUNT)
    alice.deposit(FEE_COIN, onchain=True)
    world.operator.stop()
    refund = alice.refund_channel(id, to=outside_address())
    world.run(5)
    world.advance(alice.channel(id).funder_delay - DAY)
    alice.sync()
    assert (alice.channel(id).state, paid_onchain(world, outside_address())) == ("exiting", 0)

    finish(world, alice)
    assert AMOUNT - 500 < paid_onchain(world, outside_address()) < AMOUNT
    world.run(60)
    assert alice.channel(id).closed_by == bob.channel(id).closed_by == refund.txid
    assert_sound(alice, bob)


@pytest.mark.rule("C9", "X7")
def test_refund_is_answered_with_the_final_spend_unasked(world, alice, bob):
    id = opened(alice, bob, grant=AMOUNT)
    for node in (alice, bob):
        node.deposit(FEE_COIN, onchain=True)
    refund = alice.refund_channel(id)
    world.run(60)
    assert warned(bob, "fraud") and not warned(alice, "fraud")
    finish(world, bob)
    alice.sync()

    assert (refund.status, refund.movement.problem.code) == ("failed", "rival_spend")
    assert alice.channel(id).closed_by == bob.channel(id).closed_by == bob.channel(id).final_txid
    assert bob.history()[0].automatic
    assert bob.balance().onchain > FEE_COIN + 19_000
    assert alice.balance().onchain > FEE_COIN + 28_000
    assert_sound(alice, bob)


@pytest.mark.rule("X7")
def test_former_owners_old_coin_starts_the_exit_once_there_is_a_fee_coin(world, alice, bob):
    carol = world.wallet("carol")
    carol.grant(AMOUNT)
    old = carol.export_exit()
    pay(carol, alice, AMOUNT)
    id = opened(alice, bob, grant=0)
    alice.close(wait=False)
    world.operator.stop()
    bob.process.restart()

    publish(world, old)
    bob.sync()
    assert warned(bob, "fraud") and warned(bob, "exit_declined")
    bob.deposit(FEE_COIN, onchain=True)
    world.run(60)
    finish(world, bob)
    assert bob.channel(id).closed_by == bob.channel(id).final_txid
    assert_sound(bob)


@pytest.mark.rule("C1")
def test_expiry_is_announced_days_ahead_and_forces_the_close_at_last(world, alice, bob):
    id, other = opened(alice, bob, grant=AMOUNT), opened(alice, bob, grant=AMOUNT)
    close(alice, bob, other, split(alice, bob, 0))
    alice.close(wait=False)
    bob.deposit(FEE_COIN, onchain=True)
    channel = bob.channel(id)

    world.advance(channel.expires_at - world.now - 2 * DAY - 3600)
    assert not warned(bob, "recovery_expiring")
    bob.process.restart()
    world.advance(7200)
    assert [w.outpoints for w in warned(bob, "recovery_expiring")] == [(channel.outpoint,)]
    assert bob.channel(id).state == "open"

    world.advance(channel.expires_at - world.now - 5 * 3600)
    assert bob.channel(id).state == "exiting"
    finish(world, bob)
    assert bob.channel(id).closed_by == channel.final_txid


def test_a_slow_clock_does_not_hide_a_channels_expiry(world, alice, bob):
    id = opened(alice, bob, grant=AMOUNT)
    alice.close(wait=False)
    bob.deposit(FEE_COIN, onchain=True)
    bob.process.skew = -3 * DAY

    world.advance(bob.channel(id).expires_at - world.now - 5 * 3600)
    world.chain.mine(11)
    bob.sync()

    assert warned(bob, "recovery_expiring")
    assert bob.channel(id).state == "exiting"


def test_no_exit_starts_unasked_where_they_are_switched_off(world, alice):
    bob = world.wallet("bob", policy=Policy(automatic_exit=False))
    id = opened(alice, bob, grant=AMOUNT)
    bob.deposit(FEE_COIN, onchain=True)
    publish(world, bob.channel_lineage(id))
    bob.sync()
    assert warned(bob, "exit_declined")
    assert bob.channel(id).state == "open"


@pytest.mark.rule("C8", "C7")
def test_each_policy_checks_its_reference_and_a_failed_exit_changes_nothing(world, alice, bob):
    id, other = opened(alice, bob), opened(alice, bob, to_peer=None)
    at = alice.channel(id).outpoint
    for node in (alice, bob):
        node.deposit(FEE_COIN, onchain=True)
    assert refusal(alice.exit_by_policy, at, REFUND, other) == "bad_exit_policy"
    assert refusal(bob.refund_channel, id) == "not_funder"
    assert refusal(bob.force_close, other) == "no_final_spend"
    assert refusal(alice.exit, [at]) == "not_found"
    with pytest.raises(NotFound):
        alice.exit_by_policy(at, FINAL_SPEND, "nothing")

    before = alice.balance(), alice.vtxos()
    forced = alice.force_close(id)
    alice.cancel(forced)
    world.settle()
    assert (alice.channel(id).state, (alice.balance(), alice.vtxos())) == ("open", before)
    alice.refund_channel(id)
    assert refusal(alice.force_close, id) == "exit_conflict"


@pytest.mark.rule("G2", "C9")
@pytest.mark.parametrize("way", ["force_close", "refund_channel"])
def test_restart_after_every_commit_of_the_exit(world, bob, way):
    """One exit, which a restart cuts off at each commit of the passes from each stored state."""
    alice = world.wallet("alice", batch_size=1)
    id = opened(alice, bob, grant=AMOUNT)
    bob.close(wait=False)
    alice.deposit(FEE_COIN, onchain=True)
    world.operator.stop()
    operation = retried(lambda: getattr(alice, way)(id))
    process, commit, seen = alice.process, alice.process.commit, set()

    started = process.commits

    def commit_and_die():
        nonlocal started
        before, worked = process.commits, commit()
        if process.commits == before:
            return worked
        with process.store.read() as view:
            rows = (*JOBS.values(view), *STEPS.values(view), *all_custom(view))
            state = b"".join(map(encode, (*rows, alice._channel(id))))
        if (point := (state, min(process.commits - started, PASS_COMMITS))) not in seen:
            if state not in seen:
                assert alice.audit().ok
            seen.update((state, point))
            process.restart()
            started = process.commits
        return worked

    process.commit = commit_and_die
    world.run(60)
    world.advance(alice.channel(id).funder_delay + 600)
    done = operation.result()
    world.settle()

    assert process.restarts > 30
    assert world.chain.confirmations(done.txid) >= 6
    assert alice.channel(id).closed_by == done.txid
    assert done.amount + done.fee == (30_000 if way == "force_close" else AMOUNT)
    assert_sound(alice)
