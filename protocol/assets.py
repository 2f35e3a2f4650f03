"""The asset packet: which inputs of a transaction hand which assets to which of its outputs.

It travels in the extension output, an `OP_RETURN "ARK"` worth nothing. Only the operator enforces
it; Bitcoin knows nothing of it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import starmap
from typing import TypeVar

from .encoding import Reader
from .errors import DecodeError
from .outpoint import parse_txid
from .script import OP_PUSHDATA1, OP_PUSHDATA4, OP_RETURN, is_op_return, push
from .tx import Tx, TxOut

T = TypeVar("T")

Assets = Mapping[str, int]
"""What one coin carries: an amount for each asset id."""

MAX_ASSET_AMOUNT = 2**64 - 1
MAX_ENTRIES = 1_000  # Of groups in a packet, and of each list in a group.

_MAX_INDEX = 0xFFFF
_PACKET_WEIGHT, _GROUP_WEIGHT = 28, 180
_MAGIC, _ASSET_RECORD = b"ARK", 0
_HAS_ID, _HAS_CONTROL, _HAS_METADATA = 1, 2, 4
_LOCAL, _FROM_INTENT = 1, 2
_BY_ID, _BY_GROUP = 1, 2
_ASSET_ID = re.compile(r"[0-9a-f]{68}")
_NULL_TXID = "00" * 32


@dataclass(frozen=True, slots=True)
class AssetInput:
    vin: int
    amount: int
    intent_txid: str | None = None
    """Set in a batch leaf, whose assets come from an intent proof and not from its own input."""


@dataclass(frozen=True, slots=True)
class AssetOutput:
    vout: int
    amount: int


@dataclass(frozen=True, slots=True)
class AssetGroup:
    """The moves of one asset. What the outputs leave of the inputs is burnt."""

    asset_id: str | None
    """None issues a new asset, which is named after the transaction and this group's index."""
    inputs: tuple[AssetInput, ...] = ()
    outputs: tuple[AssetOutput, ...] = ()
    control: str | int | None = None
    """The asset whose holder may issue more of a new one: its id, or the index of its group."""
    metadata: tuple[tuple[bytes, bytes], ...] = ()


Packet = tuple[AssetGroup, ...]


def asset_id(txid: str, group: int) -> str:
    """The id of what this group of this transaction issues."""
    return parse_asset_id(parse_txid(txid) + _index(group).hex())


def parse_asset_id(text: str) -> str:
    """Return an asset id in its one spelling: lower-case hex."""
    spelt = text.lower() if isinstance(text, str) else ""
    if not _ASSET_ID.fullmatch(spelt) or spelt.startswith(_NULL_TXID):
        message = f"{text!r:.90} is not an asset id (a txid and a group index, in 68 hex digits)"
        raise DecodeError(message, "invalid_asset_id")
    return spelt


def carrying_output(inputs: Mapping[int, Assets], vout: int | Mapping[int, int]) -> TxOut | None:
    """The output that moves every asset of these inputs to output `vout`; None if they have none.

    `inputs` is by input index, and `vout` can be too. In an intent proof the coins start at 1.
    """
    sources: dict[str, list[AssetInput]] = {}
    for vin, assets in sorted(inputs.items()):
        for name, amount in assets.items():
            sources.setdefault(parse_asset_id(name), []).append(AssetInput(vin, amount))
    groups = []
    for name, ins in sorted(sources.items()):
        given = Counter[int]()
        for each in ins:
            given[vout if isinstance(vout, int) else vout[each.vin]] += each.amount
        groups.append(AssetGroup(name, tuple(ins), tuple(starmap(AssetOutput, given.items()))))
    return packet_output(groups) if groups else None


def moving_output(inputs: Sequence[Assets], outputs: Sequence[Assets], burnt: Assets) -> TxOut:
    """The packet of a payment, from what each input carries and each output gets.

    The operator would burn any difference in silence, so all of it must be named in `burnt`.
    """
    groups = []
    for name in sorted({name for each in (*inputs, *outputs, burnt) for name in each}):
        ins = tuple(AssetInput(vin, it[name]) for vin, it in enumerate(inputs) if name in it)
        outs = tuple(AssetOutput(vout, it[name]) for vout, it in enumerate(outputs) if name in it)
        if sum(each.amount for each in ins) != sum(e.amount for e in outs) + burnt.get(name, 0):
            raise _invalid(f"does not account for every unit of {name}")
        groups.append(AssetGroup(name, ins, outs))
    return packet_output(groups)


def most_per_coin(max_weight: int) -> int:
    """How many assets arkd lets one coin carry: what would fill half of a transaction."""
    return max(0, (max_weight // 2 - _PACKET_WEIGHT) // _GROUP_WEIGHT)


def leaf_output(output: TxOut, intent_txid: str) -> TxOut:
    """What the operator puts into the batch leaf for this extension output of an intent proof.

    It follows the leaf's coins. The packet keeps its `vout`s although the leaf has no on-chain
    outputs, so an output that gets assets must come before all of those in the proof.
    """
    records = read_extension(output.script)
    if _ASSET_RECORD in records:
        packet = leaf_packet(decode_packet(records[_ASSET_RECORD]), intent_txid)
        records[_ASSET_RECORD] = _listed(packet, _encode_group)
    return extension_output(records)


def leaf_packet(packet: Packet, intent_txid: str) -> Packet:
    source = (AssetInput(0, 0, parse_txid(intent_txid)),)
    return tuple(replace(group, inputs=source) for group in packet)


def output_assets(tx: Tx, vout: int) -> dict[str, int]:
    """The assets that the transaction's packet gives to one of its outputs."""
    return assets_by_output(packet_of(tx), tx.txid).get(vout, {})


def given_to(tx: Tx, vout: int) -> tuple[tuple[str, int], ...]:
    """The same, by id. An operator that let a malformed packet pass knows no assets."""
    try:
        return tuple(sorted(output_assets(tx, vout).items()))
    except DecodeError:
        return ()


def taken_from(tx: Tx, vin: int) -> tuple[tuple[str, int], ...]:
    """What the transaction's packet says that one of its inputs carries, by id."""
    entries = ((group.asset_id or "", each) for group in packet_of(tx) for each in group.inputs)
    return tuple(sorted((name, each.amount) for name, each in entries if each.vin == vin))


def issuance_of(tx: Tx, name: str) -> AssetGroup | None:
    """The group that issued this asset, if that is in this transaction."""
    issued = ((index, each) for index, each in enumerate(packet_of(tx)) if each.asset_id is None)
    return next((each for index, each in issued if asset_id(tx.txid, index) == name), None)


def assets_by_output(packet: Packet, txid: str) -> dict[int, dict[str, int]]:
    given: dict[int, dict[str, int]] = {}
    for index, group in enumerate(packet):
        name = group.asset_id or asset_id(txid, index)
        for output in group.outputs:
            given.setdefault(output.vout, {})[name] = output.amount
    return given


def packet_of(tx: Tx) -> Packet:
    """The packet in its first extension output, or no groups. A malformed one is an error."""
    script = next((each.script for each in tx.outputs if is_extension(each.script)), None)
    data = None if script is None else read_extension(script).get(_ASSET_RECORD)
    return () if data is None else decode_packet(data)


def only_packet(script: bytes) -> Packet:
    """The packet of an extension output that holds nothing else, in the one way to write it."""
    packet = decode_packet(read_extension(script).get(_ASSET_RECORD, b""))
    if packet_output(packet).script != script:
        raise _invalid("comes with other data")
    return packet


def packet_output(groups: Sequence[AssetGroup]) -> TxOut:
    return extension_output({_ASSET_RECORD: encode_packet(groups)})


def is_extension(script: bytes) -> bool:
    return _pushed(script).startswith(_MAGIC)


def extension_output(records: Mapping[int, bytes]) -> TxOut:
    data = _MAGIC + b"".join(bytes([kind]) + _sized(body) for kind, body in records.items())
    if len(data) > _MAX_INDEX:
        raise _invalid(f"takes {len(data)} bytes, more than any transaction may carry")
    return TxOut(0, bytes([OP_RETURN]) + push(data))


def read_extension(script: bytes) -> dict[int, bytes]:
    """The records of an extension output by type, in order. Only the asset packet is understood."""
    if not is_extension(script):
        raise DecodeError("the output is not an Ark extension", "invalid_asset_packet")
    reader = Reader(_pushed(script)[len(_MAGIC) :], "extension output")
    records: dict[int, bytes] = {}
    while reader.remaining or not records:
        kind = reader.read(1)[0]
        if kind in records:
            message = f"the extension output has two records of type {kind}"
            raise DecodeError(message, "invalid_asset_packet")
        records[kind] = reader.read(_read_number(reader))
    return records


def encode_packet(groups: Sequence[AssetGroup]) -> bytes:
    _check_packet(groups)
    return _listed(groups, _encode_group)


@lru_cache(maxsize=64)  # It is read at each change of each coin that it gives to.
def decode_packet(data: bytes) -> Packet:
    reader = Reader(data, "asset packet")
    groups = _read_list(reader, _read_group)
    reader.finish()
    _check_packet(groups)
    return groups


def encode_metadata(pairs: Sequence[tuple[bytes, bytes]]) -> bytes:
    return _listed(pairs, lambda pair: b"".join(map(_sized, pair)))


def decode_metadata(data: bytes) -> tuple[tuple[bytes, bytes], ...]:
    reader = Reader(data, "asset metadata")
    pairs = _read_list(reader, _read_pair)
    reader.finish()
    return pairs


def _invalid(problem: str) -> DecodeError:
    return DecodeError(f"the asset packet {problem}", "invalid_asset_packet")


def _check_packet(groups: Sequence[AssetGroup]) -> None:
    if not groups:
        raise _invalid("has no group")
    if _repeats(parse_asset_id(each.asset_id) for each in groups if each.asset_id is not None):
        raise _invalid("has two groups for one asset")
    for index, group in enumerate(groups):
        issues, control = group.asset_id is None, group.control
        problems = {
            "issues nothing": issues and not (group.inputs or group.outputs),
            "issues an asset and has inputs": issues and bool(group.inputs),
            "names a control asset but issues none": not issues and control is not None,
            "is controlled by a missing group": isinstance(control, int) and control >= len(groups),
            "lists an input twice": _repeats(each.vin for each in group.inputs),
            "mixes kinds of input": len({not each.intent_txid for each in group.inputs}) > 1,
            "names no intent": any(each.intent_txid == _NULL_TXID for each in group.inputs),
            "lists an output twice": _repeats(each.vout for each in group.outputs),
            "gives an output nothing": not all(each.amount for each in group.outputs),
            "has an empty metadata key or value": not all(map(all, group.metadata)),
        }
        for problem, found in problems.items():
            if found:
                raise _invalid(f"is invalid: group {index} {problem}")


def _repeats(values: Iterable[object]) -> bool:
    listed = list(values)
    return len(set(listed)) < len(listed)


def _encode_group(group: AssetGroup) -> bytes:
    flags, fields = 0, b""
    if group.asset_id is not None:
        flags, fields = _HAS_ID, bytes.fromhex(group.asset_id)
    if isinstance(group.control, str):
        flags |= _HAS_CONTROL
        fields += bytes([_BY_ID]) + bytes.fromhex(parse_asset_id(group.control))
    elif group.control is not None:
        flags |= _HAS_CONTROL
        fields += bytes([_BY_GROUP]) + _index(group.control)
    if group.metadata:
        flags |= _HAS_METADATA
        fields += encode_metadata(group.metadata)
    moves = _listed(group.inputs, _encode_input) + _listed(group.outputs, _encode_output)
    return bytes([flags]) + fields + moves


def _encode_input(entry: AssetInput) -> bytes:
    kind = bytes([_LOCAL])
    if entry.intent_txid is not None:
        kind = bytes([_FROM_INTENT]) + bytes.fromhex(parse_txid(entry.intent_txid))
    return kind + _index(entry.vin) + _number(entry.amount)


def _encode_output(entry: AssetOutput) -> bytes:
    return bytes([_LOCAL]) + _index(entry.vout) + _number(entry.amount)


def _read_group(reader: Reader) -> AssetGroup:
    flags = reader.read(1)[0]  # arkd ignores the bits that it does not know.
    name = _read_id(reader) if flags & _HAS_ID else None
    control: str | int | None = None
    if flags & _HAS_CONTROL:
        by_id = _read_kind(reader, "control asset", _BY_ID, _BY_GROUP) == _BY_ID
        control = _read_id(reader) if by_id else _read_index(reader)
    metadata = _read_list(reader, _read_pair) if flags & _HAS_METADATA else ()
    inputs = _read_list(reader, _read_input)
    return AssetGroup(name, inputs, _read_list(reader, _read_output), control, metadata)


def _read_input(reader: Reader) -> AssetInput:
    local = _read_kind(reader, "input", _LOCAL, _FROM_INTENT) == _LOCAL
    txid = None if local else reader.read(32).hex()
    return AssetInput(_read_index(reader), _read_number(reader), txid)


def _read_output(reader: Reader) -> AssetOutput:
    _read_kind(reader, "output", _LOCAL)
    return AssetOutput(_read_index(reader), _read_number(reader))


def _read_pair(reader: Reader) -> tuple[bytes, bytes]:
    return reader.read(_read_number(reader)), reader.read(_read_number(reader))


def _read_id(reader: Reader) -> str:
    return parse_asset_id(reader.read(34).hex())


def _read_kind(reader: Reader, what: str, *known: int) -> int:
    if (kind := reader.read(1)[0]) not in known:
        raise _invalid(f"has an unknown type of {what}: {kind}")
    return kind


def _read_list(reader: Reader, read: Callable[[Reader], T]) -> tuple[T, ...]:
    return tuple(read(reader) for _ in range(_counted(_read_number(reader))))


def _listed(entries: Sequence[T], encode: Callable[[T], bytes]) -> bytes:
    return _number(_counted(len(entries))) + b"".join(map(encode, entries))


def _counted(count: int) -> int:
    if count > MAX_ENTRIES:
        raise _invalid(f"has a list of {count} entries, and at most {MAX_ENTRIES} are allowed")
    return count


def _read_index(reader: Reader) -> int:
    return int.from_bytes(reader.read(2), "little")


def _index(index: int) -> bytes:
    if not 0 <= index <= _MAX_INDEX:
        raise _invalid(f"cannot hold the index {index}")
    return index.to_bytes(2, "little")


def _read_number(reader: Reader) -> int:
    """LEB128. Padding is accepted, as arkd accepts it in records that it does not understand."""
    number = 0
    for shift in range(0, 70, 7):
        byte = reader.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80 and number <= MAX_ASSET_AMOUNT:
            return number
    raise _invalid("holds a number of more than 64 bits")


def _number(number: int) -> bytes:
    if not 0 <= number <= MAX_ASSET_AMOUNT:
        raise _invalid(f"cannot hold the amount {number}")
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _pushed(script: bytes) -> bytes:
    """The first push after an OP_RETURN, or nothing. As in arkd, whatever follows is ignored."""
    if not is_op_return(script) or len(script) < 2 or script[1] > OP_PUSHDATA4:
        return b""
    start, size = 2, script[1]
    if size >= OP_PUSHDATA1:
        start += 1 << size - OP_PUSHDATA1
        size = int.from_bytes(script[2:start], "little")
    return script[start : start + size] if start + size <= len(script) else b""
