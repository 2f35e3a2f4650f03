"""Gathering the operator's bursts of batch events into the few messages that a cosigner acts on."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from arknode.messages.codec import Record
from arknode.messages.operator import (
    BatchEvent,
    BatchFailed,
    BatchFinalization,
    BatchFinalized,
    StreamEnded,
    TreeNonces,
    TreeSignature,
    TreeSigningStarted,
    TreeTx,
)
from arknode.messages.round import ForfeitsWanted, NoncesIn, TreeProposed

MAX_BUFFERED_BYTES = 32 << 20


@dataclass(slots=True)
class _Batch:
    nodes: list[str] = field(default_factory=list)
    connectors: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)
    expected: frozenset[str] = frozenset()
    nonces: dict[str, dict[bytes, bytes]] = field(default_factory=dict)
    signatures: dict[str, bytes] = field(default_factory=dict)


class Feed:
    def __init__(self) -> None:
        self._batches: dict[str, _Batch] = {}
        self._buffered = 0

    def expect(self, batch: str, txids: Collection[str]) -> None:
        """Name our branch, before our nonces leave."""
        self._batch(batch).expected = frozenset(txids)

    def push(self, event: BatchEvent) -> Record | None:
        match event:
            case TreeTx(id, is_connector, psbt, _, topics):
                self._buffered += len(psbt) + sum(map(len, topics)) + 1000
                if self._buffered > MAX_BUFFERED_BYTES:
                    return StreamEnded("the operator sent an oversized tree")
                if is_connector:
                    self._batch(id).connectors.append((psbt, topics))
                else:
                    self._batch(id).nodes.append(psbt)
            case TreeSigningStarted(id, _, commitment):
                return TreeProposed(id, commitment, tuple(self._peek(id).nodes))
            case TreeNonces(id, txid, nonces) if txid in self._peek(id).expected:
                batch = self._batch(id)
                batch.nonces[txid] = nonces
                if len(batch.nonces) == len(batch.expected):
                    return NoncesIn(id, dict(batch.nonces))
            case TreeSignature(id, txid, signature) if txid in self._peek(id).expected:
                self._batch(id).signatures[txid] = signature
            case BatchFinalization(id, commitment):
                batch = self._peek(id)
                return ForfeitsWanted(id, commitment, dict(batch.signatures), (*batch.connectors,))
            case BatchFinalized(id) | BatchFailed(id):
                self._batches.pop(id, None)
                return event
            case TreeNonces() | TreeSignature():
                pass  # For somebody else's branch.
            case _:
                return event
        return None

    def _batch(self, id: str) -> _Batch:
        return self._batches.setdefault(id, _Batch())

    def _peek(self, id: str) -> _Batch:
        return self._batches.get(id) or _Batch()
