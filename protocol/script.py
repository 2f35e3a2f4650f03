"""Bitcoin script: opcodes, pushes, numbers and the standard output forms."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from .encoding import Reader
from .errors import DecodeError, ScriptError

OP_PUSHDATA1, OP_PUSHDATA2, OP_PUSHDATA4 = 0x4C, 0x4D, 0x4E
OP_1, OP_16 = 0x51, 0x60
OP_VERIFY, OP_RETURN, OP_DROP = 0x69, 0x6A, 0x75
OP_NUMEQUAL = 0x9C
OP_CHECKSIG, OP_CHECKSIGVERIFY, OP_CHECKSIGADD = 0xAC, 0xAD, 0xBA
OP_CHECKLOCKTIMEVERIFY, OP_CHECKSEQUENCEVERIFY = 0xB1, 0xB2
SIGNATURE_OPCODES = frozenset({OP_CHECKSIG, OP_CHECKSIGVERIFY, OP_CHECKSIGADD})

MAX_SCRIPT_BYTES = 10_000


@dataclass(frozen=True, slots=True)
class Op:
    """One instruction, and where in its script it starts."""

    code: int
    data: bytes
    offset: int

    @property
    def number(self) -> int:
        """The non-negative number that it pushes."""
        if OP_1 <= self.code <= OP_16:
            return self.code - OP_1 + 1
        if self.code > OP_PUSHDATA4:
            raise ScriptError(f"opcode {self.code:#x} stands where a number belongs")
        return decode_number(self.data)


def operations(script: bytes) -> Iterator[Op]:
    if len(script) > MAX_SCRIPT_BYTES:
        raise ScriptError(f"the script is longer than {MAX_SCRIPT_BYTES} bytes")
    reader = Reader(script, "script")
    while reader.remaining:
        offset = len(script) - reader.remaining
        code = reader.read(1)[0]
        size = code if code < OP_PUSHDATA1 else 0
        if OP_PUSHDATA1 <= code <= OP_PUSHDATA4:
            size = int.from_bytes(reader.read(1 << code - OP_PUSHDATA1), "little")
        yield Op(code, reader.read(size), offset)


@lru_cache(maxsize=512)  # Asked several times for each signature, of the same few leaves.
def signing_keys(script: bytes) -> tuple[bytes, ...]:
    """The x-only keys that a tapscript checks signatures against, in order."""
    return tuple(
        key.data
        for key, check in pairwise(operations(script))
        if check.code in SIGNATURE_OPCODES and len(key.data) == 32
    )


def push(data: bytes) -> bytes:
    if len(data) < OP_PUSHDATA1:
        return bytes([len(data)]) + data
    if len(data) <= 0xFF:
        return bytes([OP_PUSHDATA1, len(data)]) + data
    return bytes([OP_PUSHDATA2]) + len(data).to_bytes(2, "little") + data


def push_number(number: int) -> bytes:
    return bytes([OP_1 + number - 1]) if 1 <= number <= 16 else push(encode_number(number))


def encode_number(number: int) -> bytes:
    """A non-negative script number; the top bit is a sign, so it is kept clear."""
    return number.to_bytes(number.bit_length() // 8 + 1, "little") if number else b""


def decode_number(data: bytes) -> int:
    if len(data) > 5 or (data and data[-1] & 0x80):
        raise DecodeError("a script number is negative or too large")
    return int.from_bytes(data, "little")


def p2tr(output_key: bytes) -> bytes:
    return b"\x51\x20" + output_key


def is_p2tr(script: bytes) -> bool:
    return len(script) == 34 and script.startswith(b"\x51\x20")


def is_op_return(script: bytes) -> bool:
    return script[:1] == bytes([OP_RETURN])


def taproot_key(script: bytes) -> bytes:
    """The output key of a P2TR script."""
    if not is_p2tr(script):
        raise ScriptError(f"{script.hex():.80} is not a taproot output", "not_taproot")
    return script[2:]


def subdust_script(script: bytes) -> bytes:
    """What stands in for a P2TR script when the amount is too small ever to go on chain."""
    return b"\x6a\x20" + taproot_key(script)


def is_subdust(script: bytes) -> bool:
    return len(script) == 34 and script.startswith(b"\x6a\x20")


def owner_script(script: bytes) -> bytes:
    """The P2TR script under which an output is indexed, be it sub-dust or not."""
    return p2tr(script[2:]) if is_subdust(script) else script
