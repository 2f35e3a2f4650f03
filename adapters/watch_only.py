"""The signer of a wallet that has no secret: it knows the public keys, and refuses the rest."""

from __future__ import annotations

from typing import NoReturn

from arknode.messages.errors import WatchOnly
from arknode.protocol.descriptor import Descriptor


class NoSigner:
    def __init__(self, descriptor: Descriptor) -> None:
        self._descriptor = descriptor

    def xpub(self, epoch: int) -> str:
        if epoch >= len(self._descriptor.xpubs):
            raise WatchOnly.lacking("a new key epoch")
        return self._descriptor.xpubs[epoch]

    def fingerprint(self) -> bytes:
        return self._descriptor.fingerprint

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise WatchOnly.lacking("a signature")

    check = sign = attest = seal = cosigner = tree_signer = payment_hash = preimage = _refuse
