"""Notes: an operator's bearer vouchers. Whoever knows the preimage can have the amount."""

import re
from dataclasses import dataclass, field

from .embit_bridge import bare_base58_decode, bare_base58_encode
from .encoding import sha256
from .errors import DecodeError
from .outpoint import Outpoint
from .psbt import PsbtInput
from .sighash import SIGHASH_ALL
from .taproot import TapTree
from .tx import TxIn, TxOut

PREFIX = "arknote"
MAX_AMOUNT = 0xFFFFFFFF
_TEXT = re.compile(rf"(?:[A-Za-z][\w+.-]{{0,63}}://)?{PREFIX}([1-9A-HJ-NP-Za-km-z]{{36,50}})")


@dataclass(frozen=True, slots=True)
class Note:
    preimage: bytes = field(repr=False)
    amount: int

    @classmethod
    def decode(cls, text: str) -> "Note":
        """No error quotes the text: one with a typing error is still nearly the secret."""
        found = _TEXT.fullmatch(text.strip()) if isinstance(text, str) else None
        payload = bare_base58_decode(found[1]) if found else b""
        if len(payload) != 36:
            message = (
                f"that is not a whole note, which is `{PREFIX}` and some 50 letters and digits"
            )
            raise DecodeError(message, "invalid_note")
        return cls(payload[:32], int.from_bytes(payload[32:], "big"))

    def encode(self) -> str:
        return PREFIX + bare_base58_encode(self.preimage + self.amount.to_bytes(4, "big"))

    @property
    def outpoint(self) -> Outpoint:
        """Where the operator lists it. It is made of the hash, so it is no secret."""
        return Outpoint.of(sha256(self.preimage)[::-1].hex(), 0)

    @property
    def output(self) -> TxOut:
        return TxOut(self.amount, note_tree(self.outpoint).output_script)

    def proof_input(self) -> tuple[TxIn, PsbtInput]:
        """For `assemble_proof`. Nothing signs that proof's outputs, so it is as secret as this."""
        tree = note_tree(self.outpoint)
        entry = PsbtInput(
            self.output,
            (tree.leaf(tree.scripts[0]),),
            sighash_type=SIGHASH_ALL,
            taptree=tree,
            condition=(self.preimage,),
        )
        return TxIn(self.outpoint), entry


def note_tree(outpoint: Outpoint) -> TapTree:
    """One leaf: OP_SHA256, the hash, OP_EQUAL."""
    return TapTree((b"\xa8\x20" + bytes.fromhex(outpoint.txid)[::-1] + b"\x87",))


def is_note_script(script: bytes) -> bool:
    return len(script) == 35 and script.startswith(b"\xa8\x20") and script.endswith(b"\x87")
