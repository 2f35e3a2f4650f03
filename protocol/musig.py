"""MuSig2 (BIP327) on libsecp256k1, which is loaded on first use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

from . import schnorr
from .errors import SignatureError

if TYPE_CHECKING:
    from btclib_secp256k1.musig import SecretNonce


@contextmanager
def _failing_as(code: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SignatureError(f"MuSig2: {error}", code) from None


class KeyAgg:
    """The aggregate of 33-byte keys in the given order, then tweaks as (value, is x-only)."""

    __slots__ = ("_cache", "keys", "output_key")

    def __init__(self, keys: Sequence[bytes], tweaks: Sequence[tuple[bytes, bool]] = ()) -> None:
        from btclib_secp256k1.musig import KeyAggCache

        if any(len(key) != 33 for key in keys):
            raise SignatureError("MuSig2 keys have 33 bytes", "invalid_key")
        self.keys = tuple(keys)
        with _failing_as("invalid_key"):
            self._cache = KeyAggCache(keys)
        self.output_key = self._cache.agg_pubkey
        for tweak, is_xonly in tweaks:
            self._tweak(tweak, is_xonly)

    def _tweak(self, tweak: bytes, is_xonly: bool) -> None:
        add = self._cache.pubkey_xonly_tweak_add if is_xonly else self._cache.pubkey_ec_tweak_add
        with _failing_as("invalid_tweak"):
            self.output_key = add(tweak)[1:]

    def check_member(self, key: bytes) -> None:
        # libsecp256k1 would sign for a group that the key is not part of.
        if key not in self.keys:
            raise SignatureError(f"{key.hex()} is not one of the cosigners", "not_a_cosigner")


def taproot_key_agg(keys: Sequence[bytes], merkle_root: bytes | None) -> KeyAgg:
    """Sort, aggregate and, given a root, tweak for taproot, as an operator does for tree nodes."""
    return _taproot_key_agg(tuple(sorted(keys)), merkle_root)


@lru_cache(maxsize=128)  # Checking a branch and signing it need the same costly aggregates.
def _taproot_key_agg(keys: tuple[bytes, ...], merkle_root: bytes | None) -> KeyAgg:
    group = KeyAgg(keys)
    if merkle_root is not None:
        group._tweak(schnorr.tap_tweak(group.output_key, merkle_root), is_xonly=True)
    return group


def output_key(keys: Sequence[bytes], merkle_root: bytes | None) -> bytes:
    """The x-only key of an output that these cosigners own. A lone key is not aggregated."""
    if len(keys) != 1:
        return taproot_key_agg(keys, merkle_root).output_key
    if merkle_root is None:
        return schnorr.xonly(keys[0])
    return schnorr.tweak_public(keys[0], merkle_root)[0]


class Nonce:
    """A secret nonce. It signs once, and cannot be copied or stored: reuse reveals the key."""

    __slots__ = ("_secret", "public")

    def __init__(self, secret: "SecretNonce") -> None:
        self._secret = secret
        self.public: bytes = secret.pubnonce

    @classmethod
    def generate(
        cls, secret: bytes, group: KeyAgg, digest: bytes, rand: bytes | None = None
    ) -> "Nonce":
        """`rand` replaces the system's randomness. It must be 32 bytes never used before."""
        from btclib_secp256k1.musig import nonce_gen

        key = schnorr.public_key(secret)
        group.check_member(key)
        with _failing_as("invalid_nonce"):
            if rand is None:
                return cls(nonce_gen(key, secret, digest, group._cache))
            return cls(_nonce_from(rand, key, secret, digest, group))

    def wipe(self) -> None:
        self._secret.wipe()


def _nonce_from(
    rand: bytes, key: bytes, secret: bytes | None, digest: bytes | None, group: KeyAgg | None
) -> "SecretNonce":
    """The wrapper always draws its own randomness, so this calls the C function beneath it."""
    from btclib_secp256k1 import ffi, keys, lib
    from btclib_secp256k1.context import ctx
    from btclib_secp256k1.musig import SecretNonce

    if any(part is not None and len(part) != 32 for part in (rand, secret, digest)):
        raise ValueError("the randomness, the secret key and the digest have 32 bytes each")
    point = keys.parse(key)
    hidden, public = ffi.new("secp256k1_musig_secnonce *"), ffi.new("secp256k1_musig_pubnonce *")
    seed = ffi.new("unsigned char[32]", rand)
    cache = ffi.NULL if group is None else group._cache._cache_()
    if not lib.secp256k1_musig_nonce_gen(
        ctx, hidden, public, seed, secret or ffi.NULL, point, digest or ffi.NULL, cache, ffi.NULL
    ):
        raise ValueError("the randomness is all zero")
    return SecretNonce(hidden, public, point)


def aggregate_nonces(public_nonces: Sequence[bytes]) -> bytes:
    from btclib_secp256k1.musig import nonce_agg

    with _failing_as("invalid_nonce"):
        return nonce_agg(public_nonces)


class Session:
    """One group signing one digest under one aggregate nonce."""

    __slots__ = ("_group", "_session")

    def __init__(self, group: KeyAgg, aggregate_nonce: bytes, digest: bytes) -> None:
        from btclib_secp256k1 import musig

        self._group = group
        with _failing_as("invalid_nonce"):
            self._session = musig.Session(aggregate_nonce, digest, group._cache)

    def sign(self, secret: bytes, nonce: Nonce) -> bytes:
        """The 32-byte partial signature. This uses the nonce up."""
        self._group.check_member(schnorr.public_key(secret))
        with _failing_as("invalid_nonce"):
            return nonce._secret.partial_sign(secret, self._group._cache, self._session)

    def verify(self, key: bytes, public_nonce: bytes, partial: bytes) -> bool:
        """Whether this is that cosigner's partial signature. Malformed input is just false."""
        try:
            self._group.check_member(key)
            return self._session.partial_sig_verify(partial, public_nonce, key, self._group._cache)
        except ValueError:
            return False

    def combine(self, partials: Sequence[bytes]) -> bytes:
        """The 64-byte signature, which is valid only if every part was."""
        with _failing_as("bad_signature"):
            return self._session.partial_sig_agg(partials)
