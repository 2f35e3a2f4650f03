import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import lmdb
import pytest

from arknode.messages.errors import NotRunning, StoreError
from arknode.storage import migrations
from arknode.storage.meta import META
from arknode.storage.store import DATA_FILE, MapGrown, Store
from arknode.storage.txn import Index

ROWS = Index("row")
TINY = 1 << 16


def fill(store, count, size=1000):
    for number in range(count):
        while True:
            with contextlib.suppress(MapGrown):
                with store.write() as txn:
                    ROWS.put(txn, f"{number:04}", "x" * size)
                break


def count_rows(store):
    with store.read() as view:
        return len(list(ROWS.items(view)))


def refusal(path):
    """Why a store will not open, having checked that trying did not change it."""
    file = path / DATA_FILE
    before = file.read_bytes() if file.exists() else None
    with pytest.raises(StoreError) as error:
        Store.open(path)
    assert (file.read_bytes() if file.exists() else None) == before
    assert "\n" not in error.value.message
    return error.value.code


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store.create(tmp_path / "store", TINY)) as store:
        yield store


def test_store_is_private_and_syncs_every_commit(store):
    modes = {file.name: file.stat().st_mode & 0o777 for file in [store.path, *store.path.iterdir()]}
    assert modes == {"store": 0o700, "data.mdb": 0o600, "lock.mdb": 0o600}
    flags = store._env.flags()
    assert (flags["sync"], flags["metasync"], flags["writemap"]) == (True, True, False)


def test_store_is_never_created_over_another(store):
    with pytest.raises(StoreError, match="already exists"):
        Store.create(store.path)


def test_creation_that_crashed_can_be_done_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("arknode.storage.store.seal", lambda *arguments: 1 / 0)
        Store.create(tmp_path)
    assert refusal(tmp_path) == "store_missing"
    Store.create(tmp_path).close()


def test_missing_store_is_not_made(tmp_path):
    assert refusal(tmp_path / "nothing") == "store_missing"
    assert not (tmp_path / "nothing").exists()


@pytest.mark.parametrize("keep", [0, 100, 8192, 40_960, 41_000, -1, -4000])
def test_truncated_store_is_refused_without_a_crash(store, keep):
    fill(store, 1, size=200_000)
    store.close()
    file = store.path / DATA_FILE
    os.truncate(file, keep % file.stat().st_size)
    assert refusal(store.path) == "store_damaged"


def end_early(path):
    """Make a sound store whose last pages were taken and freed within one commit."""
    with contextlib.closing(Store.create(path)) as store:
        fill(store, 20)
        with store.write() as txn:
            ROWS.put(txn, "large", "x" * 200_000)
            ROWS.delete(txn, "large")
        claimed = (store._env.info()["last_pgno"] + 1) * store._env.stat()["psize"]
    assert (path / DATA_FILE).stat().st_size < claimed


def test_a_sound_store_that_ends_before_its_last_free_page_opens(tmp_path):
    end_early(tmp_path)
    with contextlib.closing(Store.open(tmp_path)) as store:
        assert (count_rows(store), store.verify()) == (20, [])


def test_foreign_files_are_refused(tmp_path):
    lmdb.open(str(tmp_path), lib_version=0).close()
    assert refusal(tmp_path) == "store_damaged"
    (tmp_path / DATA_FILE).write_bytes(b"not a store" * 9000)
    assert refusal(tmp_path) == "store_damaged"


def test_newer_format_is_refused(store):
    with store.write() as txn:
        META.add(txn, "format")
    store.close()
    assert refusal(store.path) == "store_too_new"


def test_migration_runs_every_step_or_none(store, monkeypatch):
    fill(store, 3)
    first = migrations.FORMAT

    def widen(txn):  # Outgrows the map, so the migration has to start again.
        for key, value in ROWS.items(txn):
            ROWS.put(txn, key, value * 100)

    def measure(txn):
        for key, value in ROWS.items(txn):
            ROWS.put(txn, key, str(len(value)))

    def contents():
        with store.read() as view:
            return migrations.stored_format(view), [value for _, value in ROWS.items(view)]

    monkeypatch.setattr(migrations, "FORMAT", first + 2)
    monkeypatch.setattr(migrations, "MIGRATIONS", {first: widen, first + 1: lambda txn: 1 / 0})
    with pytest.raises(ZeroDivisionError):
        store.migrate()
    assert contents() == (first, ["x" * 1000] * 3)
    migrations.MIGRATIONS[first + 1] = measure
    for _ in range(2):
        store.migrate()
        assert contents() == (first + 2, ["100000"] * 3)


def test_every_older_format_has_its_step():
    assert sorted(migrations.MIGRATIONS) == list(range(1, migrations.FORMAT))


@pytest.mark.rule("FF24")
def test_map_grows_while_other_threads_never_stop_reading(store):
    done, counts = threading.Event(), [[], [], []]

    def read(seen):
        while not done.is_set():
            with store.read():
                seen.append(count_rows(store))

    readers = [threading.Thread(target=read, args=(seen,)) for seen in counts]
    for reader in readers:
        reader.start()
    try:
        fill(store, 8, size=100_000)
    finally:
        done.set()
        for reader in readers:
            reader.join()
    assert count_rows(store) == 8
    assert all(seen and seen == sorted(seen) for seen in counts)


def test_writers_that_give_up_do_not_block_each_other(store):
    def write(number):
        with contextlib.suppress(ZeroDivisionError), store.write() as txn:
            ROWS.put(txn, str(number))
            1 / (number % 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(200)))
    assert count_rows(store) == 100


def test_growing_inside_ones_own_read_is_an_error_and_not_a_hang(store):
    with store.read(), pytest.raises(StoreError, match="read is left open"):
        fill(store, 1, size=2 * TINY)
    fill(store, 1, size=2 * TINY)


@pytest.mark.rule("FF24")
def test_reader_follows_a_map_grown_by_another_process(store):
    code = "import lmdb, sys\nfrom arknode.storage.checksum import seal\n"
    code += "with lmdb.open(sys.argv[1], 1 << 24, lib_version=0) as env:\n"
    code += " with env.begin(write=True) as txn:\n"
    code += "  txn.put(b'row/big', seal(b'row/big', b'x' * 500_000))"
    subprocess.run([sys.executable, "-c", code, store.path], check=True)
    assert count_rows(store) == 1


def test_store_stays_open_until_its_last_handle_closes(store):
    other = Store.open(store.path)
    store.close()
    fill(other, 1)
    other.close()
    with pytest.raises(NotRunning):
        count_rows(other)


def test_copy_is_a_store(store, tmp_path):
    fill(store, 5)
    (tmp_path / "copy").mkdir()
    store.copy_to(tmp_path / "copy")
    with contextlib.closing(Store.open(tmp_path / "copy")) as copy:
        assert count_rows(copy) == 5
