"""Ark and on-chain addresses. Decoding always names the network, so none is paid by mistake."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from . import schnorr
from .embit_bridge import (
    base58_decode,
    base58_encode,
    bech32_decode,
    bech32_encode,
    from_symbols,
    to_symbols,
)
from .encoding import sized
from .errors import AddressError
from .network import Network
from .script import OP_1, OP_16, is_op_return, p2tr, push, push_number, subdust_script

_ARK_PREFIXES = {"ark": "mainnet", "tark": "a test network"}
_SEGWIT_PREFIXES = {"bc": "mainnet", "tb": "testnet or signet", "bcrt": "regtest"}
_BARK_VERSION_SYMBOL = 1  # bark shares our prefixes; its addresses go on with "p", ours with "q".
_P2PKH = (b"\x76\xa9\x14", b"\x88\xac")
_P2SH = (b"\xa9\x14", b"\x87")


@dataclass(frozen=True, slots=True)
class ArkAddress:
    """The x-only keys of an operator's signer and of a taproot output."""

    prefix: str
    signer: bytes
    output_key: bytes

    @classmethod
    def of(cls, network: Network, signer: bytes, output_key: bytes) -> "ArkAddress":
        return cls(network.ark_prefix, schnorr.xonly(signer), schnorr.xonly(output_key))

    @classmethod
    @lru_cache(maxsize=256)  # The caller reads it, and then the wallet before each try.
    def decode(cls, text: str) -> "ArkAddress":
        """Read an address of any network and operator. To pay one, use `parse`."""
        if is_segwit_address(text):
            raise AddressError("this is an on-chain address, not an Ark one", "not_ark_address")
        if not is_ark_address(text):
            raise AddressError("an Ark address starts with ark1 or tark1", "not_ark_address")
        prefix, symbols, bech32m = bech32_decode(text.strip())
        if prefix not in _ARK_PREFIXES:
            raise AddressError("an Ark address starts with ark1 or tark1", "not_ark_address")
        if symbols[:1] == [_BARK_VERSION_SYMBOL]:
            message = "this is a bark address, of another Ark protocol that Arkade cannot pay"
            raise AddressError(message, "bark_address")
        data = from_symbols(symbols)
        if data[:1] not in (b"", b"\x00"):
            raise AddressError(f"Ark address version {data[0]} is unknown", "unknown_version")
        if not bech32m or len(data) != 65:
            raise AddressError("the Ark address has the wrong length or kind of checksum")
        if not (schnorr.is_public_key(data[1:33]) and schnorr.is_public_key(data[33:])):
            raise AddressError("the Ark address holds an invalid key: nobody could spend from it")
        return cls(prefix, data[1:33], data[33:])

    @classmethod
    def parse(cls, text: str, network: Network, signer: bytes) -> "ArkAddress":
        """Read an address that can be paid on this network, through this operator."""
        address = cls.decode(text)
        address.check_payable(network, [signer])
        return address

    def check_payable(self, network: Network, signers: Collection[bytes]) -> None:
        """`signers` are the operator's key and any former ones that it still honours."""
        if self.prefix != network.ark_prefix:
            raise _wrong_network(_ARK_PREFIXES[self.prefix], network)
        ours = [schnorr.xonly(signer) for signer in signers]
        if self.signer not in ours:
            known = " or ".join(f"{key.hex():.16}..." for key in ours) or "unknown"
            raise AddressError(
                f"the address belongs to another Ark operator (key {self.signer.hex():.16}..., "
                f"ours is {known})",
                "wrong_operator",
            )

    def encode(self) -> str:
        symbols = to_symbols(b"\x00" + self.signer + self.output_key)
        return bech32_encode(self.prefix, symbols, bech32m=True)

    def __str__(self) -> str:
        return self.encode()

    @property
    def script(self) -> bytes:
        return p2tr(self.output_key)

    @property
    def subdust_script(self) -> bytes:
        return subdust_script(self.script)


def is_ark_address(text: str) -> bool:
    """Whether the text starts like an Ark address, valid or not."""
    return _prefix(text) in _ARK_PREFIXES


def is_segwit_address(text: str) -> bool:
    """Whether the text starts like a bech32 on-chain address, valid or not."""
    return _prefix(text) in _SEGWIT_PREFIXES


@lru_cache(maxsize=256)
def onchain_script(text: str, network: Network) -> bytes:
    """The output script of a bech32 or base58 address of this network."""
    if is_ark_address(text):
        raise AddressError("this is an Ark address, not an on-chain one", "not_onchain_address")
    decode = _segwit_script if is_segwit_address(text) else _base58_script
    return decode(text.strip(), network)


@lru_cache(maxsize=256)
def onchain_address(script: bytes, network: Network) -> str:
    """The address of an output script."""
    if (program := witness_program(script)) is not None:
        version, data = program
        symbols = [version, *to_symbols(data)]
        return bech32_encode(network.segwit_prefix, symbols, bech32m=version > 0)
    for version, (head, tail) in _base58_forms(network).items():
        digest = script[len(head) : len(head) + 20]
        if len(digest) == 20 and script == head + digest + tail:
            return base58_encode(bytes([version]) + digest)
    raise AddressError(f"the script {script.hex():.80} has no address", "no_address")


def witness_program(script: bytes) -> tuple[int, bytes] | None:
    """The version and program of a valid segwit output script."""
    if not 4 <= len(script) <= 42 or script[1] != len(script) - 2:
        return None
    if script[0] == 0 and script[1] in (20, 32):
        return 0, script[2:]
    return (script[0] - OP_1 + 1, script[2:]) if OP_1 <= script[0] <= OP_16 else None


def dust_limit(script: bytes) -> int:
    """The least amount that Bitcoin Core relays: 3 sat/vB for creating and spending it."""
    if is_op_return(script):
        return 0
    spend_vsize = 148 if witness_program(script) is None else 67
    return 3 * (8 + len(sized(script)) + spend_vsize)


def _prefix(text: str) -> str:
    return text.strip().partition("1")[0].lower()


def _segwit_script(text: str, network: Network) -> bytes:
    prefix, symbols, bech32m = bech32_decode(text)
    if prefix != network.segwit_prefix:
        raise _wrong_network(_SEGWIT_PREFIXES.get(prefix, "an unknown network"), network)
    if not symbols or symbols[0] > 16 or bech32m != (symbols[0] > 0):
        raise AddressError("the address has an impossible version, or the wrong kind of checksum")
    script = push_number(symbols[0]) + push(from_symbols(symbols[1:]))
    if witness_program(script) is None:
        raise AddressError("the address has the wrong length")
    return script


def _base58_script(text: str, network: Network) -> bytes:
    payload = base58_decode(text)
    if len(payload) != 21:
        raise AddressError("the text is not a Bitcoin address")
    if form := _base58_forms(network).get(payload[0]):
        return form[0] + payload[1:] + form[1]
    for other, name in ((Network.BITCOIN, "mainnet"), (Network.TESTNET, "a test network")):
        if payload[0] in _base58_forms(other):
            raise _wrong_network(name, network)
    raise AddressError("the text is not a Bitcoin address")


def _base58_forms(network: Network) -> dict[int, tuple[bytes, bytes]]:
    return {network.p2pkh_version: _P2PKH, network.p2sh_version: _P2SH}


def _wrong_network(theirs: str, ours: Network) -> AddressError:
    message = f"wrong network: the address is for {theirs}, but this wallet is on {ours}"
    return AddressError(message, "wrong_network")
