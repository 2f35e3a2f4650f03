import contextlib
import enum
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.messages import errors
from arknode.messages.codec import (
    MAX_BYTES,
    CodecError,
    Record,
    UnknownTag,
    check_fields,
    decode,
    encode,
    recall,
    record,
)
from arknode.messages.runtime import Problem
from tests.messages import schema

pytestmark = pytest.mark.rule("A11")
quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)


class Colour(enum.StrEnum):
    RED = "red"


class Name(str):
    def __new__(cls, text):
        if not text:
            raise RuntimeError("a name cannot be empty")
        return super().__new__(cls, text)


@dataclass(frozen=True)
class Point:
    x: int
    y: int = field(default=0, kw_only=True)


@record("test.leaf")
class Leaf(Record):
    number: int
    added: str = "default"


@record("test.everything")
class Everything(Record):
    data: bytes = b""
    flag: bool = False
    ratio: float = 0.0
    colour: Colour = Colour.RED
    name: Name | None = None
    points: tuple[Point, ...] = ()
    pair: tuple[int, str] = (0, "")
    table: Mapping[int, tuple[bytes, ...]] = field(default_factory=dict)
    either: Leaf | Problem | None = None
    anything: Record | None = None


@record("test.renewed", version=2)
class Renewed(Record):
    sats: int

    @classmethod
    def upgrade(cls, version, fields):
        return [int(fields[0])]


INTEGERS = st.integers(-(2**63), 2**64 - 1)
LEAVES = st.builds(Leaf, INTEGERS, st.text(max_size=5))
RECORDS = st.builds(
    Everything,
    st.binary(),
    st.booleans(),
    st.floats(allow_nan=False),
    st.just(Colour.RED),
    st.none() | st.text(min_size=1, max_size=5).map(Name),
    st.lists(st.builds(Point, INTEGERS, y=INTEGERS), max_size=3).map(tuple),
    st.tuples(INTEGERS, st.text(max_size=5)),
    st.dictionaries(INTEGERS, st.lists(st.binary(), max_size=2).map(tuple), max_size=2),
    st.none() | LEAVES,
    st.none() | LEAVES | st.just(Everything()),
)
JUNK = st.recursive(
    st.none() | st.booleans() | INTEGERS | st.sampled_from(["", "red", "test.leaf", b"", 0.5, {}]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@quick
@given(RECORDS, st.data())
def test_record_comes_back_equal_and_no_prefix_of_it_does(value, data):
    encoded = encode(value)
    assert decode(encoded, Everything) == value
    with pytest.raises(CodecError):
        decode(encoded[: data.draw(st.integers(0, len(encoded) - 1))], Record)


@quick
@given(st.integers(0, 11), JUNK)
def test_any_damaged_field_is_refused_or_read_as_a_sound_record(position, junk):
    raw = msgpack.unpackb(encode(Everything()))
    raw[position] = junk
    value = Everything()
    with contextlib.suppress(CodecError):
        value = decode(msgpack.packb(raw), Record)
    assert decode(encode(value), Record) == value


def test_bytes_on_disk_are_fixed():
    assert encode(Leaf(7, "x")) == b"\x94\xa9test.leaf\x01\x07\xa1x"


def test_older_records_are_read():
    assert decode(msgpack.packb(["test.leaf", 1, 7]), Leaf) == Leaf(7, "default")
    assert decode(msgpack.packb(["test.renewed", 1, "21"]), Renewed) == Renewed(21)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (msgpack.packb(["test.leaf", 2, 7]), "newer release"),
        (msgpack.packb(["test.leaf", 1, 7, "x", "extra"]), "newer release"),
        (msgpack.packb(["test.leaf", 1]), "missing"),
        (msgpack.packb(["test.leaf", 1, True]), "Leaf.number takes int"),
        (msgpack.packb(["test.unknown", 1]), "unknown tag"),
        (msgpack.packb(["test.everything", 1, b"", False, 0, "red", ""]), "cannot be empty"),
        (encode(Problem("a", "b")), "expected Leaf"),
        (encode(Leaf(1)) + b"\0", "extra data"),
        (b"\xdd\xff\xff\xff\xff", "exceeds"),
        (b"\xc6\xff\xff\xff\xff", "cannot read"),
        (b"\x91" * 100_000, "cannot read"),
    ],
    ids=range(11),
)
def test_unreadable_bytes_are_refused_with_the_reason(data, reason):
    with pytest.raises(CodecError, match=reason) as caught:
        decode(data, Leaf)
    assert isinstance(caught.value, UnknownTag) == (reason == "unknown tag")


class Untagged(Leaf):
    pass


@pytest.mark.parametrize(
    "change",
    [
        {"data": "text"},
        {"flag": 1},
        {"colour": "blue"},
        {"name": ""},
        {"points": [Point(1)]},
        {"points": (Point(2**64),)},
        {"pair": (1,)},
        {"pair": (1, "\ud800")},
        {"table": {"1": ()}},
        {"either": Everything()},
        {"anything": Point(1)},
        {"anything": Untagged(1)},
    ],
    ids=ascii,
)
def test_wrong_value_fails_when_written_and_spoils_no_later_one(change):
    with pytest.raises(CodecError):
        encode(replace(Everything(), **change))
    assert decode(encode(Leaf(1)), Leaf) == Leaf(1)


def test_map_whose_keys_could_not_be_read_back_is_never_written():
    with pytest.raises(CodecError, match="keys that cannot be stored"):

        @record("test.tuple_keys")
        class TupleKeys(Record):
            table: dict[tuple[int, int], int]


@dataclass(frozen=True)
class Basket:
    items: list[str]


@pytest.mark.parametrize(
    ("hint", "named"),
    [
        (list[int], r"Odd.value has a type that cannot be stored: list\[int\]\. Use"),
        ("set[int] | None", "Odd.value has a type"),
        (dict, "Odd.value has a type"),
        (tuple[()], "Odd.value has a type"),
        (int | str, "Odd.value: only tagged records"),
        (tuple[Basket, ...], "Basket.items has a type"),
    ],
    ids=range(6),
)
def test_field_that_cannot_be_stored_is_named_when_it_is_declared(hint, named):
    members = {"__annotations__": {"later": "NotYetDefined", "value": hint}, "__module__": __name__}
    with pytest.raises(CodecError, match=named):
        record("test.odd")(type("Odd", (Record,), members))
    with pytest.raises(UnknownTag):
        decode(msgpack.packb(["test.odd", 1]), Record)


def test_our_own_fields_can_all_be_stored():
    ours = schema.records()
    assert len(ours) > 100
    for cls in ours:
        check_fields(cls)


def test_size_is_bounded_both_ways():
    with pytest.raises(CodecError, match="over 100 bytes"):
        encode(Everything(bytes(100)), limit=100)
    with pytest.raises(CodecError, match="is over"):
        decode(bytes(MAX_BYTES + 1), Record)


def test_tag_has_one_owner():
    with pytest.raises(CodecError, match="already belongs"):
        record("test.leaf")(type("Rival", (Record,), {}))


def test_every_error_crosses_the_store_as_its_own_class():
    classes = [cls for cls in vars(errors).values() if hasattr(cls, "codes")]
    assert errors.Overloaded in classes
    for cls in classes:
        for code in cls.codes:
            error = decode(encode(Problem.of(cls("why", code))), Problem).error()
            assert (type(error), error.code, error.message) == (cls, code, "why")


def test_a_recalled_row_is_shared_only_while_it_is_small_and_is_still_checked():
    small, large = encode(Leaf(1)), encode(Leaf(1, "x" * 5_000))
    assert recall(small, Leaf) is recall(bytes(bytearray(small)), Leaf)
    assert recall(large, Leaf) == recall(large, Leaf)
    assert recall(large, Leaf) is not recall(large, Leaf)
    with pytest.raises(CodecError, match="expected Problem, found Leaf"):
        recall(small, Problem)


def test_a_recalled_row_takes_the_class_of_a_reloaded_module():
    def load():
        @record("test.reloaded")
        class Reloaded(Record):
            pass

        return Reloaded

    data = encode(load()())
    recall(data, Record)
    again = load()
    assert type(recall(data, Record)) is again
