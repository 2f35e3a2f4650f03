"""Immutable Bitcoin transactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .encoding import Reader, compact_size, encode_stack, from_hex, sha256, sized, uint32
from .errors import DecodeError, ProtocolError
from .outpoint import Outpoint

MAX_MONEY = 21_000_000 * 100_000_000
MAX_TX_BYTES = 4_000_000
SEQUENCE_FINAL = 0xFFFFFFFF
SEQUENCE_LOCKTIME = 0xFFFFFFFE  # The highest sequence under which a locktime counts.
LOCKTIME_THRESHOLD = 500_000_000  # From here on a locktime is a Unix time, not a height.
TRUC_VERSION = 3

_SEGWIT_MARKER = b"\x00\x01"
_RECALLED, _RECALLED_BYTES = 2_048, 4_096


@dataclass(frozen=True, slots=True)
class TxOut:
    amount: int
    script: bytes

    def __post_init__(self) -> None:
        if not 0 <= self.amount <= MAX_MONEY:
            raise ProtocolError(f"{self.amount} sats is not a possible amount", "invalid_amount")

    @classmethod
    def parse(cls, data: bytes) -> "TxOut":
        reader = Reader(data, "output")
        output = cls(reader.number(8), reader.sized())
        reader.finish()
        return output

    def serialize(self) -> bytes:
        return self.amount.to_bytes(8, "little") + sized(self.script)


ANCHOR = TxOut(0, bytes.fromhex("51024e73"))
"""The pay-to-anchor output, through which anyone can pay for a zero-fee transaction."""


def total(outputs: Iterable[TxOut]) -> int:
    return sum(output.amount for output in outputs)


@dataclass(frozen=True, slots=True)
class TxIn:
    outpoint: Outpoint
    sequence: int = SEQUENCE_FINAL
    witness: tuple[bytes, ...] = ()
    script_sig: bytes = b""


@dataclass(frozen=True, slots=True)
class Tx:
    version: int
    inputs: tuple[TxIn, ...]
    outputs: tuple[TxOut, ...]
    locktime: int = 0
    _txid: str | None = field(default=None, init=False, compare=False, repr=False)
    _raw: bytes | None = field(default=None, init=False, compare=False, repr=False)
    _weight: int | None = field(default=None, init=False, compare=False, repr=False)

    @classmethod
    def parse(cls, data: bytes) -> "Tx":
        if len(data) > MAX_TX_BYTES:
            raise DecodeError("the transaction is larger than a block")
        return _recent.get(data := bytes(data)) or _parse(data).recalled()

    @classmethod
    def from_hex(cls, text: str) -> "Tx":
        if len(text) > 2 * MAX_TX_BYTES:
            raise DecodeError("the transaction is larger than a block")
        return cls.parse(from_hex(text, "the transaction"))

    def recalled(self) -> "Tx":
        """Itself, noted so that its bytes need no parsing when they are soon read again."""
        if len(raw := self.serialize()) <= _RECALLED_BYTES:
            if len(_recent) >= _RECALLED:
                _recent.clear()
            _recent[raw] = self
        return self

    def serialize(self, *, witness: bool = True) -> bytes:
        if not witness and self.has_witness:
            return self._write(False)
        if (raw := self._raw) is None:
            object.__setattr__(self, "_raw", raw := self._write(self.has_witness))
        return raw

    def _write(self, witness: bool) -> bytes:
        parts = [uint32(self.version), _SEGWIT_MARKER * witness, compact_size(len(self.inputs))]
        for txin in self.inputs:
            parts += txin.outpoint.serialize(), sized(txin.script_sig), uint32(txin.sequence)
        parts += compact_size(len(self.outputs)), *map(TxOut.serialize, self.outputs)
        if witness:
            parts += (encode_stack(txin.witness) for txin in self.inputs)
        return b"".join(parts) + uint32(self.locktime)

    def hex(self) -> str:
        return self.serialize().hex()

    @property
    def txid(self) -> str:
        if (txid := self._txid) is None:
            object.__setattr__(self, "_txid", txid := _hash_id(self.serialize(witness=False)))
        return txid

    @property
    def wtxid(self) -> str:
        return _hash_id(self.serialize())

    @property
    def has_witness(self) -> bool:
        return any(txin.witness for txin in self.inputs)

    @property
    def weight(self) -> int:
        if (weight := self._weight) is None:
            witnesses = [encode_stack(txin.witness) for txin in self.inputs]
            light = len(_SEGWIT_MARKER) + sum(map(len, witnesses)) if self.has_witness else 0
            object.__setattr__(self, "_weight", weight := 4 * len(self.serialize()) - 3 * light)
        return weight

    @property
    def vsize(self) -> int:
        return (self.weight + 3) // 4

    def outpoint(self, vout: int) -> Outpoint:
        return Outpoint.of(self.txid, vout)

    def output(self, vout: int) -> TxOut:
        """The output at an index that another party chose."""
        if not 0 <= vout < len(self.outputs):
            raise ProtocolError(f"transaction {self.txid} has no output {vout}", "no_such_output")
        return self.outputs[vout]

    def with_witnesses(self, witnesses: Sequence[tuple[bytes, ...]]) -> "Tx":
        """The same transaction with one new witness for each input."""
        pairs = zip(self.inputs, witnesses, strict=True)
        inputs = tuple(TxIn(old.outpoint, old.sequence, new, old.script_sig) for old, new in pairs)
        tx = Tx(self.version, inputs, self.outputs, self.locktime)
        object.__setattr__(tx, "_txid", self._txid)
        return tx


_recent: dict[bytes, Tx] = {}
"""A payment's transactions come back in each PSBT, and are read again for their coins."""


def _parse(data: bytes) -> Tx:
    """Only the canonical encoding: no node would relay padded lengths or empty witnesses."""
    reader = Reader(data, "transaction")
    version, is_segwit = reader.number(4), data[4:5] == _SEGWIT_MARKER[:1]
    if is_segwit and reader.read(2) != _SEGWIT_MARKER:
        raise DecodeError("not a transaction: its segwit marker is wrong")
    start = len(data) - reader.remaining
    heads = [
        (Outpoint.parse(reader.read(36)), reader.sized(), reader.number(4))
        for _ in range(reader.size())
    ]
    outputs = tuple([TxOut(reader.number(8), reader.sized()) for _ in range(reader.size())])
    body = data[start : len(data) - reader.remaining]
    inputs = [
        TxIn(outpoint, sequence, reader.stack() if is_segwit else (), script_sig)
        for outpoint, script_sig, sequence in heads
    ]
    tx = Tx(version, tuple(inputs), outputs, reader.number(4))
    reader.finish()
    if is_segwit and not tx.has_witness:
        raise DecodeError("the transaction is not in its canonical encoding")
    object.__setattr__(tx, "_txid", _hash_id(data[:4] + body + data[-4:]))
    object.__setattr__(tx, "_raw", data)
    return tx


def _hash_id(data: bytes) -> str:
    return sha256(sha256(data))[::-1].hex()
