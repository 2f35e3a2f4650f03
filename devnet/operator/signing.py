"""The operator's side of signing a VTXO tree: one cosigner, and the coordinator of the others."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from arknode.protocol import musig, schnorr
from arknode.protocol.errors import SignatureError
from arknode.protocol.tree import TreeNode

Shares = Mapping[str, bytes]
"""One cosigner's nonces or partial signatures, by txid."""


class TreeSigning:
    """A node that only the operator cosigns has a plain key, and needs no MuSig2."""

    def __init__(
        self, nodes: Sequence[TreeNode], merkle_root: bytes, secret: bytes, rng: random.Random
    ) -> None:
        self._nodes, self._root, self._secret, self._rng = nodes, merkle_root, secret, rng
        self._key = schnorr.public_key(secret)
        self._digests = {node.psbt.txid: node.psbt.sighash(0) for node in nodes}
        self._groups = {
            node.psbt.txid: musig.taproot_key_agg(keys, merkle_root)
            for node in nodes
            if len(keys := node.psbt.inputs[0].cosigners) > 1
        }
        self._own = {
            txid: musig.Nonce.generate(secret, group, self._digests[txid], rng.randbytes(32))
            for txid, group in self._groups.items()
        }
        self._sessions: dict[str, musig.Session] = {}
        self.duties: dict[bytes, list[str]] = {}  # The txids that each client key signs.
        for txid, group in self._groups.items():
            for key in group.keys:
                if key != self._key:
                    self.duties.setdefault(key, []).append(txid)
        self.nonces: dict[bytes, Shares] = {}
        self.partials: dict[bytes, Shares] = {}

    @property
    def nonces_are_fixed(self) -> bool:
        return bool(self._sessions)

    def bad_nonces(self) -> list[bytes]:
        def valid(key: bytes) -> bool:
            try:
                musig.aggregate_nonces([self.nonces[key][txid] for txid in self.duties[key]])
            except (KeyError, SignatureError):
                return False
            return True

        return [key for key in self.duties if not valid(key)]

    def node_nonces(self, txid: str) -> dict[bytes, bytes]:
        return {
            key: self._own[txid].public if key == self._key else self.nonces[key][txid]
            for key in self._groups[txid].keys
        }

    def aggregate(self) -> dict[str, bytes]:
        """Fix the nonces, and give each node's aggregate."""
        combined = {}
        for txid, group in self._groups.items():
            combined[txid] = musig.aggregate_nonces(list(self.node_nonces(txid).values()))
            self._sessions[txid] = musig.Session(group, combined[txid], self._digests[txid])
        return combined

    def bad_partials(self) -> list[bytes]:
        def valid(key: bytes, txid: str) -> bool:
            partial = self.partials[key].get(txid, b"")
            return self._sessions[txid].verify(key, self.nonces[key][txid], partial)

        return [key for key, txids in self.duties.items() if not all(valid(key, t) for t in txids)]

    def signed(self) -> list[TreeNode]:
        """The nodes with their final signatures. This uses up the operator's nonces."""
        lone_secret = schnorr.tweak_secret(self._secret, self._root)
        nodes = []
        for node in self._nodes:
            txid = node.psbt.txid
            if (session := self._sessions.get(txid)) is None:
                signature = schnorr.sign(lone_secret, self._digests[txid], self._rng.randbytes(32))
            else:
                parts = [self.partials[k][txid] for k in self._groups[txid].keys if k != self._key]
                signature = session.combine([*parts, session.sign(self._secret, self._own[txid])])
            entry = replace(node.psbt.inputs[0], key_signature=signature)
            nodes.append(replace(node, psbt=node.psbt.with_inputs({0: entry})))
        return nodes
