"""Gathering the signatures of a transfer that other parties sign too."""

from __future__ import annotations

from collections.abc import Sequence

from arknode.messages.errors import Refused
from arknode.messages.transfer import (
    Accepted,
    AwaitingPeer,
    Cosigned,
    Countersigning,
    Finalizing,
    Plan,
    Signed,
)
from arknode.protocol.offchain import Transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.schnorr import verify


def attach(psbt: Psbt, key: bytes, signatures: Sequence[bytes], what: str) -> Psbt:
    """Add all the signatures that a key owes, if they are valid."""
    requests = psbt.sign_requests([key])
    pairs = list(zip(requests, signatures, strict=False))
    if len(requests) != len(signatures) or not all(verify(key, r.digest, s) for r, s in pairs):
        message = f"a signature does not fit {what}: it is for other payouts or another coin"
        raise Refused(message, "bad_signature")
    return psbt.with_signatures(pairs)


def attach_to_checkpoints(transfer: Transfer, key: bytes, signatures: Sequence[bytes]) -> Transfer:
    """One signature for each checkpoint whose leaf names the key, in their order."""
    checkpoints = list(transfer.checkpoints)
    owed = [index for index, each in enumerate(checkpoints) if key in each.inputs[0].leaf.keys]
    if not owed or len(owed) != len(signatures):
        message = f"that key owes {len(owed)} signatures on checkpoints, not {len(signatures)}"
        raise Refused(message, "bad_signature")
    for index, signature in zip(owed, signatures, strict=True):
        checkpoints[index] = attach(checkpoints[index], key, [signature], "the checkpoint")
    return Transfer(transfer.ark_tx, tuple(checkpoints))


def parsed(stored: Cosigned | Signed) -> Transfer:
    return Transfer(Psbt.parse(stored.ark_tx), tuple(map(Psbt.parse, stored.checkpoints)))


def phase_of(plan: Plan, cosigned: Transfer) -> Accepted:
    """By whose signatures the checkpoints still lack. Ours come last."""
    entries = (checkpoint.inputs[0] for checkpoint in cosigned.checkpoints)
    lacking = {key for e in entries for key in e.leaf.keys if not e.signature(key, e.leaf.hash)}
    ours = {coin.lock.owner for coin in plan.inputs}
    ours |= {key for coin in plan.leaves for key, _ in coin.keys}
    raw = cosigned.ark_tx.serialize(), tuple(each.serialize() for each in cosigned.checkpoints)
    if lacking - ours:
        return AwaitingPeer(Cosigned(*raw))
    return Countersigning(Cosigned(*raw)) if lacking else Finalizing(Signed(*raw))
