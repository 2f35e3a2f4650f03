"""Real processes: killed, started twice, and run out of disk."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from arknode.storage import runtime as tables
from arknode.storage.lock import DirectoryLock
from arknode.storage.store import Store
from tests.actors.runtime.bank import dispatcher_for, totals

PROJECT = Path(__file__).parents[3]


@contextlib.contextmanager
def bank(directory, job, within=()):
    command = [*within, sys.executable, "-m", "tests.actors.runtime.bank", str(directory), job]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=PROJECT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store.create(tmp_path)) as store:
        yield store


@pytest.mark.rule("A1", "A2", "A4", "FF25")
def test_sigkill_loses_and_repeats_nothing(store):
    for acknowledged in (30, 90, 150):  # Each run asks again for all that went before.
        with bank(store.path, "churn") as process:
            assert [int(process.stdout.readline()) for _ in range(acknowledged)]
    with store.read() as view:
        ids = set(tables.SEEN.keys(view))
    assert ids >= {f"pay-{number}" for number in range(150)}
    dispatcher = dispatcher_for(store)
    dispatcher.start()
    while dispatcher.step():
        pass
    assert totals(store) == (len(ids), 21 * len(ids))


@pytest.mark.rule("FF25")
def test_second_node_stops_at_once(store):
    with bank(store.path, "serve") as first:
        assert first.stdout.readline() == "ready\n"
        with bank(store.path, "serve") as second:
            assert second.wait() == 1
            assert second.stderr.read().startswith("another node is running in")
        assert DirectoryLock(store.path).is_held_elsewhere()
    assert not DirectoryLock(store.path).is_held_elsewhere()


def assert_survived_filling(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    paid, code, stored, after = output.split()
    assert code == "disk_full"
    assert 0 < int(paid) == int(stored) == int(after) - 1
    assert "Traceback" not in errors


@pytest.mark.rule("FF24")
def test_file_size_limit_refuses_work_until_it_is_lifted(tmp_path):
    with bank(tmp_path, "outgrow-limit") as process:
        assert_survived_filling(process)


@pytest.mark.rule("FF24")
def test_full_disk_refuses_work_until_there_is_room(tmp_path):
    # A 1 MB file system in a private mount namespace, which ends with the process.
    script = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    within = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*within, "true"]).returncode:
        pytest.skip("this system does not allow a private mount")
    with bank(tmp_path, "fill-disk", within) as process:
        assert_survived_filling(process)
