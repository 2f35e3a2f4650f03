"""The five kinds of leaf that Ark defines. Each ends in signatures by all of its keys."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from . import schnorr
from .condition import check_opcodes
from .delay import Delay
from .errors import ProtocolError, ScriptError
from .script import (
    OP_CHECKLOCKTIMEVERIFY,
    OP_CHECKSEQUENCEVERIFY,
    OP_CHECKSIG,
    OP_CHECKSIGADD,
    OP_CHECKSIGVERIFY,
    OP_DROP,
    OP_NUMEQUAL,
    OP_VERIFY,
    operations,
    push,
    push_number,
    signing_keys,
)
from .tx import SEQUENCE_FINAL, SEQUENCE_LOCKTIME


class ClosureKind(StrEnum):
    MULTISIG = "multisig"
    CLTV = "cltv"
    CONDITION = "condition"
    CSV = "csv"
    CONDITION_CSV = "condition_csv"


@dataclass(frozen=True, slots=True)
class Closure:
    """X-only keys that must all sign, after an optional condition and an optional timelock."""

    keys: tuple[bytes, ...]
    delay: Delay | None = None
    locktime: int | None = None
    condition: bytes | None = None
    checksigadd: bool = False

    def __post_init__(self) -> None:
        if not self.keys or any(len(key) != 32 for key in self.keys):
            raise ScriptError("a closure needs at least one key, each of 32 bytes")
        if self.locktime is not None:
            if self.delay is not None or self.condition is not None:
                raise ScriptError("a closure with a locktime takes no delay and no condition")
            if not 0 <= self.locktime <= 0xFFFFFFFF:
                raise ScriptError(f"{self.locktime} is not a possible locktime")
        if self.condition is not None:
            check_opcodes(self.condition)

    @classmethod
    def decode(cls, script: bytes) -> "Closure":
        """Read a leaf. Only the exact bytes that `script` would write are accepted."""
        return _decode(script)

    @property
    def script(self) -> bytes:
        script = b"" if self.condition is None else self.condition + bytes([OP_VERIFY])
        if self.locktime is not None:
            script += push_number(self.locktime) + bytes([OP_CHECKLOCKTIMEVERIFY, OP_DROP])
        if self.delay is not None:
            script += push_number(self.delay.sequence) + bytes([OP_CHECKSEQUENCEVERIFY, OP_DROP])
        pushes = [push(key) for key in self.keys]
        if not self.checksigadd:
            return script + bytes([OP_CHECKSIGVERIFY]).join(pushes) + bytes([OP_CHECKSIG])
        script += pushes[0] + bytes([OP_CHECKSIG])
        script += b"".join(key + bytes([OP_CHECKSIGADD]) for key in pushes[1:])
        return script + push_number(len(pushes)) + bytes([OP_NUMEQUAL])

    @property
    def kind(self) -> ClosureKind:
        if self.delay is not None:
            return ClosureKind.CSV if self.condition is None else ClosureKind.CONDITION_CSV
        if self.locktime is not None:
            return ClosureKind.CLTV
        return ClosureKind.MULTISIG if self.condition is None else ClosureKind.CONDITION

    @property
    def is_exit(self) -> bool:
        """Exit leaves wait out a delay on chain; the others are spent with the operator."""
        return self.delay is not None

    @property
    def sequence(self) -> int:
        """The sequence of an input that spends this leaf."""
        if self.delay is not None:
            return self.delay.sequence
        return SEQUENCE_FINAL if self.locktime is None else SEQUENCE_LOCKTIME


@lru_cache(maxsize=512)
def _decode(script: bytes) -> Closure:
    try:
        closure = _read(script)
    except ProtocolError as error:
        raise ScriptError(f"the leaf is not an Ark closure: {error}", "unknown_closure") from None
    if closure.script != script or not all(map(schnorr.is_public_key, closure.keys)):
        raise ScriptError("the leaf is not one of Ark's five closures", "unknown_closure")
    return closure


def _read(script: bytes) -> Closure:
    """Pick out the parts; the caller proves that they are the whole by writing them back."""
    ops = list(operations(script))
    condition = None
    for position, op in enumerate(ops):
        if op.code == OP_VERIFY:
            condition, ops = script[: op.offset], ops[position + 1 :]
            break
    lock = ops[1].code if len(ops) > 1 else None
    return Closure(
        signing_keys(script),
        Delay.from_sequence(ops[0].number) if lock == OP_CHECKSEQUENCEVERIFY else None,
        ops[0].number if lock == OP_CHECKLOCKTIMEVERIFY else None,
        condition,
        checksigadd=script.endswith(bytes([OP_NUMEQUAL])),
    )
