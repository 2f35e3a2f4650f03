from dataclasses import replace

import pytest

from arknode import InsufficientFunds, InvalidInput, KeyConflict, NotFound
from arknode.api.channel_views import from_text, to_text
from arknode.messages.channels import ChannelKeys, Offer
from arknode.protocol import schnorr
from arknode.protocol.channel import ChannelPolicy
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import p2tr
from arknode.protocol.taproot import TapTree
from tests.actors.channels.scenes import (
    AMOUNT,
    assert_sound,
    audit_each_commit,
    crash_both_at_every_commit,
    opened,
    prepare,
    refusal,
    settle_on,
    split,
)
from tests.books import DAY, outside_address, retried


@pytest.mark.rule("C3")
def test_peer_signs_against_the_outpoint_before_anything_is_paid(world, alice, bob):
    (source,) = alice.grant(80_000)
    id = prepare(alice, bob)
    settle_on(alice, bob, id, 20_000)
    alice.process.restart()
    alice.sync()

    assert (alice.channel(id).state, bob.channel(id).state) == ("prepared", "accepted")
    assert alice.recovery_vtxos() == []
    assert [tx.txid for tx in alice.channel_lineage(id)][-1] == source.txid
    assert refusal(bob.verify_channel, id) == "not_funded"
    assert refusal(bob.force_close, id) == "channel_not_open"

    funded = alice.fund_channel(id).result()
    assert (funded.kind, funded.amount, funded.txid) == ("channel", -AMOUNT, id)
    assert funded.outputs[0] == bob.verify_channel(id).outpoint
    assert bob.channel_lineage(id) == alice.channel_lineage(id)
    assert [tx.role for tx in bob.channel_lineage(id)][-2:] == ["checkpoint", "ark"]
    assert (alice.balance().total, bob.balance().total) == (30_000, 0)
    assert_sound(alice, bob)


@pytest.mark.rule("C3")
def test_aborted_funding_frees_the_coins(alice, bob):
    alice.grant(80_000)
    id = prepare(alice, bob)
    assert alice.balance().spendable == 0
    alice.abort(alice.channel(id).funding)
    assert (alice.channel(id).state, alice.balance().spendable) == ("aborted", 80_000)
    assert refusal(alice.fund_channel, id) == "too_late"
    assert refusal(bob.fund_channel, id) == refusal(bob.channel_offer, id) == "not_funder"
    assert_sound(alice, bob)


def test_payment_waits_for_the_change_of_a_funding(alice, bob):
    alice.grant(80_000)
    alice.fund_channel(prepare(alice, bob))
    assert alice.send(bob.address(), 30_000).result().amount == -30_000


def test_one_key_opens_one_channel(alice, bob):
    alice.grant(80_000, 80_000)
    keys = bob.channel_keys()
    assert keys != bob.channel_keys()
    first = alice.open_channel(keys, AMOUNT, key="c1")
    assert alice.open_channel(keys, AMOUNT, key="c1") == first
    with pytest.raises(KeyConflict):
        alice.open_channel(bob.channel_keys(), AMOUNT, key="c1")
    with pytest.raises(InsufficientFunds):
        alice.open_channel(keys, 200_000)
    assert alice.channels() == [first]


@pytest.mark.rule("C1")
def test_unsafe_policy_is_refused_before_anything_is_locked(alice, bob):
    alice.grant(80_000)
    keys = bob.channel_keys()
    least = alice.open_channel(keys, AMOUNT)
    alice.abort(least.funding)
    assert least.funder_delay - least.channel_delay >= 432 * 600

    for code, options in {
        "exit_delay_too_short": {"channel_delay": least.channel_delay - 512},
        "reaction_window": {"funder_delay": least.funder_delay - 512},
        "invalid_delay": {"funder_delay": 65_536 * 512},
    }.items():
        assert refusal(alice.open_channel, keys, AMOUNT, **options) == code
    no_point = to_text(ChannelKeys(bytes(32), bytes(32)))
    assert refusal(alice.open_channel, no_point, AMOUNT) == "invalid_key"
    assert (alice.balance().spendable, len(alice.channels())) == (80_000, 1)


@pytest.mark.rule("C2")
def test_offer_must_derive_our_own_script(alice, bob, world):
    alice.grant(80_000)
    id = alice.open_channel(bob.channel_keys(), AMOUNT, channel_delay=30 * DAY).id
    text = alice.channel_offer(id)
    offer = from_text(text, Offer, "")
    tree = TapTree(offer.leaves)
    turned = TapTree(offer.leaves[::-1])
    keyed = p2tr(schnorr.tweak_public(offer.funder.cooperative, tree.merkle_root)[0])

    def accept(**changes):
        return bob.accept_channel(to_text(replace(offer, **changes)), channel_delay=30 * DAY)

    assert refusal(bob.accept_channel, text) == "wrong_template"  # Not the delay that he expects.
    assert refusal(accept, script=keyed) == "wrong_template"
    assert refusal(accept, leaves=turned.scripts, script=turned.output_script) == "wrong_template"
    assert refusal(accept, leaves=(*offer.leaves, b"\x51")) == "wrong_template"
    assert refusal(accept, funder_is_hub=True) == "wrong_template"
    assert refusal(accept, invited=offer.funder.cooperative) == "foreign_keys"
    assert refusal(accept, amount=AMOUNT + 1) == "bad_signature"
    assert refusal(accept, amount=-1) == "invalid_amount"
    assert bob.channels() == []
    assert accept() == accept() == bob.channel(id)


def test_hub_can_be_the_funder(alice, bob):
    id = opened(alice, bob, as_hub=True)
    policy = ChannelPolicy.from_tree(TapTree(bob.recovery_vtxos()[0].leaves))
    assert policy.funder == policy.hub
    assert (alice.channel(id).is_funder, bob.channel(id).is_funder) == (True, False)


def test_coin_that_holds_less_than_was_offered_is_not_stored(alice, bob):
    alice.grant(80_000)
    id = alice.open_channel(bob.channel_keys(), AMOUNT).id
    bob.accept_channel(alice.channel_offer(id))
    bob.process.ask(f"channel/{id}", replace(bob._channel(id), amount=AMOUNT + 1))
    alice.fund_channel(id).result()
    assert refusal(bob.verify_channel, id) == "amount_mismatch"
    assert (bob.recovery_vtxos(), bob.channel_lineage(id)) == ([], [])


def test_expired_coin_is_not_taken(world, alice, bob):
    alice.grant(AMOUNT)
    id = prepare(alice, bob)
    alice.fund_channel(id).result()
    world.clock.advance(alice.channel(id).expires_at - world.now + 1)
    assert refusal(bob.verify_channel, id) in ("channel_expired", "channel_closed")
    assert bob.recovery_vtxos() == []


def test_final_spend_needs_the_peers_signature_on_the_same_payouts(alice, bob):
    id = opened(alice, bob)
    stored, payouts = alice.channel(id).final_txid, split(alice, bob, 1_000, onchain=True)
    theirs = bob.sign_final_spend(id, split(alice, bob, 2_000, onchain=True))
    for wrong in (theirs, alice.sign_final_spend(id, payouts)):
        assert refusal(alice.store_final_spend, id, payouts, wrong) == "bad_signature"
    assert refusal(bob.sign_final_spend, id, {outside_address(): AMOUNT - 1}) == "amount_mismatch"
    assert refusal(bob.sign_final_spend, id, split(alice, bob, 100, onchain=True)) == "dust"
    with pytest.raises(InvalidInput):
        bob.sign_final_spend(id, split(alice, bob, 1_000))
    assert alice.channel(id).final_txid == stored

    backwards = dict(reversed(payouts.items()))
    replaced = alice.store_final_spend(id, payouts, bob.sign_final_spend(id, backwards))
    assert replaced.final_txid not in ("", stored)


def test_bad_messages_and_ids_are_named(alice, bob):
    keys = bob.channel_keys()
    for text in ("", "é", keys[:-8], keys, "A" * 5_000, None):
        assert refusal(alice.accept_channel, text) == "bad_peer_message"
    for id in ("", "é" * 64, "00" * 32, Outpoint.of("00" * 32, 0)):
        with pytest.raises(NotFound):
            alice.channel(id)


@pytest.mark.rule("C3", "G2")
def test_restart_after_every_commit_of_funding(world):
    alice, bob = (world.wallet(name, batch_size=1) for name in ("alice", "bob"))
    alice.grant(*[AMOUNT] * 60)
    payouts, done = split(alice, bob, 20_000, onchain=True), []

    def flow():
        keys, key = retried(bob.channel_keys), f"channel {len(done)}"
        id = retried(lambda: alice.open_channel(keys, AMOUNT, key=key)).id
        offer = retried(lambda: alice.channel_offer(id))
        retried(lambda: bob.accept_channel(offer))
        signature = retried(lambda: alice.sign_final_spend(id, payouts))
        retried(lambda: bob.store_final_spend(id, payouts, signature))
        retried(lambda: alice.fund_channel(id)).result()
        return retried(lambda: bob.verify_channel(id))

    def check(channel):
        world.settle()
        done.append(channel.id)
        assert (channel.state, alice.channel(channel.id).state) == ("open", "open")
        assert channel.final_txid
        assert alice.balance().spendable == AMOUNT * (60 - len(done))

    assert crash_both_at_every_commit((alice, bob), world.settle, flow, check) > 10
    assert len(alice.recovery_vtxos()) == len(bob.recovery_vtxos()) == len(done)
    assert_sound(alice, bob)


@pytest.mark.rule("G2", "G12")
def test_books_add_up_at_every_commit_of_funding(world):
    alice, bob = (world.wallet(name, batch_size=1) for name in ("alice", "bob"))
    audit_each_commit(alice)
    audit_each_commit(bob)
    opened(alice, bob)
    assert_sound(alice, bob)
