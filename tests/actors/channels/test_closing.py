"""The cooperative close."""

from dataclasses import replace

import pytest

from arknode import NotRunning, Unreachable
from arknode.actors.channels import spends
from arknode.api.channel_views import from_text, to_text
from arknode.messages.channels import Acceptance, Signatures, SignCheckpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.sighash import SIGHASH_NONE
from arknode.sim.transport import Fault
from arknode.storage.transfers import OPEN_TRANSFERS
from tests.actors.channels.scenes import (
    AMOUNT,
    assert_sound,
    audit_each_commit,
    close,
    crash_both_at_every_commit,
    opened,
    refusal,
    split,
)
from tests.actors.exit.scenes import FEE_COIN, finish, publish
from tests.protocol.batches import with_input


def spoil(node, path, fault):
    node.process.intercept = lambda sent: fault if sent.path.endswith(path) else None


def test_close_pays_both_and_is_no_receipt(world):
    alice, bob = (world.wallet(name, batch_size=1) for name in ("alice", "bob"))
    id = opened(alice, bob)
    audit_each_commit(alice)
    audit_each_commit(bob)
    closed = close(bob, alice, id, split(alice, bob, 20_000))
    world.run(1)

    for node, amount in ((alice, 30_000), (bob, 20_000)):
        channel, latest = node.channel(id), node.history()[0]
        assert (channel.state, channel.closed_by) == ("closed", closed.txid)
        assert (latest.id, latest.kind, latest.amount) == (channel.closing, "channel", amount)
        assert refusal(node.force_close, id) == "channel_closed"
        assert refusal(node.propose_close, id, split(alice, bob, 1_000)) == "channel_closed"
    assert [event.kind for event in bob.events()] == ["channel"]
    bob.send(alice.address(), all=True).result()
    alice.sync()
    assert alice.balance().spendable == 80_000
    assert_sound(alice, bob)


def test_side_that_gets_nothing_closes_too(world, alice, bob):
    id = opened(alice, bob)
    close(alice, bob, id, split(alice, bob, 0))
    bob.sync()
    assert (bob.channel(id).state, bob.balance().total) == ("closed", 0)
    assert alice.balance().spendable == 80_000
    assert_sound(alice, bob)


def test_no_checkpoint_is_signed_before_the_operator_has_signed_the_close(world, alice, bob):
    id, signed = opened(alice, bob), []
    payouts = split(alice, bob, 20_000)
    for node in (alice, bob):
        signer, sign = node.process.env.signer, node.process.env.signer.sign
        signer.sign = lambda psbt, *keys, sign=sign: signed.append(psbt.txid) or sign(psbt, *keys)
    proposal = bob.propose_close(id, payouts)
    channel = bob._channel(id)
    (checkpoint,) = spends.transfer(channel, channel.close).checkpoints

    spoil(alice, "/submit", Fault.LOSE)
    with pytest.raises(Unreachable):
        alice.accept_close(id, payouts, proposal)
    for node in (alice, bob):
        assert refusal(node._query, SignCheckpoint(id), Signatures) == "missing_signature"
    assert signed and checkpoint.txid not in signed

    alice.process.intercept = None
    real = from_text(alice.accept_close(id, payouts, proposal), Acceptance, "")
    client, hub, _ = real.cosigned.ark_tx
    for wrong in (
        replace(real, cosigned=replace(real.cosigned, ark_tx=(client, hub, hub))),
        replace(real, cosigned=replace(real.cosigned, checkpoint=client)),
        replace(real, checkpoint=client),
        replace(real, checkpoint=b""),
    ):
        assert refusal(bob.finish_close, id, to_text(wrong)) == "bad_signature"
    assert (signed.count(checkpoint.txid), bob.channel(id).state) == (1, "open")
    bob.finish_close(id, to_text(real)).result()
    assert signed.count(checkpoint.txid) == 2


def test_only_the_payouts_that_both_name_are_closed_on(alice, bob):
    id = opened(alice, bob)
    old, new = split(alice, bob, 5_000), split(alice, bob, 20_000)
    assert refusal(bob.propose_close, id, split(alice, bob, 100)) == "invalid_amount"
    stale = bob.propose_close(id, old)
    assert refusal(alice.accept_close, id, new, stale) == "bad_signature"
    bob.propose_close(id, new)

    acceptance = alice.accept_close(id, old, stale)
    assert refusal(bob.finish_close, id, acceptance) == "bad_signature"
    assert refusal(alice.propose_close, id, new) == "channel_closing"
    onchain = split(alice, bob, 5_000, onchain=True)
    assert refusal(alice.sign_final_spend, id, onchain) == "channel_closing"
    assert alice.operation(alice.channel(id).closing).wait().waiting_for.startswith("the peer")

    bob.propose_close(id, old)
    assert bob.finish_close(id, acceptance).result().amount == 5_000


@pytest.mark.rule("O4")
def test_accepted_submit_survives_a_kill_of_both_sides(world, alice, bob):
    id = opened(alice, bob)
    payouts = split(alice, bob, 20_000)
    proposal = bob.propose_close(id, payouts)

    def lose_the_answer_and_die(sent):
        if sent.path.endswith("/submit"):
            alice.process.crash_after(1)
            bob.process.restart()
            alice.process.intercept = lambda _: Fault.LOSE
            return Fault.LOSE_REPLY
        return None

    alice.process.intercept = lose_the_answer_and_die
    with pytest.raises((NotRunning, Unreachable)):
        alice.accept_close(id, payouts, proposal)
    spoil(alice, "/submit", Fault.LOSE)  # So only the operator's record of it can help.
    acceptance = alice.accept_close(id, payouts, proposal)

    spoil(bob, "/finalize", Fault.LOSE_REPLY)
    bob.finish_close(id, acceptance).result()
    alice.sync()
    assert (alice.balance().spendable, bob.balance().spendable) == (60_000, 20_000)
    assert_sound(alice, bob)


@pytest.mark.rule("G2")
def test_restart_after_every_commit_of_the_close(world):
    alice, bob = (world.wallet(name, batch_size=1) for name in ("alice", "bob"))
    alice.grant(*[AMOUNT] * 70)
    payouts, ids = {bob.address(): 20_000, alice.address(): 30_000}, []

    def scene():
        ids.append(opened(alice, bob, to_peer=None, grant=0))

    def flow():
        close(bob, alice, ids[-1], payouts)
        alice.operation(alice.channel(ids[-1]).closing).result()

    def check(_):
        world.settle()
        assert alice.channel(ids[-1]).state == bob.channel(ids[-1]).state == "closed"
        assert bob.balance().spendable == 20_000 * len(ids)
        assert alice.balance().spendable == 70 * AMOUNT - 20_000 * len(ids)

    assert crash_both_at_every_commit((alice, bob), scene, flow, check) > 10
    assert_sound(alice, bob)


@pytest.mark.rule("X8")
@pytest.mark.parametrize("sighash_type", [None, SIGHASH_NONE])
def test_checkpoint_on_chain_is_answered_with_the_close(world, alice, bob, sighash_type):
    """The peer never finalizes, and the checkpoint that we signed is mined all the same."""
    id = opened(alice, bob, to_peer=None, grant=AMOUNT, as_hub=True)
    payouts = split(alice, bob, 20_000)
    bob.deposit(FEE_COIN, onchain=True)
    acceptance = bob.accept_close(id, payouts, alice.propose_close(id, payouts))
    world.operator.stop()
    assert "finalize" in alice.finish_close(id, acceptance).wait().waiting_for
    channel = alice._channel(id)
    with alice.process.store.read() as view:
        (session,) = OPEN_TRANSFERS.values(view)
    psbt = with_input(Psbt.parse(session.phase.signed.checkpoints[0]), sighash_type=sighash_type)
    keys = {channel.keys.public.cooperative: channel.keys.cooperative}
    again = zip(psbt.sign_requests(keys), alice.process.env.signer.sign(psbt, keys), strict=True)
    checkpoint = psbt.with_signatures(again).finalize()
    alice.close(wait=False)

    publish(world, bob.channel_lineage(id))
    world.chain.mine_block([checkpoint])
    bob.sync()
    world.run(60)
    assert bob.channel(id).state == "closed"
    finish(world, bob)
    assert bob.balance().onchain > FEE_COIN + 18_000
    assert_sound(bob)


def test_close_that_the_peer_never_finishes_gives_way_to_the_final_spend(world, alice, bob):
    id = opened(alice, bob, grant=AMOUNT)
    payouts = split(alice, bob, 20_000)
    alice.deposit(FEE_COIN, onchain=True)
    alice.accept_close(id, payouts, bob.propose_close(id, payouts))
    closing = alice.operation(alice.channel(id).closing)
    bob.close(wait=False)

    forced = alice.force_close(id)
    finish(world, alice)
    assert (closing.status, closing.movement.problem.code) == ("failed", "rival_spend")
    assert forced.result().amount == 30_000 - forced.fee
    assert_sound(alice)
