"""Checking a finished off-chain transaction from its witnesses alone, as a miner would see it."""

from collections.abc import Sequence

from . import schnorr
from .closure import Closure
from .condition import check_condition
from .errors import SignatureError
from .script import taproot_key
from .sighash import Sighasher, split_signature
from .taproot import Leaf
from .tx import Tx, TxOut


def verify_witnesses(tx: Tx, spent: Sequence[TxOut]) -> None:
    """Each input is a taproot key spend, or a spend of one of Ark's closures."""
    sighasher = Sighasher(tx, spent)
    for index, (txin, output) in enumerate(zip(tx.inputs, spent, strict=True)):
        where = f"input {index} of {tx.txid}"
        keys, signatures, leaf_hash = _signers(txin.witness, output.script, where)
        for key, signature in zip(keys, signatures, strict=True):
            bare, kind = split_signature(signature)
            if not schnorr.verify(key, sighasher.digest(index, leaf_hash, kind), bare):
                raise SignatureError(f"{where} has a wrong signature by {key.hex()}")


def _signers(
    witness: tuple[bytes, ...], script: bytes, where: str
) -> tuple[tuple[bytes, ...], tuple[bytes, ...], bytes | None]:
    if len(witness) == 1:
        return (taproot_key(script),), witness, None
    if len(witness) < 3:
        raise SignatureError(f"{where} is not signed", "missing_signature")
    leaf = Leaf(*witness[-2:])
    if not leaf.opens(script):
        raise SignatureError(f"the leaf of {where} is not in its output", "bad_control_block")
    closure = Closure.decode(leaf.script)
    count = len(closure.keys)
    signatures, extra = witness[:-2][:count], witness[:-2][count:]
    if len(signatures) < count or (extra and closure.condition is None):
        raise SignatureError(f"{where} has too few or too many signatures", "missing_signature")
    if closure.condition is not None:
        check_condition(closure.condition, extra)
    return closure.keys, signatures[::-1], leaf.hash
