"""Switches that make the operator misbehave."""

from __future__ import annotations

from dataclasses import dataclass, fields


@dataclass(slots=True)
class Faults:
    """All are off at first, and each stays on until it is cleared."""

    # Intents.
    error_after_register: bool = False  # Answer 500, although the intent is queued.
    drop_intents: bool = False  # Give an id, and queue nothing.

    # Batches.
    unsafe_expiry: bool = False  # Announce and use the shortest lifetime there is.
    misstated_expiry: bool = False  # Use that lifetime, but announce the usual one.
    foreign_tree: bool = False  # The root spends an output of another transaction.
    wrong_batch_script: bool = False  # The commitment pays the tree's money to the operator.
    omit_deposits: bool = False
    omit_onchain_outputs: bool = False
    short_output: bool = False  # Every requested output lacks one sat.
    drop_asset_packet: bool = False  # The leaf lacks it, so the new coins carry no assets.
    missing_tree_signature: bool = False  # The root's is never sent.
    bad_tree_signature: bool = False
    unrelated_connector: bool = False
    withhold_commitment: bool = False  # Fail the batch once everything is signed.

    # Replies to a submitted payment, and to the call for pending ones.
    bad_ark_signature: bool = False
    missing_ark_signature: bool = False
    bad_checkpoint_signature: bool = False
    missing_checkpoint_signature: bool = False

    # Offboards, which `short_output` and `unrelated_connector` spoil as well.
    unsigned_offboard: bool = False  # Publish it, but answer without its signatures.
    withhold_offboard: bool = False  # Keep the forfeits and the transaction, and deny the session.

    # What the indexer serves, in answers and in events.
    serve_bad_signature: bool = False
    serve_wrong_amount: bool = False  # Each VTXO is listed with 1,000 sats too many.
    serve_missing_ancestor: bool = False  # Checkpoints and tree roots are left out.
    indexer_lag: float = 0  # Seconds before a change to a VTXO shows in queries.
    forget_subscriptions: bool = False
    silent_subscriptions: bool = False  # Streams stay open and carry nothing.
    max_url_length: int = 0  # Longer URLs get 414.
    throttle_every: int = 0  # Every n-th indexer request gets 429.
    page_cap: int = 0  # The largest page, even if no paging was asked for.
    shuffled_pages: bool = False  # VTXOs of one second are in a new order on each page, as arkd's.

    def clear(self) -> None:
        for switch in fields(self):
            setattr(self, switch.name, switch.default)


def spoiled(signature: bytes) -> bytes:
    """A signature that is well-formed and wrong."""
    return signature[:63] + bytes([signature[63] ^ 1]) + signature[64:]
