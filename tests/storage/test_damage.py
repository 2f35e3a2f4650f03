"""Whatever happens to the file, a store gives the right rows or says that it is damaged."""

import contextlib
import os
import random
import subprocess
import sys

import lmdb
import pytest

from arknode.messages.errors import StoreError
from arknode.storage import checksum, pages
from arknode.storage import store as stores
from arknode.storage.meta import META
from arknode.storage.store import DATA_FILE, Store
from tests.storage.harm import (
    HEAD,
    PAGE,
    REPORTED,
    answer,
    flipped,
    opened,
    put_in_place,
    replaced,
    zeroed,
)

FLIPS = int(os.environ.get("ARKNODE_TEST_FLIPS", "40"))


def key_of(number):
    return b"row/%04d" % number + b"k" * 300  # Long, so that few rows make a deep tree.


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A file with three levels, long values and old copies of its pages; and its rows."""
    path, rng, rows = tmp_path_factory.mktemp("sample"), random.Random(1), {}
    with contextlib.closing(Store.create(path)) as store:
        for _ in range(14):
            with store.write() as txn:
                for key in map(key_of, rng.sample(range(150), 25)):
                    rows[key] = rng.randbytes(rng.choice([0, 5, 40, 200] * 9 + [6000]))
                    txn.put(key, rows[key])
        assert store._env.stat()["depth"] == 3
    return (path / DATA_FILE).read_bytes(), dict(sorted(rows.items()))


@pytest.fixture
def store(tmp_path, sample):
    put_in_place(tmp_path, sample[0])
    with contextlib.closing(Store.open(tmp_path)) as store:
        yield store


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(stores, "CHECKED_WHOLE", 0)


def read(store, ask):
    with store.read() as view:
        return ask(view)


def churn(store, rows):
    """Splits and merges pages, and takes free ones."""
    for part in (list(rows)[20:60], list(rows)[70:90]):
        with store.write() as txn:
            assert all(map(txn.delete, part))
        with store.write() as txn:
            for key in part:
                txn.put(key, rows[key])


def is_reported(path, data, rows):
    """Whether the damage is. Either way, no answer may be wrong."""
    put_in_place(path, data)
    with opened(Store.open, path) as store:
        if store is None:
            return True
        backwards = [(key[4:], value) for key, value in reversed(rows.items())]
        asks = [
            *((lambda view, key=key: view.get(key), rows[key]) for key in list(rows)[::-7]),
            (lambda view: view.count(b"row/"), len(rows)),
            (lambda view: list(view.scan(b"row/", reverse=True)), backwards),
            (lambda view: [view.get(key) for key in rows], list(rows.values())),
        ]
        for ask, right in asks:
            assert answer(read, store, ask) in (right, REPORTED)
        reported = answer(store.verify) != []
    put_in_place(path, data)
    with contextlib.closing(Store.open(path)) as store:  # A writer that has checked nothing yet.
        written = answer(churn, store, rows)
        after = answer(read, store, lambda view: list(view.scan(b"row/", reverse=True)))
        assert after in (backwards, REPORTED)
        assert reported or (written, after, store.verify()) == (None, backwards, [])
    return reported


def structure_of(data):
    """The bytes that say where rows are: each page's header and list, and each node's header."""
    places = []
    for start in range(2 * PAGE, len(data), PAGE):
        _, _, kind, lower, _ = pages._HEADER.unpack_from(data, start)
        places += range(start, start + 16)
        if kind in (1, 2) and 16 < lower < 400:
            places += range(start + 16, start + lower)
            for node in memoryview(data)[start + 16 : start + lower].cast("H"):
                places += range(start + node, start + node + 16)
    return places


@pytest.mark.parametrize("where", ["anywhere", "structure", "heads"])
def test_flipped_bit_is_harmless_or_reported(tmp_path, sample, where):
    data, rows = sample
    places = {
        "anywhere": range(len(data)),
        "structure": structure_of(data),
        "heads": [*range(HEAD), *range(PAGE, PAGE + HEAD)],
    }[where]
    chosen = random.Random(where).sample(range(8 * len(places)), min(FLIPS, 8 * len(places)))
    bits = (8 * places[number // 8] + number % 8 for number in chosen)
    reported = sum(is_reported(tmp_path, flipped(data, bit), rows) for bit in bits)
    print(f"{reported} of {len(chosen)} flips were reported")
    assert 0 < reported < len(chosen)


def test_zeroed_page_is_reported_unless_it_was_free(tmp_path, sample):
    data, rows = sample
    put_in_place(tmp_path, data)
    with lmdb.open(str(tmp_path), lib_version=0) as env:
        used = sum(count for name, count in env.stat().items() if name.endswith("_pages"))
    count = len(data) // PAGE
    reported = sum(is_reported(tmp_path, zeroed(data, page), rows) for page in range(count))
    print(f"{reported} of {count} zeroed pages were reported")
    assert used + 2 < reported < count


def test_no_flip_in_a_commits_number_falls_back_to_the_commit_before(tmp_path, sample):
    put_in_place(tmp_path, sample[0])
    for _ in range(4):  # Some numbers can flip to just below or above the other head's.
        with contextlib.closing(Store.open(tmp_path)) as store, store.write() as txn:
            META.add(txn, "seq")
        data = (tmp_path / DATA_FILE).read_bytes()
        for bit in (8 * (page + HEAD - 8) + low for page in (0, PAGE) for low in range(8)):
            put_in_place(tmp_path, flipped(data, bit))
            assert answer(Store.open, tmp_path) == REPORTED
        put_in_place(tmp_path, data)


def test_format_mark_cannot_flip_to_another_format(tmp_path, sample):
    put_in_place(tmp_path, sample[0])
    with opened(Store.open, tmp_path) as store:
        number = read(store, lambda view: view.get(checksum.FORMAT_KEY))
    stored = checksum.seal(checksum.FORMAT_KEY, number)
    assert int(stored) == int(number)  # As an older release reads it.
    row = checksum.FORMAT_KEY + stored
    for bit in range(8 * len(b"meta/forma"), 8 * len(b"meta/format3 ")):
        put_in_place(tmp_path, sample[0].replace(row, flipped(row, bit)))
        assert answer(Store.open, tmp_path) == REPORTED


def test_any_one_bit_of_a_value_is_mended_and_no_two_are():
    stored = checksum.seal(b"key", b"some value")
    for bit in range(8 * len(stored)):
        assert checksum.unseal(b"key", flipped(stored, bit)) == b"some value"
        with pytest.raises(checksum.Damaged):
            checksum.unseal(b"key", flipped(stored, bit, (bit + 9) % (8 * len(stored))))
    with pytest.raises(checksum.Damaged):
        checksum.unseal(b"kex", stored)


def test_row_whose_key_flipped_is_not_taken_for_absent(store, sample):
    key = list(sample[1])[40]
    replaced(store.path, key, key[:-1] + b"j")
    assert answer(read, store, lambda view: view.get(key)) == REPORTED


def test_key_that_flips_after_its_page_was_checked_changes_no_answer(tmp_path, sample):
    data, rows = sample
    rng, file = random.Random(3), tmp_path / DATA_FILE
    for key in rng.sample(list(rows), 12):
        put_in_place(tmp_path, data)
        with contextlib.closing(Store.open(tmp_path)) as store:
            store.verify()
            replaced(tmp_path, key, flipped(key, rng.randrange(8 * 8)))
            assert file.read_bytes() != data
            store._integrity.found = lambda error: error  # Each read must notice by itself.
            for other, value in rows.items():
                allowed = (REPORTED,) if other == key else (value, REPORTED)
                assert answer(read, store, lambda view, at=other: view.get(at)) in allowed
            assert answer(read, store, lambda view: view.count(b"row/")) in (len(rows), REPORTED)
            assert answer(read, store, lambda view: list(view.scan(b"row/"))) == REPORTED


def test_opening_and_one_read_touch_few_pages(tmp_path, sample, monkeypatch):
    touched, page = [], pages.Snapshot._page
    monkeypatch.setattr(pages.Snapshot, "_page", lambda *a: touched.append(a[1]) or page(*a))
    put_in_place(tmp_path, sample[0])
    with contextlib.closing(Store.open(tmp_path)) as store:
        read(store, lambda view: view.get(key_of(75)))
        first = len(touched)
        assert len(set(touched)) <= 14 < store._env.stat()["leaf_pages"]
        read(store, lambda view: view.get(key_of(75)))
        assert len(touched) == first


def test_damage_that_a_writer_swallows_still_stops_its_commit(store, sample):
    key = list(sample[1])[-1]
    replaced(store.path, key, key[:-1] + b"j")
    with pytest.raises(StoreError, match="damaged"), store.write() as txn:
        META.put(txn, "seq", 7)
        with contextlib.suppress(Exception):
            txn.get(key)
    assert read(store, lambda view: META.get(view, "seq")) == 0


def test_damage_is_remembered_until_the_file_is_sound_again(store, sample):
    def write():
        with contextlib.closing(Store.open(store.path)) as again, again.write() as txn:
            META.add(txn, "seq")

    key = list(sample[1])[-1]
    replaced(store.path, key, key[:-1] + b"j")
    with pytest.raises(StoreError, match="damaged"):
        for _ in range(9):
            store.tend()
    store.close()
    assert answer(write) == REPORTED
    (store.path / DATA_FILE).write_bytes(sample[0])
    assert answer(write) is None
    assert not (store.path / "damaged").exists()


def test_killed_readers_slot_is_freed_while_the_store_stays_open(store):
    code = "import lmdb, sys\nt = lmdb.open(sys.argv[1], lib_version=0).begin()\nprint()\ninput()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code, store.path], **pipes) as reader:
        reader.stdout.readline()
        reader.kill()
    assert f" {reader.pid} " in store._env.readers()
    store.tend()
    assert f" {reader.pid} " not in store._env.readers()


def test_long_list_of_free_pages_is_searched_right():
    free, listed = pages.FreePages(), [range(900, 100, -3), range(50, 40, -1), range(0)]
    for each in listed:
        free.add(each)
    assert {page for page in range(1000) if page in free} == set().union(*listed)
