"""The signer: the only holder of the seed, private keys and secret nonces."""

from __future__ import annotations

import hmac
import logging
import os
from collections.abc import Callable, Mapping, Sequence

from arknode.adapters.keyfile import Seed
from arknode.messages.coins import KeyRef, Preimage
from arknode.messages.operator import Terms
from arknode.messages.packages import SEAL_KEY, Seal
from arknode.messages.signing import Evidence
from arknode.protocol import musig, schnorr
from arknode.protocol.branch import Branch
from arknode.protocol.embit_bridge import has_native_secp256k1
from arknode.protocol.encoding import sha256
from arknode.protocol.errors import SignatureError
from arknode.protocol.keys import RECEIVE, Account
from arknode.protocol.network import Network
from arknode.protocol.package import seal_digest
from arknode.protocol.psbt import Psbt
from arknode.protocol.statement import Statement
from arknode.protocol.vhtlc import derive_preimage

log = logging.getLogger("arknode")

Randomness = Callable[[int], bytes]
_CACHED_KEYS = 1024


class SeedSigner:
    """`randomness` must never repeat: a repeated MuSig2 nonce reveals its key."""

    def __init__(self, seed: Seed, network: Network, randomness: Randomness = os.urandom) -> None:
        self._seed, self._network, self._randomness = seed, network, randomness
        self._secrets: dict[KeyRef, bytes] = {}
        if not has_native_secp256k1():
            log.warning(
                "embit could not load its secp256k1 library, so keys are derived in pure "
                "Python, which is slow and not constant-time"
            )

    def check(self, terms: Terms) -> None:
        """It is always there, and signs whatever it is shown."""

    def xpub(self, epoch: int) -> str:
        return self._account(epoch).xpub

    def fingerprint(self) -> bytes:
        return self._account(0).fingerprint

    def sign(
        self,
        psbt: Psbt,
        keys: Mapping[bytes, KeyRef],
        indexes: Sequence[int] | None = None,
        evidence: Evidence | None = None,
    ) -> tuple[bytes, ...]:
        return tuple(
            self._sign(keys[request.key], request.digest, key_path=request.leaf_hash is None)
            for request in psbt.sign_requests(keys, indexes)
        )

    def attest(
        self, statement: Statement, keys: Sequence[KeyRef], evidence: Evidence | None = None
    ) -> tuple[bytes, ...]:
        return tuple(self._sign(key, statement.digest) for key in keys)

    def seal(self, request: Seal) -> bytes:
        return self._sign(SEAL_KEY, seal_digest(request.content_hash))

    def payment_hash(self, secret: Preimage) -> bytes:
        return sha256(self.preimage(secret))

    def preimage(self, secret: Preimage) -> bytes:
        return derive_preimage(self._secret(secret.key), secret.salt)

    def cosigner(self, round: str) -> bytes:
        return schnorr.public_key(self._cosigner_secret(round))

    def tree_signer(
        self, round: str, branch: Branch, evidence: Evidence | None = None
    ) -> BranchSigner:
        return BranchSigner(self._cosigner_secret(round), branch, self._randomness)

    def cosign_forfeit(self, round: str, forfeit: Psbt) -> Psbt:
        """Sign input 0 with that cosigner's key, which is in none of the wallet's own scripts."""
        secret = self._cosigner_secret(round)

        def sign(key: bytes, digest: bytes) -> bytes:
            return schnorr.sign(secret, digest, self._randomness(32))

        return forfeit.signed([schnorr.xonly_key(secret)], sign, [0])

    def _sign(self, key: KeyRef, digest: bytes, *, key_path: bool = False) -> bytes:
        secret = self._secret(key)
        if key_path:
            secret = schnorr.tweak_secret(secret)
        return schnorr.sign(secret, digest, self._randomness(32))

    def _cosigner_secret(self, round: str) -> bytes:
        root = self._secret(KeyRef(0, RECEIVE, 0))
        return hmac.digest(root, b"arknode cosigner " + round.encode(), "sha256")

    def _secret(self, key: KeyRef) -> bytes:
        secret = self._secrets.get(key)
        if secret is None:
            if len(self._secrets) >= _CACHED_KEYS:
                self._secrets = {}
            secret = self._secrets[key] = self._account(key.epoch).secret(key.index, key.branch)
        return secret

    def _account(self, epoch: int) -> Account:
        return self._seed.account(self._network, epoch)


class BranchSigner:
    def __init__(self, secret: bytes, branch: Branch, randomness: Randomness) -> None:
        self._secret, self._branch = secret, branch
        self._nonces = {
            step.tx.txid: musig.Nonce.generate(
                secret, branch.group(step), step.sighash(), randomness(32)
            )
            for step in branch.steps
        }

    @property
    def nonces(self) -> dict[str, bytes]:
        return {txid: nonce.public for txid, nonce in self._nonces.items()}

    def sign(self, nonces: Mapping[str, Mapping[bytes, bytes]]) -> dict[str, bytes]:
        me, partials = schnorr.xonly_key(self._secret), {}
        for step in self._branch.steps:
            txid = step.tx.txid
            # Our own copy of our nonce, whatever the operator says it was.
            given = {**nonces.get(txid, {}), me: self._nonces[txid].public}
            if any(key[1:] not in given for key in step.cosigners):
                raise SignatureError(f"a cosigner's nonce for {txid} is missing", "invalid_nonce")
            aggregate = musig.aggregate_nonces([given[key[1:]] for key in step.cosigners])
            session = musig.Session(self._branch.group(step), aggregate, step.sighash())
            partials[txid] = session.sign(self._secret, self._nonces[txid])
        return partials

    def wipe(self) -> None:
        for nonce in self._nonces.values():
            nonce.wipe()
