import dataclasses
import inspect
import pickle
from dataclasses import FrozenInstanceError, dataclass

import pytest

from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.codec import Record, decode, encode_row, forget_rows, recall, record
from arknode.messages.frozen import replace, speed_up
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut

COIN = f"{'ab' * 32}:1"


@record("test.frozen.row")
class Row(Record):
    at: Outpoint | None = None
    kind: Kind = Kind.SEND
    rate: float = 1.0
    name: str = ""
    counts: dict[str, int] | None = None


def test_quick_class_behaves_as_the_dataclass_did():
    speed_up(Action)
    action = Action("id", Kind.SEND, 5, label="rent")
    copy = replace(action, amount=-7, label="tax")
    assert (type(copy), action.amount, action.label) == (Action, 0, "rent")
    assert copy == dataclasses.replace(action, amount=-7, label="tax")
    assert action.skipped == {}
    assert action.skipped is not Action("id", Kind.SEND, 5).skipped
    assert copy == pickle.loads(pickle.dumps(copy))
    assert [*inspect.signature(Action).parameters] == [f.name for f in dataclasses.fields(Action)]
    for each in (action, copy):
        with pytest.raises(FrozenInstanceError):
            each.amount = 1
    with pytest.raises(AttributeError, match="amont"):
        replace(action, amont=1)
    with pytest.raises(TypeError, match=r"Action.*missing"):
        Action("id")


def test_quick_class_still_checks_its_fields():
    speed_up(TxOut)
    for make in (lambda: TxOut(-1, b""), lambda: replace(TxOut(1, b""), amount=-1)):
        with pytest.raises(ProtocolError, match="not a possible amount"):
            make()


def test_subclass_of_a_quick_class_keeps_its_type():
    class Tip(Payment):
        pass

    @dataclass(frozen=True)
    class Noted(Payment):
        remark: str = ""

    speed_up(Payment)
    assert type(replace(Tip("address", b"", 1), amount=2)) is Tip
    assert replace(Noted("address", b"", 1, remark="hi"), amount=2).remark == "hi"


@pytest.mark.parametrize(
    "row", [Row(at=COIN), Row(kind="send"), Row(rate=1), Row(name=Kind.SEND)], ids=repr
)
def test_row_is_recalled_with_the_types_that_a_restart_would_read(row):
    forget_rows()
    data = encode_row(row)
    recalled, read = (dataclasses.astuple(each(data, Row)) for each in (recall, decode))
    assert list(map(type, recalled)) == list(map(type, read))


def test_row_is_recalled_without_decoding_unless_it_can_change():
    exact, counts = Row(Outpoint(COIN)), {"a": 1}
    assert recall(encode_row(exact), Row) is exact
    data = encode_row(Row(counts=counts))
    counts["a"] = 2
    assert recall(data, Row).counts == {"a": 1}
