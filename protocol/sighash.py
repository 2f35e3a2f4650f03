"""The taproot signature hash (BIP341 and BIP342)."""

from collections.abc import Sequence

from .encoding import sha256, sized, tagged_hash, uint32
from .errors import SignatureError
from .tx import Tx, TxOut

SIGHASH_DEFAULT = 0
SIGHASH_ALL = 1
SIGHASH_NONE = 2
SIGHASH_SINGLE = 3
SIGHASH_ANYONECANPAY = 0x80
_VALID_TYPES = frozenset({0, 1, 2, 3, 0x81, 0x82, 0x83})
_NO_CODE_SEPARATOR = b"\xff" * 4


class Sighasher:
    """Hashes what the inputs of a transaction share once, so that each input costs the same."""

    __slots__ = ("_inputs_digest", "_outputs_digest", "_spent", "_tx")

    def __init__(self, tx: Tx, spent: Sequence[TxOut]) -> None:
        if len(spent) != len(tx.inputs):
            raise SignatureError("each input needs the output it spends", "missing_utxo")
        self._tx, self._spent = tx, spent
        self._inputs_digest = (
            sha256(b"".join(txin.outpoint.serialize() for txin in tx.inputs))
            + sha256(b"".join(output.amount.to_bytes(8, "little") for output in spent))
            + sha256(b"".join(sized(output.script) for output in spent))
            + sha256(b"".join(uint32(txin.sequence) for txin in tx.inputs))
        )
        self._outputs_digest = sha256(b"".join(output.serialize() for output in tx.outputs))

    def digest(
        self, index: int, leaf_hash: bytes | None = None, sighash_type: int = SIGHASH_DEFAULT
    ) -> bytes:
        """What input `index` signs: by the leaf with that hash, or else by its key path."""
        if sighash_type not in _VALID_TYPES:
            raise SignatureError(f"{sighash_type:#x} is not a sighash type", "bad_sighash_type")
        tx, txin = self._tx, self._tx.inputs[index]
        alone, outputs = sighash_type & SIGHASH_ANYONECANPAY, sighash_type & 3
        message = bytes([0, sighash_type]) + uint32(tx.version) + uint32(tx.locktime)
        if not alone:
            message += self._inputs_digest
        if outputs in (SIGHASH_DEFAULT, SIGHASH_ALL):
            message += self._outputs_digest
        message += b"\x00" if leaf_hash is None else b"\x02"
        if alone:
            message += txin.outpoint.serialize() + self._spent[index].serialize()
            message += uint32(txin.sequence)
        else:
            message += uint32(index)
        if outputs == SIGHASH_SINGLE:
            message += sha256(tx.output(index).serialize())
        if leaf_hash is not None:
            message += leaf_hash + b"\x00" + _NO_CODE_SEPARATOR
        return tagged_hash("TapSighash", message)


def join_signature(signature: bytes, sighash_type: int) -> bytes:
    """A signature as a witness holds it: the type follows unless it is the default."""
    return signature + bytes([sighash_type]) if sighash_type else signature


def split_signature(signature: bytes) -> tuple[bytes, int]:
    """The 64 signature bytes and the sighash type."""
    if len(signature) == 64:
        return signature, SIGHASH_DEFAULT
    if len(signature) == 65 and signature[64] != SIGHASH_DEFAULT:
        return signature[:64], signature[64]
    raise SignatureError("a taproot signature has 64 bytes, or 65 with a sighash type")
