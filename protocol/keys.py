"""BIP39 words and BIP86 keys, on the official SDK's path, so the same words give the same keys.

The path is m/86'/coin'/account'/change/index. Keys are returned untweaked, as Ark scripts use
them; an on-chain address applies the taproot tweak itself.
"""

import hmac
import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from . import embit_bridge, schnorr
from .embit_bridge import HARDENED, ExtendedKey
from .errors import ProtocolError
from .network import Network

RECEIVE, CHANGE = 0, 1

_PURPOSE = 86
_ACCOUNT_DEPTH = 3
_WORD_COUNTS = (12, 15, 18, 21, 24)
_MAX_MNEMONIC_LENGTH = 2_048
_ONLY_ENGLISH = "; only English mnemonics are read"
_XPUB, _TPUB = bytes.fromhex("0488b21e"), bytes.fromhex("043587cf")


class MnemonicError(ProtocolError):
    """Its message never holds a word: a misspelt one is as good as the secret one."""

    code = "invalid_mnemonic"


def generate_mnemonic(entropy: bytes) -> str:
    """Twelve words from 16 random bytes, up to twenty-four from 32."""
    return embit_bridge.mnemonic_from_entropy(entropy)


def normalize_mnemonic(text: str) -> str:
    """The words in lower case with single spaces, checked against the list and their checksum."""
    if len(text) > _MAX_MNEMONIC_LENGTH:  # Normalizing a run of accents takes quadratic time.
        raise MnemonicError("the text is too long to be a mnemonic")
    visible = (c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) != "Cf")
    words = re.findall(r"[^\s,]+", "".join(visible).lower())
    if len(words) not in _WORD_COUNTS:
        # Chinese words are often written without spaces.
        hint = "" if "".join(words).isascii() else _ONLY_ENGLISH
        raise MnemonicError(f"a mnemonic has 12, 15, 18, 21 or 24 words, not {len(words)}{hint}")
    known = frozenset(embit_bridge.mnemonic_words())
    if wrong := [f"word {number}" for number, word in enumerate(words, 1) if word not in known]:
        hint = _ONLY_ENGLISH if len(wrong) > len(words) // 3 else ""  # Too many to be slips.
        raise MnemonicError(f"not in the English BIP39 list: {', '.join(wrong)}{hint}")
    mnemonic = " ".join(words)
    if not embit_bridge.mnemonic_is_valid(mnemonic):
        raise MnemonicError("the mnemonic's checksum fails: a word is wrong or out of order")
    return mnemonic


def master_key(mnemonic: str, passphrase: str = "") -> ExtendedKey:
    """BIP39 makes this slow on purpose."""
    if any(unicodedata.category(c) == "Cs" for c in passphrase):
        raise MnemonicError("the BIP39 passphrase is not valid text")
    seed = embit_bridge.mnemonic_to_seed(normalize_mnemonic(mnemonic), passphrase)
    return ExtendedKey.from_seed(seed)


@dataclass(frozen=True, slots=True)
class Account:
    """The secret side of one BIP86 account. Hand `xpub` to whatever needs only public keys."""

    xpub: str = field(repr=False)
    _branches: tuple[ExtendedKey, ExtendedKey] = field(repr=False, compare=False)
    fingerprint: bytes = field(repr=False)
    """Of the seed's master key, by which a PSBT names the signer that it is meant for."""

    @classmethod
    def from_mnemonic(
        cls, mnemonic: str, network: Network, passphrase: str = "", account: int = 0
    ) -> Self:
        return cls.from_master(master_key(mnemonic, passphrase), network, account)

    @classmethod
    def from_master(cls, master: ExtendedKey, network: Network, account: int = 0) -> Self:
        _check_index(account)
        path = [_PURPOSE + HARDENED, network.coin_type + HARDENED]
        parent = master.derive(path)
        node = parent.derive([account + HARDENED])
        xpub = embit_bridge.base58_encode(
            (_XPUB if network.is_mainnet else _TPUB)
            + bytes([_ACCOUNT_DEPTH])
            + embit_bridge.hash160(parent.public().key)[:4]
            + (account + HARDENED).to_bytes(4, "big")
            + node.chain_code
            + node.public().key
        )
        fingerprint = embit_bridge.hash160(master.public().key)[:4]
        return cls(xpub, (node.derive([RECEIVE]), node.derive([CHANGE])), fingerprint)

    def secret(self, index: int, change: int = RECEIVE) -> bytes:
        _check_index(index, change)
        return self._branches[change].derive([index]).key

    def key(self, index: int, change: int = RECEIVE) -> bytes:
        """The x-only public key."""
        return derive_key(self.xpub, index, change)


def key_path(network: Network, account: int, change: int, index: int) -> tuple[int, ...]:
    return _PURPOSE + HARDENED, network.coin_type + HARDENED, account + HARDENED, change, index


@lru_cache(maxsize=8192)
def derive_key(xpub: str, index: int, change: int = RECEIVE) -> bytes:
    """The x-only key at `change/index` under an account's xpub."""
    _check_index(index, change)
    # BIP32's public step. embit's spends most of its time writing xpubs that nobody reads.
    branch = _public_branch(xpub, change)
    digest = hmac.digest(branch.chain_code, branch.key + index.to_bytes(4, "big"), "sha512")
    return schnorr.xonly(schnorr.add_to_public(branch.key, digest[:32]))


@lru_cache(maxsize=32)
def _public_branch(xpub: str, change: int) -> ExtendedKey:
    try:
        data = embit_bridge.base58_decode(xpub)
    except ProtocolError:
        data = b""
    if len(data) != 78 or data[:4] not in (_XPUB, _TPUB) or not schnorr.is_public_key(data[45:]):
        raise ProtocolError("the text is not an xpub or tpub", "invalid_key")
    return ExtendedKey(data[45:], data[13:45]).derive([change])


def _check_index(index: int, change: int = RECEIVE) -> None:
    if not 0 <= index < HARDENED or change not in (RECEIVE, CHANGE):
        raise ProtocolError(f"there is no key at {change}/{index}", "invalid_key")
