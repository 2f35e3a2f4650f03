"""The key-value maps of a PSBT (BIP174), and what an input's map means (BIP371 and Ark)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .delay import Delay
from .encoding import Reader, decode_stack, encode_stack, sized
from .errors import DecodeError
from .script import decode_number, encode_number
from .taproot import LEAF_VERSION, Leaf, TapTree
from .tx import TxOut

_WITNESS_UTXO, _SIGHASH_TYPE, _FINAL_WITNESS = b"\x01", b"\x03", b"\x08"
_KEY_SIGNATURE, _SCRIPT_SIGNATURE, _LEAF_SCRIPT = b"\x13", b"\x14", b"\x15"
_TAPTREE, _COSIGNER = b"\xdetaptree", b"\xdecosigner"
_EXPIRY, _CONDITION = b"\xdeexpiry", b"\xdecondition"


@dataclass(frozen=True, slots=True)
class Field:
    """A key-value pair that we pass on without reading it."""

    key: bytes
    value: bytes


@dataclass(frozen=True, slots=True)
class LeafSignature:
    key: bytes
    leaf_hash: bytes
    signature: bytes


@dataclass(frozen=True, slots=True)
class PsbtInput:
    witness_utxo: TxOut | None = None
    leaves: tuple[Leaf, ...] = ()
    leaf_signatures: tuple[LeafSignature, ...] = ()
    key_signature: bytes | None = None
    sighash_type: int | None = None
    final_witness: tuple[bytes, ...] | None = None
    taptree: TapTree | None = None
    cosigners: tuple[bytes, ...] = ()
    expiry: Delay | None = None
    condition: tuple[bytes, ...] | None = None
    unknown: tuple[Field, ...] = ()

    @property
    def leaf(self) -> Leaf:
        """The leaf being spent. Ark names exactly one."""
        if len(self.leaves) != 1:
            raise DecodeError(f"an input names {len(self.leaves)} leaves, not one", "missing_leaf")
        return self.leaves[0]

    def signature(self, key: bytes, leaf_hash: bytes) -> bytes | None:
        for entry in self.leaf_signatures:
            if entry.key == key and entry.leaf_hash == leaf_hash:
                return entry.signature
        return None


def read_map(reader: Reader) -> dict[bytes, bytes]:
    fields: dict[bytes, bytes] = {}
    while key := reader.sized():
        if key in fields:
            raise DecodeError(f"the PSBT repeats the field {key.hex():.40}")
        fields[key] = reader.sized()
    return fields


def write_map(pairs: Iterable[tuple[bytes, bytes]], unknown: Iterable[Field] = ()) -> bytes:
    parts = [sized(key) + sized(value) for key, value in pairs]
    for entry in unknown:
        parts.append(sized(entry.key) + sized(entry.value))
    return b"".join(parts) + b"\x00"


def read_input(fields: dict[bytes, bytes]) -> PsbtInput:
    single: dict[str, Any] = {}
    leaves, signatures, cosigners, unknown = [], [], [], []
    for key, value in fields.items():
        if key in _SINGLE_FIELDS:
            name, decode = _SINGLE_FIELDS[key]
            single[name] = decode(value)
        elif key.startswith(_LEAF_SCRIPT):
            if value[-1:] != bytes([LEAF_VERSION]):
                raise DecodeError("the PSBT holds a leaf that is not a tapscript")
            leaves.append(Leaf(value[:-1], key[1:]))
        elif key.startswith(_SCRIPT_SIGNATURE):
            _of_length(key, "signature key", 65)
            signatures.append(LeafSignature(key[1:33], key[33:], _signature(value)))
        elif key.startswith(_COSIGNER):
            # The index has four bytes from the operator and one from the official SDK.
            position = int.from_bytes(key[len(_COSIGNER) :], "big")
            cosigners.append((position, _of_length(value, "cosigner key", 33)))
        elif key[:1] in _SINGLE_FIELDS:
            raise DecodeError(f"the PSBT field {key[0]:#04x} takes no key data")
        else:
            unknown.append(Field(key, value))
    return PsbtInput(
        leaves=tuple(leaves),
        leaf_signatures=tuple(signatures),
        cosigners=tuple(key for _, key in sorted(cosigners)),
        unknown=tuple(unknown),
        **single,
    )


def input_pairs(entry: PsbtInput) -> Iterator[tuple[bytes, bytes]]:
    if entry.witness_utxo is not None:
        yield _WITNESS_UTXO, entry.witness_utxo.serialize()
    if entry.sighash_type is not None:
        yield _SIGHASH_TYPE, entry.sighash_type.to_bytes(4, "little")
    if entry.final_witness is not None:
        yield _FINAL_WITNESS, encode_stack(entry.final_witness)
    if entry.key_signature is not None:
        yield _KEY_SIGNATURE, entry.key_signature
    for signed in entry.leaf_signatures:
        yield _SCRIPT_SIGNATURE + signed.key + signed.leaf_hash, signed.signature
    for leaf in entry.leaves:
        yield _LEAF_SCRIPT + leaf.control_block, leaf.script + bytes([LEAF_VERSION])
    if entry.taptree is not None:
        yield _TAPTREE, entry.taptree.encode()
    for position, key in enumerate(entry.cosigners):
        yield _COSIGNER + position.to_bytes(4, "big"), key
    if entry.expiry is not None:
        yield _EXPIRY, encode_number(entry.expiry.sequence)
    if entry.condition is not None:
        yield _CONDITION, encode_stack(entry.condition)


def _of_length(data: bytes, what: str, *lengths: int) -> bytes:
    if len(data) not in lengths:
        raise DecodeError(f"the PSBT holds a {what} of {len(data)} bytes")
    return data


def _signature(value: bytes) -> bytes:
    return _of_length(value, "signature", 64, 65)


def _sighash_type(value: bytes) -> int:
    return int.from_bytes(_of_length(value, "sighash type", 4), "little")


def _expiry(value: bytes) -> Delay:
    return Delay.from_sequence(decode_number(value))


_SINGLE_FIELDS: dict[bytes, tuple[str, Callable[[bytes], object]]] = {
    _WITNESS_UTXO: ("witness_utxo", TxOut.parse),
    _SIGHASH_TYPE: ("sighash_type", _sighash_type),
    _FINAL_WITNESS: ("final_witness", decode_stack),
    _KEY_SIGNATURE: ("key_signature", _signature),
    _TAPTREE: ("taptree", TapTree.decode),
    _EXPIRY: ("expiry", _expiry),
    _CONDITION: ("condition", decode_stack),
}
