"""A channel's transactions and proofs, each built from what is stored of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.messages.channels import Channel, Close, Cosigned, Proposal
from arknode.messages.coins import Provenance
from arknode.messages.errors import Refused
from arknode.protocol.ancestry import Role, descend
from arknode.protocol.closure import Closure
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.offchain import Transfer, build_transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.schnorr import verify
from arknode.protocol.spend import Spend
from arknode.protocol.tx import Tx, TxOut
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.channels import spender_of
from arknode.storage.exits import JOBS
from arknode.storage.txn import View

ANCESTRY_LOOKUP = IntentMessage(IntentKind.GET_DATA).encode()
PENDING_LOOKUP = IntentMessage(IntentKind.GET_PENDING_TX).encode()


def check_undecided(view: View, channel: Channel) -> None:
    """New payouts are signed only while no way of closing is under way."""
    if by := spender_of(view, channel.outpoint):
        raise Refused(f"channel {channel.id} was closed by {by}", "channel_closed")
    if JOBS.has(view, channel.outpoint) or (channel.close and channel.close.cosigned):
        raise Refused(f"channel {channel.id} is already being closed", "channel_closing")


def final_spend(channel: Channel, outputs: Sequence[TxOut]) -> Psbt:
    return channel.policy.final_spend(channel.outpoint, channel.amount, outputs).psbt


def transfer(channel: Channel, close: Close) -> Transfer:
    return build_transfer([_cooperative(channel)], close.outputs, close.checkpoint_script)


def ancestry_proof(channel: Channel) -> Psbt:
    """By the refund leaf, which the funder can sign alone."""
    spend = channel.policy.refund_spend(channel.outpoint, channel.amount)
    return build_proof(ANCESTRY_LOOKUP, [spend])


def pending_proof(channel: Channel) -> Psbt:
    return build_proof(PENDING_LOOKUP, [_cooperative(channel)])


def attach(psbt: Psbt, key: bytes, signatures: Sequence[bytes], what: str) -> Psbt:
    """Add all the signatures that a key owes, if they are valid."""
    requests = psbt.sign_requests([key])
    pairs = list(zip(requests, signatures, strict=False))
    if len(requests) != len(signatures) or not all(verify(key, r.digest, s) for r, s in pairs):
        message = f"a signature does not fit {what}: it is for other payouts or another channel"
        raise Refused(message, "bad_signature")
    return psbt.with_signatures(pairs)


def proposed(channel: Channel, close: Close, proposal: Proposal) -> tuple[Psbt, Psbt]:
    """The Ark transaction and the pending proof, with the peer's signatures."""
    peer = channel.peer.cooperative
    ark_tx = attach(transfer(channel, close).ark_tx, peer, [proposal.ark_tx], "the close")
    return ark_tx, attach(pending_proof(channel), peer, proposal.lookup, "the close's proof")


def cosigned(channel: Channel, close: Close, signatures: Cosigned) -> Transfer:
    """The Ark transaction with all three signatures, and the checkpoint with the operator's."""
    policy, unsigned = channel.policy, transfer(channel, close)
    ark_tx, keys = unsigned.ark_tx, (policy.client, policy.hub, policy.operator)
    for key, signature in zip(keys, signatures.ark_tx, strict=True):
        ark_tx = attach(ark_tx, key, [signature], "the close")
    checkpoint = attach(unsigned.checkpoints[0], keys[2], [signatures.checkpoint], "the checkpoint")
    return Transfer(ark_tx, (checkpoint,))


def countersigned(channel: Channel, close: Close, signatures: Cosigned) -> Transfer:
    """As `cosigned`, with the peer's signature on the checkpoint too."""
    both, peer = cosigned(channel, close, signatures), channel.peer.cooperative
    checkpoint = attach(both.checkpoints[0], peer, [close.peer_checkpoint], "the checkpoint")
    return replace(both, checkpoints=(checkpoint,))


def provenance(view: View, channel: Channel, close: Close, checkpoint: Tx, ark: Tx) -> Provenance:
    funding = {channel.id: ANCESTORS.need(view, channel.id).ancestor}
    first = descend(checkpoint, Role.CHECKPOINT, funding, channel.policy.channel_delay)
    above, delay = {checkpoint.txid: first}, Closure.decode(close.checkpoint_script).delay
    return Provenance({**above, ark.txid: descend(ark, Role.ARK, above, delay)}, {})


def _cooperative(channel: Channel) -> Spend:
    return channel.policy.cooperative_spend(channel.outpoint, channel.amount)


def offered_proof(channel: Channel) -> tuple[Psbt, str] | None:
    """We own no leaf of a peer's channel alone, so its offer brought the proof."""
    if not channel.lookup:
        return None
    proof = ancestry_proof(channel)  # The signatures were checked when the offer was accepted.
    pairs = zip(proof.sign_requests([channel.policy.funder]), channel.lookup, strict=True)
    return proof.with_signatures(list(pairs)), ANCESTRY_LOOKUP
