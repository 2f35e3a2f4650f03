"""Immutable partially signed transactions (BIP174, version 0) with taproot inputs."""

import base64
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from . import schnorr
from .encoding import Reader
from .errors import DecodeError, SignatureError
from .psbt_fields import (
    Field,
    LeafSignature,
    PsbtInput,
    input_pairs,
    read_input,
    read_map,
    write_map,
)
from .script import taproot_key
from .sighash import SIGHASH_ALL, SIGHASH_DEFAULT, Sighasher, join_signature, split_signature
from .taproot import Leaf
from .tx import Tx, TxOut

__all__ = ["Field", "LeafSignature", "Psbt", "PsbtInput", "Sign", "SignRequest"]

MAX_PSBT_BYTES = 8_000_000
_RECALLED_BYTES = 4_096
_MAGIC = b"psbt\xff"
_UNSIGNED_TX, _VERSION = b"\x00", b"\xfb"

Sign = Callable[[bytes, bytes], bytes]
"""Given an x-only key and a digest, returns that key's 64-byte signature."""


@dataclass(frozen=True, slots=True)
class SignRequest:
    """One signature that an input needs. With no `leaf_hash` it is for the key path."""

    index: int
    key: bytes
    digest: bytes
    leaf_hash: bytes | None = None
    sighash_type: int = SIGHASH_DEFAULT


@dataclass(frozen=True, slots=True)
class Psbt:
    tx: Tx
    inputs: tuple[PsbtInput, ...]
    outputs: tuple[tuple[Field, ...], ...] = ()
    unknown: tuple[Field, ...] = ()
    _sighasher: Sighasher | None = field(default=None, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.outputs:
            object.__setattr__(self, "outputs", ((),) * len(self.tx.outputs))
        if (len(self.inputs), len(self.outputs)) != (len(self.tx.inputs), len(self.tx.outputs)):
            raise DecodeError("a PSBT needs one map for each input and output")
        if any(txin.witness or txin.script_sig for txin in self.tx.inputs):
            raise DecodeError("the transaction inside a PSBT must be unsigned")

    @classmethod
    def of(cls, tx: Tx, spent: Sequence[TxOut]) -> "Psbt":
        """A PSBT that knows only which outputs it spends."""
        return cls(tx, tuple(PsbtInput(output) for output in spent))

    @classmethod
    def parse(cls, data: bytes) -> "Psbt":
        if len(data) > MAX_PSBT_BYTES or not data.startswith(_MAGIC):
            raise DecodeError("not a PSBT, or an oversized one")
        return _parse_again(bytes(data)) if len(data) <= _RECALLED_BYTES else _parse(data)

    @classmethod
    def from_base64(cls, text: str) -> "Psbt":
        if not isinstance(text, str) or len(text) > MAX_PSBT_BYTES * 4 // 3 + 4:
            raise DecodeError("not a PSBT, or an oversized one")
        try:
            data = base64.b64decode(text, validate=True)
        except ValueError:
            raise DecodeError("the PSBT is not base64") from None
        return cls.parse(data)

    def serialize(self) -> bytes:
        maps = [write_map([(_UNSIGNED_TX, self.tx.serialize())], self.unknown)]
        maps += (write_map(input_pairs(entry), entry.unknown) for entry in self.inputs)
        maps += (write_map((), fields) for fields in self.outputs)
        return _MAGIC + b"".join(maps)

    def to_base64(self) -> str:
        return base64.b64encode(self.serialize()).decode()

    @property
    def txid(self) -> str:
        return self.tx.txid

    def spent_output(self, index: int) -> TxOut:
        """What the PSBT claims that an input spends."""
        output = self.inputs[index].witness_utxo
        if output is None:
            raise DecodeError(f"input {index} does not say what it spends", "missing_utxo")
        return output

    @property
    def spent(self) -> tuple[TxOut, ...]:
        return tuple(map(self.spent_output, range(len(self.inputs))))

    def with_inputs(self, changes: Mapping[int, PsbtInput]) -> "Psbt":
        """Replace the maps of some inputs. Pass all changes at once: each call copies."""
        inputs = tuple(changes.get(index, entry) for index, entry in enumerate(self.inputs))
        psbt = Psbt(self.tx, inputs, self.outputs, self.unknown)
        if all(new.witness_utxo == self.inputs[i].witness_utxo for i, new in changes.items()):
            object.__setattr__(psbt, "_sighasher", self._sighasher)
        return psbt

    def sighash(
        self, index: int, leaf_hash: bytes | None = None, sighash_type: int = SIGHASH_DEFAULT
    ) -> bytes:
        """What an input signs: by the leaf with that hash, or else by its key path."""
        if (sighasher := self._sighasher) is None:
            object.__setattr__(self, "_sighasher", sighasher := Sighasher(self.tx, self.spent))
        return sighasher.digest(index, leaf_hash, sighash_type)

    def sign_requests(
        self, keys: Collection[bytes], indexes: Iterable[int] | None = None
    ) -> tuple[SignRequest, ...]:
        """The signatures that these x-only keys owe, on the given inputs or on all.

        An input with a leaf is signed by that leaf; one without, by its output key.
        """
        wanted, requests = frozenset(keys), []
        for index in range(len(self.inputs)) if indexes is None else indexes:
            entry = self.inputs[index]
            kind = entry.sighash_type or SIGHASH_DEFAULT
            leaf_hash = entry.leaf.hash if entry.leaves else None
            signers = entry.leaf.keys if entry.leaves else (self.spent_output(index).script[2:],)
            requests += [
                SignRequest(index, key, self.sighash(index, leaf_hash, kind), leaf_hash, kind)
                for key in signers
                if key in wanted
            ]
        return tuple(requests)

    def with_signatures(self, signed: Iterable[tuple[SignRequest, bytes]]) -> "Psbt":
        """Attach each request's 64-byte signature, replacing an earlier one by the same key."""
        changes: dict[int, PsbtInput] = {}
        for request, bare in signed:
            entry = changes.get(request.index, self.inputs[request.index])
            signature = join_signature(bare, request.sighash_type)
            if request.leaf_hash is None:
                changes[request.index] = replace(entry, key_signature=signature)
                continue
            slot = (request.key, request.leaf_hash)
            others = (old for old in entry.leaf_signatures if (old.key, old.leaf_hash) != slot)
            signatures = (*others, LeafSignature(*slot, signature))
            changes[request.index] = replace(entry, leaf_signatures=signatures)
        return self.with_inputs(changes)

    def signed(
        self, keys: Collection[bytes], sign: Sign, indexes: Iterable[int] | None = None
    ) -> "Psbt":
        """Have `sign` answer `sign_requests`, and attach the signatures."""
        requests = self.sign_requests(keys, indexes)
        return self.with_signatures((r, sign(r.key, r.digest)) for r in requests)

    def verify_signature(
        self, index: int, key: bytes, leaf: Leaf | None, *, any_sighash: bool = False
    ) -> bytes:
        """Return the signature by `key` if it is valid and covers the whole transaction."""
        entry, leaf_hash = self.inputs[index], None if leaf is None else leaf.hash
        signature = entry.key_signature if leaf_hash is None else entry.signature(key, leaf_hash)
        if signature is None:
            raise self._missing(index, key)
        bare, kind = split_signature(signature)
        if kind not in (SIGHASH_DEFAULT, SIGHASH_ALL) and not any_sighash:
            message = f"a signature on input {index} of {self.txid} leaves part of it unsigned"
            raise SignatureError(message, "bad_sighash_type")
        if not schnorr.verify(key, self.sighash(index, leaf_hash, kind), bare):
            raise SignatureError(
                f"input {index} of {self.txid} has a wrong signature by {key.hex()}"
            )
        return signature

    def verify_input(
        self, index: int, skip: Collection[bytes] = (), *, any_sighash: bool = False
    ) -> None:
        """Check an input's control block, and the signature of each key not in `skip`."""
        entry, script = self.inputs[index], self.spent_output(index).script
        if not entry.leaves:
            self.verify_signature(index, taproot_key(script), None, any_sighash=any_sighash)
            return
        if not entry.leaf.opens(script):
            message = f"the leaf of input {index} of {self.txid} is not in the output it spends"
            raise SignatureError(message, "bad_control_block")
        for key in entry.leaf.keys:
            if key not in skip:
                self.verify_signature(index, key, entry.leaf, any_sighash=any_sighash)

    def witness(self, index: int) -> tuple[bytes, ...]:
        """Assemble an input's witness from its signatures, without verifying them."""
        entry = self.inputs[index]
        if entry.final_witness is not None:
            return entry.final_witness
        if entry.key_signature is not None:
            return (entry.key_signature,)
        if not entry.leaves:
            raise self._missing(index, self.spent_output(index).script[2:])
        leaf, signatures = entry.leaf, []
        for key in reversed(leaf.keys):
            signature = entry.signature(key, leaf.hash)
            if signature is None:
                raise self._missing(index, key)
            signatures.append(signature)
        return (*signatures, *(entry.condition or ()), leaf.script, leaf.control_block)

    def finalize(self) -> Tx:
        return self.tx.with_witnesses([self.witness(i) for i in range(len(self.inputs))])

    def _missing(self, index: int, key: bytes) -> SignatureError:
        message = f"input {index} of {self.txid} lacks the signature of {key.hex()}"
        return SignatureError(message, "missing_signature")


def _parse(data: bytes) -> Psbt:
    reader = Reader(data[len(_MAGIC) :], "PSBT")
    header = read_map(reader)
    if _UNSIGNED_TX not in header or header.get(_VERSION, bytes(4)) != bytes(4):
        raise DecodeError("the PSBT is not of version 0, or holds no transaction")
    tx = Tx.parse(header.pop(_UNSIGNED_TX))
    inputs = tuple([read_input(read_map(reader)) for _ in tx.inputs])
    outputs = tuple([_fields(read_map(reader)) for _ in tx.outputs])
    reader.finish()
    return Psbt(tx, inputs, outputs, _fields(header))


_parse_again = lru_cache(maxsize=128)(_parse)  # A turn reads what a worker signed, then a worker.


def _fields(pairs: dict[bytes, bytes]) -> tuple[Field, ...]:
    return tuple(map(Field, pairs, pairs.values()))
