import enum
import json
from dataclasses import field, make_dataclass

import pytest

from arknode.messages.codec import Record
from tests.messages import schema

pytestmark = pytest.mark.rule("A11")
A, B = ("a", int), ("b", str)


def shape(*fields, version=1, **members):
    members |= {"TAG": "example", "VERSION": version}
    return schema.describe([make_dataclass("Example", fields, bases=(Record,), namespace=members)])


def test_stored_records_stay_readable():
    snapshot = json.loads(schema.SNAPSHOT.read_text())
    assert "runtime.mail" in snapshot
    assert list(schema.breaks(snapshot, schema.current())) == []


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({}, "is gone"),
        (shape(A), "lost a field"),
        (shape(B, A), "had 'a: int' where it has 'b: str'"),
        (shape(A, ("b", bytes)), "where it has 'b: bytes'"),
        (shape(A, B, ("c", int)), "no default"),
        (shape(A, version=2), "no upgrade"),
    ],
)
def test_incompatible_change_is_caught(changed, reason):
    assert reason in next(schema.breaks(shape(A, B), changed))


@pytest.mark.parametrize(
    "changed",
    [
        shape(A, B, ("c", int, field(default=0))),
        shape(A, (*B, field(default=""))),
        shape(B, version=2, upgrade=classmethod(lambda cls, version, fields: fields[1:])),
        {**shape(A, B), "another": {}},
    ],
)
def test_addition_passes(changed):
    assert list(schema.breaks(shape(A, B), changed)) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (enum.StrEnum("Inner", "x y"), enum.StrEnum("Inner", "x")),
        (make_dataclass("Inner", [A, B]), make_dataclass("Inner", [A])),
    ],
)
def test_change_inside_a_field_is_caught(old, new):
    before, after = shape(("inner", tuple[old, ...])), shape(("inner", tuple[new, ...]))
    assert "Inner lost" in next(schema.breaks(before, after))


def test_a_union_of_records_may_grow_and_not_shrink():
    x, y = (
        make_dataclass(tag, [], bases=(Record,), namespace={"TAG": tag, "VERSION": 1})
        for tag in "xy"
    )
    narrow, wide = shape(("a", x | None)), shape(("a", x | y | None))
    assert list(schema.breaks(narrow, wide)) == []
    assert "where it has 'a: None | x'" in next(schema.breaks(wide, {**wide, **narrow}))
