"""The condition of a closure: which opcodes it may hold, and whether a witness meets it.

Only straight-line hash locks are evaluated. Any other condition is refused, never assumed true.
"""

import hashlib
from collections.abc import Callable, Sequence

from .embit_bridge import ripemd160
from .encoding import sha256
from .errors import ScriptError
from .script import OP_1, OP_16, OP_PUSHDATA4, OP_VERIFY, encode_number, operations

_MAX_ITEM_BYTES = 520
_MAX_STACK_ITEMS = 500  # Half of Bitcoin's limit: the closure's signatures lie underneath.
_OP_EQUALVERIFY = 0x88
# BIP342: a tapscript that holds one of these can be spent by anyone.
_SUCCESS = {80, 98, *range(126, 130), *range(131, 135), 137, 138, 141, 142}
_SUCCESS |= {*range(149, 154), *range(187, 255)}
_SIGNATURES_AND_TIMELOCKS = {*range(0xAC, 0xB0), 0xBA, 0xB1, 0xB2}
_FORBIDDEN = frozenset({OP_VERIFY, *_SIGNATURES_AND_TIMELOCKS, *_SUCCESS})

# Opcode: how many items it takes from the stack, and what it puts back.
_OPERATIONS: dict[int, tuple[int, Callable[..., list[bytes]]]] = {
    0x75: (1, lambda a: []),  # DROP
    0x76: (1, lambda a: [a, a]),  # DUP
    0x7C: (2, lambda a, b: [b, a]),  # SWAP
    0x82: (1, lambda a: [a, encode_number(len(a))]),  # SIZE
    0x87: (2, lambda a, b: [encode_number(a == b)]),  # EQUAL
    _OP_EQUALVERIFY: (2, lambda a, b: [encode_number(a == b)]),
    0xA6: (1, lambda a: [ripemd160(a)]),
    0xA7: (1, lambda a: [hashlib.sha1(a).digest()]),
    0xA8: (1, lambda a: [sha256(a)]),
    0xA9: (1, lambda a: [ripemd160(sha256(a))]),
    0xAA: (1, lambda a: [sha256(sha256(a))]),
}


def check_opcodes(condition: bytes) -> None:
    if not condition:
        raise ScriptError("a condition cannot be empty")
    for op in operations(condition):
        if op.code in _FORBIDDEN:
            raise ScriptError(f"a condition may not hold opcode {op.code:#x}")


def check_condition(condition: bytes, witness: Sequence[bytes]) -> None:
    """Raise unless the condition uses up the witness and leaves a true value."""
    unmet = ScriptError("the witness does not meet the leaf's condition", "condition_not_met")
    stack = list(witness)
    for op in operations(condition):
        if len(stack) > _MAX_STACK_ITEMS or any(len(i) > _MAX_ITEM_BYTES for i in stack[-2:]):
            raise unmet
        if op.code <= OP_PUSHDATA4:
            stack.append(op.data)
        elif OP_1 <= op.code <= OP_16:
            stack.append(encode_number(op.number))
        elif op.code in _OPERATIONS:
            count, apply = _OPERATIONS[op.code]
            if len(stack) < count:
                raise unmet
            stack[-count:] = apply(*stack[-count:])
            if op.code == _OP_EQUALVERIFY and not stack.pop():
                raise unmet
        else:
            message = f"cannot evaluate a condition that holds opcode {op.code:#x}"
            raise ScriptError(message, "unsupported_condition")
    if len(stack) != 1 or len(stack[0]) > _MAX_ITEM_BYTES or not _is_true(stack[0]):
        raise unmet


def _is_true(item: bytes) -> bool:
    """Zero and negative zero are false, at any length."""
    return any(item[:-1]) or item[-1:] not in (b"", b"\x00", b"\x80")
