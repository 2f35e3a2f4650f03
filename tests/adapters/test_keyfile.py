import errno
import json
import os
import stat

import pytest

from arknode.adapters import keyfile
from arknode.adapters.keyfile import KeyFileError, Seed, needs_passphrase, read_seed, write_seed

SEED = Seed("abandon " * 11 + "about", "sésame")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seed.json"


def refusal(call, *args, **kwargs):
    with pytest.raises(KeyFileError) as caught:
        call(*args, **kwargs)
    assert "abandon" not in str(caught.value)
    return caught.value.code


def rewrite(path, **changes):
    record = json.loads(path.read_text()) | changes
    del record["checksum"]
    path.write_text(json.dumps(record | {"checksum": keyfile._checksum(record)}))


def test_encrypted_seed_needs_its_passphrase(path):
    write_seed(path, SEED, "right", cost=4)
    assert b"abandon" not in path.read_bytes()
    assert needs_passphrase(path)
    assert read_seed(path, "right") == SEED
    assert refusal(read_seed, path) == refusal(read_seed, path, "") == "passphrase_required"
    assert refusal(read_seed, path, "wrong") == "wrong_passphrase"


def test_unencrypted_seed_is_marked_so(path):
    write_seed(path, SEED)
    assert json.loads(path.read_text())["encryption"] == "none"
    assert not needs_passphrase(path)
    assert read_seed(path) == SEED


@pytest.mark.rule("FF1")
def test_passphrase_works_in_either_unicode_form(path):
    write_seed(path, SEED, "caf\u00e9", cost=4)
    assert read_seed(path, "cafe\u0301") == SEED


def test_file_is_private_and_never_overwritten(path):
    write_seed(path, SEED)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert refusal(write_seed, path, Seed("other")) == "keyfile_exists"
    assert read_seed(path) == SEED
    assert list(path.parent.iterdir()) == [path]


def test_content_is_synced_before_it_is_named_and_the_name_after(path, monkeypatch):
    synced, fsync = [], os.fsync

    def record(descriptor):
        fsync(descriptor)
        synced.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", record)
    write_seed(path, SEED)
    assert synced == [(False, False), (True, True)]


def test_full_disk_leaves_nothing(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(KeyFileError, match="No space"):
        write_seed(path, SEED)
    assert not list(path.parent.iterdir())


def test_missing_and_newer_files_are_told_apart(path):
    assert refusal(read_seed, path) == refusal(needs_passphrase, path) == "keyfile_missing"
    path.write_text('{"format": "arknode-seed", "version": 2}')
    assert refusal(read_seed, path) == "keyfile_too_new"


@pytest.mark.parametrize("passphrase", [None, "right"])
def test_damage_never_reads_as_another_seed_or_a_wrong_passphrase(path, passphrase):
    write_seed(path, SEED, passphrase, cost=4)
    good = path.read_bytes().rstrip()
    flips = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for content in [*flips, good[:-1], b"", b"[]", b"7", b"[" * 50_000]:
        path.write_bytes(content)
        assert refusal(read_seed, path, passphrase) == "keyfile_damaged"


@pytest.mark.parametrize("cost", [0, 40, "4"])
def test_cost_is_bounded_both_ways(path, cost):
    assert refusal(write_seed, path, SEED, "right", cost=cost) == "keyfile_error"
    write_seed(path, SEED, "right", cost=4)
    rewrite(path, cost=cost)
    assert refusal(read_seed, path, "right") == "keyfile_damaged"


def test_repr_hides_the_seed():
    assert repr(SEED) == "Seed()"
