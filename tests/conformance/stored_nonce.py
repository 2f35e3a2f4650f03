"""Loads a published secret nonce, which the product itself must never be able to do."""

from btclib_secp256k1 import ffi, keys, musig

from arknode.protocol.musig import Nonce
from tests.conformance.vectors import unhex


def stored_nonce(secret_hex, public_hex):
    """libsecp256k1 holds a magic number, both scalars and the signer's key: swap in the scalars."""
    secret = unhex(secret_hex)
    key = secret[64:]
    hidden = musig.nonce_gen(key)._take()
    ffi.buffer(hidden)[4:68] = secret[:64]
    public = musig.pubnonce_parse(unhex(public_hex), "public nonce")
    return Nonce(musig.SecretNonce(hidden, public, keys.parse(key)))
