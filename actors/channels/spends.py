"""A channel's transactions and proofs, each built from what is stored of it."""

from __future__ import annotations

from collections.abc import Sequence

from arknode.actors.books import transfers
from arknode.actors.rules.cosigning import attach, attach_to_checkpoints
from arknode.messages.channels import Channel, Close, Cosigned
from arknode.messages.errors import Refused
from arknode.messages.round import Output
from arknode.messages.transfer import Consent, LeafInput, Plan
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.offchain import Transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from arknode.storage.channels import spender_of
from arknode.storage.exits import JOBS
from arknode.storage.txn import View

ANCESTRY_LOOKUP = IntentMessage(IntentKind.GET_DATA).encode()


def check_undecided(view: View, channel: Channel) -> None:
    """New payouts are signed only while no way of closing is under way."""
    if by := spender_of(view, channel.outpoint):
        raise Refused(f"channel {channel.id} was closed by {by}", "channel_closed")
    if JOBS.has(view, channel.outpoint) or (channel.close and channel.close.cosigned):
        raise Refused(f"channel {channel.id} is already being closed", "channel_closing")


def final_spend(channel: Channel, outputs: Sequence[TxOut]) -> Psbt:
    return channel.policy.final_spend(channel.outpoint, channel.amount, outputs).psbt


def ancestry_proof(channel: Channel) -> Psbt:
    """By the refund leaf, which the funder can sign alone."""
    spend = channel.policy.refund_spend(channel.outpoint, channel.amount)
    return build_proof(ANCESTRY_LOOKUP, [spend])


def plan(channel: Channel, close: Close) -> Plan:
    """With the peer's consent, on the side that submits."""
    spend, keys = channel.policy.cooperative_spend(channel.outpoint, channel.amount), channel.keys
    ours = ((keys.public.cooperative, keys.cooperative),)
    coin = LeafInput(spend.outpoint, spend.amount, spend.tree.scripts, spend.leaf_script, ours)
    outputs = tuple(Output(output.amount, output.script) for output in close.outputs)
    peer, theirs = channel.peer.cooperative, close.proposal
    consents = (Consent(peer, (theirs.ark_tx,), theirs.lookup),) if theirs else ()
    return Plan((), outputs, close.checkpoint_script, (coin,), consents)


def transfer(channel: Channel, close: Close) -> Transfer:
    return transfers.build(plan(channel, close))


def cosigned(
    channel: Channel, close: Close, signatures: Cosigned, peer_checkpoint: bytes = b""
) -> Transfer:
    """The Ark transaction with all three signatures, and the checkpoint with those given."""
    policy, unsigned = channel.policy, transfer(channel, close)
    ark_tx, keys = unsigned.ark_tx, (policy.client, policy.hub, policy.operator)
    for key, signature in zip(keys, signatures.ark_tx, strict=True):
        ark_tx = attach(ark_tx, key, [signature], "the close")
    both = Transfer(ark_tx, unsigned.checkpoints)
    both = attach_to_checkpoints(both, policy.operator, [signatures.checkpoint])
    if peer_checkpoint:
        return attach_to_checkpoints(both, channel.peer.cooperative, [peer_checkpoint])
    return both


def offered_proof(channel: Channel) -> tuple[Psbt, str] | None:
    """We own no leaf of a peer's channel alone, so its offer brought the proof."""
    if not channel.lookup:
        return None
    proof = ancestry_proof(channel)  # The signatures were checked when the offer was accepted.
    pairs = zip(proof.sign_requests([channel.policy.funder]), channel.lookup, strict=True)
    return proof.with_signatures(list(pairs)), ANCESTRY_LOOKUP
