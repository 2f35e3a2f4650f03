"""The one door to embit: typed, strict, and loaded on first use (importing it takes 60 ms).

embit gives bech32 its constants, reads and writes base58, and derives BIP32 and BIP39 keys.
Its PSBT and taproot sighash are not used: the first rewrites sequence 0 and shares one dict of
unknown fields between all inputs, the second is wrong for SINGLE and ANYONECANPAY.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

from .errors import AddressError, ProtocolError

HARDENED = 0x80000000
_MAX_BECH32_LENGTH = 1023
_MAX_BASE58_LENGTH = 120


@cache
def _embit(module: str) -> Any:
    return import_module(f"embit.{module}")


def ecdsa_sighash(data: bytes, index: int, script_code: bytes, amount: int | None) -> bytes:
    """What an input signs under SIGHASH_ALL: by BIP143, or with no amount, as before segwit."""
    tx, code = _embit("transaction").Transaction.parse(data), _embit("script").Script(script_code)
    if amount is None:
        return bytes(tx.sighash_legacy(index, code))
    return bytes(tx.sighash_segwit(index, code, amount))


def bech32_encode(prefix: str, symbols: Sequence[int], *, bech32m: bool) -> str:
    bech32 = _embit("bech32")
    checksum = _residue(prefix, [*symbols, *[0] * 6]) ^ (bech32.BECH32M_CONST if bech32m else 1)
    whole = (*symbols, *(checksum >> shift & 31 for shift in range(25, -1, -5)))
    return f"{prefix}1{''.join(map(bech32.CHARSET.__getitem__, whole))}"


def bech32_decode(text: str, limit: int = _MAX_BECH32_LENGTH) -> tuple[str, list[int], bool]:
    """Prefix, 5-bit symbols, and whether it is bech32m. embit's own stops at 90 characters."""
    bech32 = _embit("bech32")
    if len(text) > limit or not text.isascii():
        raise AddressError("the address is too long or holds characters no address has")
    if text not in (text.lower(), text.upper()):
        raise AddressError("the address mixes upper and lower case", "mixed_case")
    prefix, _, body = text.lower().rpartition("1")
    symbols = [bech32.CHARSET.find(character) for character in body]
    if not prefix or len(symbols) < 6 or -1 in symbols:
        raise AddressError("the address is cut short or holds characters no address has")
    residue = _residue(prefix, symbols)
    if residue not in (1, bech32.BECH32M_CONST):
        raise AddressError("the address has a typing error: its checksum fails", "bad_checksum")
    return prefix, symbols[:-6], residue != 1


def _residue(prefix: str, symbols: Sequence[int]) -> int:
    """embit's `bech32_polymod` by table. Bit by bit, it is a seventh of the cost of an invoice."""
    residue, table = 1, _carries()
    for symbol in (*_embit("bech32").bech32_hrp_expand(prefix), *symbols):
        residue = (residue & 0x1FFFFFF) << 5 ^ symbol ^ table[residue >> 25]
    return residue


@cache
def _carries() -> tuple[int, ...]:
    """What each value of the top five bits adds as it is shifted out."""
    polymod = _embit("bech32").bech32_polymod  # Its first step turns 1 into 32.
    return tuple(polymod([top << 25 | 32, 0]) for top in range(32))


def to_symbols(data: bytes) -> list[int]:
    count = (8 * len(data) + 4) // 5
    number = int.from_bytes(data) << 5 * count - 8 * len(data)
    return [number >> shift & 31 for shift in range(5 * count - 5, -1, -5)]


def from_symbols(symbols: Sequence[int]) -> bytes:
    data = _embit("bech32").convertbits(symbols, 5, 8, False)
    if data is None:
        raise AddressError("the address does not hold a whole number of bytes")
    return bytes(data)


def base58_encode(payload: bytes) -> str:
    return str(_embit("base58").encode_check(payload))


def base58_decode(text: str) -> bytes:
    if len(text) > _MAX_BASE58_LENGTH:  # Decoding is quadratic.
        raise AddressError("the text is too long to be an address")
    try:
        return bytes(_embit("base58").decode_check(text))
    except ValueError:
        raise AddressError("the text is not an address, or has a typing error") from None


def bare_base58_encode(payload: bytes) -> str:
    """With no checksum."""
    return str(_embit("base58").encode(payload))


def bare_base58_decode(text: str) -> bytes:
    """The caller has checked that it is short, and holds only base58 digits."""
    return bytes(_embit("base58").decode(text))


def hash160(data: bytes) -> bytes:
    return bytes(_embit("hashes").hash160(data))


def mnemonic_words() -> Sequence[str]:
    """The English BIP39 word list."""
    return tuple(_embit("bip39").WORDLIST)


def mnemonic_from_entropy(entropy: bytes) -> str:
    if len(entropy) not in (16, 20, 24, 28, 32):
        raise ProtocolError("a mnemonic needs 16, 20, 24, 28 or 32 bytes", "invalid_mnemonic")
    return str(_embit("bip39").mnemonic_from_bytes(entropy))


def mnemonic_is_valid(mnemonic: str) -> bool:
    return bool(_embit("bip39").mnemonic_is_valid(mnemonic))


def mnemonic_to_seed(mnemonic: str, passphrase: str = "") -> bytes:
    # embit checks the words split but hashes them as typed, and skips BIP39's normalisation:
    # a doubled space or an accent would open a different, empty wallet.
    words = " ".join(unicodedata.normalize("NFKD", mnemonic).split())
    if not mnemonic_is_valid(words):  # embit's own error would quote a secret word.
        raise ProtocolError("the words are not a valid BIP39 mnemonic", "invalid_mnemonic")
    passphrase = unicodedata.normalize("NFKD", passphrase)
    return bytes(_embit("bip39").mnemonic_to_seed(words, passphrase, wordlist=None))


@dataclass(frozen=True, slots=True)
class ExtendedKey:
    """A BIP32 node. `key` is a 32-byte secret or a 33-byte public key; `repr` shows neither."""

    key: bytes = field(repr=False)
    chain_code: bytes = field(repr=False)

    @classmethod
    def from_seed(cls, seed: bytes) -> "ExtendedKey":
        node = _embit("bip32").HDKey.from_seed(seed)
        return cls(node.key.serialize(), node.chain_code)

    def derive(self, path: Sequence[int]) -> "ExtendedKey":
        """Follow child indexes; add `HARDENED` to those that are."""
        try:
            node = self._node().derive(list(path))
        except _embit("base").EmbitError as error:
            raise ProtocolError(f"cannot derive the key: {error}", "invalid_key") from None
        return ExtendedKey(node.key.serialize(), node.chain_code)

    def public(self) -> "ExtendedKey":
        return ExtendedKey(self._node().sec(), self.chain_code)

    def _node(self) -> Any:
        ec = _embit("ec")
        key = ec.PrivateKey(self.key) if len(self.key) == 32 else ec.PublicKey.parse(self.key)
        return _embit("bip32").HDKey(key, self.chain_code)


def has_native_secp256k1() -> bool:
    """False if embit fell back, silently, to pure Python: slow, and not constant-time."""
    return "ctypes" in _embit("util.secp256k1").ec_pubkey_create.__module__


def ripemd160(data: bytes) -> bytes:
    """Through embit, because some builds of OpenSSL leave this hash out of hashlib."""
    return bytes(_embit("hashes").ripemd160(data))
