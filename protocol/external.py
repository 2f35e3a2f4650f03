"""A PSBT for a signer that knows only its own seed (BIP371), and what we take back from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from .encoding import compact_size, uint32
from .errors import SignatureError
from .onchain import Coin, Draft
from .psbt import Field, LeafSignature, Psbt, PsbtInput
from .tx import Tx

_IN_DERIVATION, _IN_INTERNAL_KEY, _IN_MERKLE_ROOT = b"\x16", b"\x17", b"\x18"
_OUT_INTERNAL_KEY, _OUT_DERIVATION = b"\x05", b"\x07"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an x-only key comes from; and, if it signs in a leaf, the root of that leaf's tree."""

    key: bytes
    fingerprint: bytes
    path: tuple[int, ...]
    merkle_root: bytes = b""

    def derivation(self, leaf_hashes: Sequence[bytes] = ()) -> bytes:
        hashes = compact_size(len(leaf_hashes)) + b"".join(leaf_hashes)
        return hashes + self.fingerprint + b"".join(map(uint32, self.path))


def describe(psbt: Psbt, inputs: Sequence[Origin], change: Mapping[int, Origin]) -> Psbt:
    """Say which key signs each input, and which outputs come back to the signer's own keys."""
    described = []
    for entry, origin in zip(psbt.inputs, inputs, strict=True):
        hashes = [leaf.hash for leaf in entry.leaves]
        fields = [
            Field(_IN_DERIVATION + origin.key, origin.derivation(hashes)),
            Field(_IN_INTERNAL_KEY, entry.leaf.internal_key if hashes else origin.key),
        ]
        if hashes:
            fields.append(Field(_IN_MERKLE_ROOT, origin.merkle_root))
        described.append(replace(entry, unknown=tuple(fields)))
    outputs = list(psbt.outputs)
    for index, origin in change.items():
        derivation = Field(_OUT_DERIVATION + origin.key, origin.derivation())
        outputs[index] = (Field(_OUT_INTERNAL_KEY, origin.key), derivation)
    return Psbt(psbt.tx, tuple(described), tuple(outputs))


def take_signatures(coins: Sequence[Coin], tx: Tx, signed: Psbt) -> Tx:
    """Our transaction, final, with nothing from `signed` but signatures that verify against it."""
    ours = Draft(tuple(coins), tx.outputs).psbt
    if signed.txid != ours.txid:
        raise SignatureError(f"the PSBT is not of transaction {ours.txid}", "wrong_transaction")
    pairs = enumerate(zip(ours.inputs, signed.inputs, strict=True))
    ours = ours.with_inputs({index: _signed(*pair) for index, pair in pairs})
    for index in range(len(coins)):
        ours.verify_input(index)
    return ours.finalize()


def _signed(ours: PsbtInput, theirs: PsbtInput) -> PsbtInput:
    """A signer may hand back its signature as such, or already placed in a witness."""
    placed = theirs.final_witness[0] if theirs.final_witness else None
    if not ours.leaves:
        return replace(ours, key_signature=placed or theirs.key_signature)
    key, leaf_hash = ours.leaf.keys[0], ours.leaf.hash
    signature = placed or theirs.signature(key, leaf_hash)
    found = (LeafSignature(key, leaf_hash, signature),) if signature else ()
    return replace(ours, leaf_signatures=found)
