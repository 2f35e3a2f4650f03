import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.messages.errors import InvalidInput
from arknode.storage.store import Store
from arknode.storage.txn import MAX_KEY, Index, ordinal

ROWS, BEFORE, AFTER = Index("row"), Index("rov"), Index("row0")
KEYS = st.text("ab/é\0", max_size=3)
CHANGES = st.lists(st.tuples(KEYS, st.none() | st.sampled_from(["", "1", "2"])), max_size=20)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with contextlib.closing(Store.create(tmp_path_factory.mktemp("store"))) as store:
        yield store


@contextlib.contextmanager
def scratch(store):
    with store.write() as txn:
        BEFORE.put(txn, "z")
        AFTER.put(txn, "")
        yield txn
        txn.rollback(0)


def apply(txn, changes, model):
    for key, value in changes:
        if value is None:
            assert ROWS.delete(txn, key) == (model.pop(key, None) is not None)
        else:
            ROWS.put(txn, key, value)
            model[key] = value
        assert ROWS.get(txn, key) == value
    return model


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(CHANGES, CHANGES, KEYS, KEYS)
def test_table_behaves_as_a_sorted_dict_that_can_be_wound_back(store, kept, undone, within, start):
    with scratch(store) as txn:
        model = apply(txn, kept, {})
        mark = len(txn.undo)
        apply(txn, undone, dict(model))
        txn.rollback(mark)
        assert all(ROWS.get(txn, key) == model.get(key) for key, _ in (*kept, *undone))
        rows = sorted(row for row in model.items() if row[0].startswith(within))
        onward = [row for row in rows if row[0] >= within + start]
        back = [row for row in rows[::-1] if not start or row[0] < within + start]
        assert list(ROWS.items(txn, within, start)) == onward
        assert list(ROWS.items(txn, within, start, reverse=True)) == back
        assert ROWS.first_key(txn, within) == (rows[0][0] if rows else None)


@pytest.mark.parametrize("reverse", [False, True])
def test_rows_can_be_deleted_during_a_long_scan(store, reverse):
    keys = [f"{number:03}".ljust(MAX_KEY - len(ROWS.prefix), "k") for number in range(200)]
    with scratch(store) as txn:
        apply(txn, [(key, "") for key in keys], {})
        gone = [key for key, _ in ROWS.items(txn, reverse=reverse) if ROWS.delete(txn, key)]
        assert gone == sorted(keys, reverse=reverse)


def test_long_key_is_refused_and_the_transaction_goes_on(store):
    with scratch(store) as txn:
        with pytest.raises(InvalidInput, match="too long"):
            ROWS.put(txn, "k" * MAX_KEY)
        assert ROWS.get(txn, "k" * MAX_KEY) is None
        assert BEFORE.has(txn, "z")


def test_numbered_rows_come_and_go_for_a_writer_that_has_read_them(store):
    key = f"n{ordinal(7)}"
    with store.write() as txn:
        assert ROWS.get(txn, key) is None
        txn.put_all(ROWS.prefix + b"n", {7: b"seven"})
        assert ROWS.get(txn, key) == "seven"
        txn.delete_all(ROWS.prefix + b"n", [7, 8])
        assert ROWS.get(txn, key) is None and ROWS.is_empty(txn)
