"""The operator's keys. All its randomness comes from the one generator it was given."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from arknode.devnet.operator.journal import Table
from arknode.protocol import schnorr
from arknode.protocol.onchain import key_path_script
from arknode.protocol.psbt import Psbt, PsbtInput
from arknode.protocol.script import p2tr

Tamper = Callable[[bytes], bytes | None]
"""Gives what to put in place of a signature, or None to leave it out."""


class Keys:
    """`signer`, `forfeit` and `connector` are 33-byte public keys; `signers` are x-only."""

    def __init__(self, meta: Table[str, Any], rng: random.Random) -> None:
        self._meta, self._rng = meta, rng
        if "secrets" not in meta:
            meta.put("secrets", tuple(self.new_secret() for _ in range(3)))
            meta.put("signers", ((self.new_secret(), 0),))
        forfeit, connector, wallet = meta["secrets"]
        self.forfeit, self.connector = schnorr.public_key(forfeit), schnorr.public_key(connector)
        self.forfeit_script: bytes = meta.get("forfeit script") or key_path_script(self.forfeit)
        self.connector_script = p2tr(self.connector[1:])  # Untweaked, as in arkd.
        self.wallet_script = key_path_script(schnorr.public_key(wallet))
        kept = [secret for name, secret in meta.items() if name.startswith("connector ")]
        own = (forfeit, connector, schnorr.tweak_secret(wallet), *kept)
        self._secrets = {schnorr.xonly_key(secret): secret for secret in own}
        self._load_signers()

    def _load_signers(self) -> None:
        cutoffs: dict[bytes, int] = {}
        for secret, cutoff in self._meta["signers"]:
            key = schnorr.public_key(secret)
            self._secrets[key[1:]], cutoffs[key] = secret, cutoff
        self.signers = tuple(key[1:] for key in cutoffs)
        self.signer = cutoffs.popitem()[0]
        self.deprecated = cutoffs

    def new_secret(self) -> bytes:
        return b"\x01" + self._rng.randbytes(31)  # The first byte keeps it in the curve's range.

    def keep_connector(self, secret: bytes) -> None:
        """Sign from now on for the connectors on this untweaked key."""
        key = schnorr.xonly_key(secret)
        self._meta.put(f"connector {key.hex()}", secret)
        self._secrets[key] = secret

    def rotate(self, cutoff: int) -> None:
        *older, (current, _) = self._meta["signers"]
        self._meta.put("signers", (*older, (current, cutoff), (self.new_secret(), 0)))
        self._load_signers()

    def move_forfeits(self) -> None:
        """Have forfeits pay another address."""
        self.forfeit_script = key_path_script(schnorr.public_key(self.new_secret()))
        self._meta.put("forfeit script", self.forfeit_script)

    def add_retired(self, cutoff: int) -> None:
        """List a former signer that no coin names, and keep the present one."""
        self._meta.put("signers", ((self.new_secret(), cutoff), *self._meta["signers"]))
        self._load_signers()

    def honoured(self, now: float) -> list[bytes]:
        """The signer keys that a coin's script may name."""
        former = (key for key, cutoff in self.deprecated.items() if not cutoff or now <= cutoff)
        return [self.signer, *former]

    def _sign(self, key: bytes, digest: bytes) -> bytes:
        return schnorr.sign(self._secrets[key], digest, self._rng.randbytes(32))

    def cosign(self, psbt: Psbt, indexes: Iterable[int] | None = None) -> Psbt:
        """Sign with the signer keys only: clients choose these leaves, and may name any key."""
        return psbt.signed(self.signers, self._sign, indexes)

    def sign_own(self, psbt: Psbt, indexes: Iterable[int] | None = None) -> Psbt:
        """Sign for the operator's own coins, connectors and sweep leaves."""
        return psbt.signed(self._secrets.keys() - self.signers, self._sign, indexes)

    def tampered(self, psbt: Psbt, tamper: Tamper) -> Psbt:
        """The PSBT with each signature in which the operator had a part changed or removed."""

        def changed(entry: PsbtInput) -> PsbtInput:
            kept = []
            for old in entry.leaf_signatures:
                new = tamper(old.signature) if old.key in self.signers else old.signature
                if new is not None:
                    kept.append(replace(old, signature=new))
            by_key = tamper(entry.key_signature) if entry.key_signature else None
            return replace(entry, leaf_signatures=tuple(kept), key_signature=by_key)

        return psbt.with_inputs(dict(enumerate(map(changed, psbt.inputs))))
