"""Keys, BIP340 signatures and taproot tweaks, on libsecp256k1 (loaded on first use)."""

from .encoding import tagged_hash
from .errors import SignatureError


def public_key(secret: bytes) -> bytes:
    """The 33-byte compressed key."""
    from btclib_secp256k1 import keys

    try:
        return keys.pubkey_from_prvkey(secret)
    except ValueError:
        raise _invalid("secret") from None


def xonly(key: bytes) -> bytes:
    """The 32-byte form of a compressed or x-only public key."""
    if len(key) == 33 and key[0] in (2, 3):
        return key[1:]
    if len(key) != 32:
        raise _invalid("public")
    return key


def xonly_key(secret: bytes) -> bytes:
    return public_key(secret)[1:]


def is_public_key(key: bytes) -> bool:
    """Whether 32 or 33 bytes name a point on the curve."""
    from btclib_secp256k1 import keys

    return len(key) in (32, 33) and keys.pubkey_verify(b"\x02" + key if len(key) == 32 else key)


def add_to_public(key: bytes, scalar: bytes) -> bytes:
    """The compressed key whose secret is this one's plus `scalar`."""
    from btclib_secp256k1 import keys

    try:
        return keys.pubkey_tweak_add(key, scalar)
    except ValueError:
        raise _invalid("public") from None


def sign(secret: bytes, digest: bytes, aux: bytes | None = None) -> bytes:
    """Sign and self-check. `aux` is 32 bytes of randomness, drawn from the system if absent."""
    from btclib_secp256k1 import ssa

    try:
        return ssa.sign(digest, secret, aux)
    except ValueError as error:
        raise SignatureError(f"cannot sign: {error}", "invalid_key") from None


def verify(key: bytes, digest: bytes, signature: bytes) -> bool:
    """False for a wrong signature, and for a malformed key or signature."""
    from btclib_secp256k1 import ssa

    try:
        return ssa.verify(digest, xonly(key), signature)
    except ValueError:
        return False


def tap_tweak(internal_key: bytes, merkle_root: bytes = b"") -> bytes:
    return tagged_hash("TapTweak", xonly(internal_key) + merkle_root)


def tweak_public(internal_key: bytes, merkle_root: bytes = b"") -> tuple[bytes, int]:
    """The x-only taproot output key and its parity. No root means key path only (BIP86)."""
    from btclib_secp256k1 import xonly as points

    try:
        return points.tweak_add(xonly(internal_key), tap_tweak(internal_key, merkle_root))
    except ValueError:
        raise _invalid("public") from None


def tweak_secret(secret: bytes, merkle_root: bytes = b"") -> bytes:
    """The secret that signs for the output key."""
    from btclib_secp256k1 import xonly as points

    tweak = tap_tweak(xonly_key(secret), merkle_root)
    return points.prvkey_tweak_add(secret, tweak)


def _invalid(kind: str) -> SignatureError:
    return SignatureError(f"not a valid secp256k1 {kind} key", "invalid_key")
