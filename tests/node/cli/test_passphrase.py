import functools
import os
from unittest import mock

import pytest

from arknode import Node, Reader, WrongPassphrase
from arknode.adapters import keyfile
from arknode.protocol.network import Network
from arknode.storage.mirror_log import LOG, LogReader


@pytest.fixture(autouse=True)
def cheap_keys(monkeypatch):
    monkeypatch.setattr(keyfile, "write_seed", functools.partial(keyfile.write_seed, cost=4))


@pytest.fixture
def erin(new_user):
    user = new_user("erin")
    user.words = user.init(env={"ARKNODE_PASSPHRASE": "old"})["mnemonic"]
    return user


def using(old, new=""):
    return {"env": {"ARKNODE_PASSPHRASE": old, "ARKNODE_NEW_PASSPHRASE": new}}


def opens_with(user, passphrase):
    return user("mnemonic", **using(passphrase)).out.strip() == user.words


def seed_files_in(mirror):
    with (mirror / LOG).open("rb") as file:
        return {frame.content()[1].get("seed.json") for frame in LogReader(file).frames()} - {None}


def test_it_is_changed_removed_and_set_again(erin, tmp_path):
    assert erin.json("passphrase", **using("old", "new")) == {"encrypted": True, "mirror": None}
    assert opens_with(erin, "new") and not opens_with(erin, "old")
    assert not erin.json("passphrase", "--remove", **using("new"))["encrypted"]
    assert opens_with(erin, "")
    (tmp_path / "next").write_text("third\n")
    assert "backups" in erin("passphrase", "--new-passphrase-file", tmp_path / "next").out
    assert opens_with(erin, "third") and not opens_with(erin, "")
    assert (erin.directory / "seed.json").stat().st_mode & 0o777 == 0o600


def test_a_refusal_or_a_failing_disk_changes_nothing(erin):
    before, names = (erin.directory / "seed.json").read_bytes(), set(os.listdir(erin.directory))
    assert erin.error("passphrase", **using("wrong", "new"))["code"] == "wrong_passphrase"
    assert erin.error("passphrase", **using("old"))["code"] == "passphrase_required"
    with mock.patch.object(Network, "is_mainnet", True):
        assert "mainnet" in erin.error("passphrase", "--remove", **using("old"))["message"]
    for call in ("fsync", "replace"):
        with mock.patch.object(os, call, side_effect=OSError(28, "No space left on device")):
            assert "No space" in erin.error("passphrase", **using("old", "new"))["message"]
    assert (erin.directory / "seed.json").read_bytes() == before
    assert set(os.listdir(erin.directory)) == names


@pytest.mark.parametrize("running", [True, False])
def test_the_mirror_keeps_no_trace_of_the_old_seed_file(erin, tmp_path, running):
    mirror = tmp_path / "mirror"
    with Node.open(erin.directory, passphrase="old", mirror=mirror) as node:
        address = node.receive("order")
        node.mirror.wait(60)
        if not running:
            node.close()
        result = erin("passphrase", "--json", **using("old", "new"))
    assert result.json["mirror"] == ("rewritten" if running else "stale")
    if not running:
        assert "old passphrase" in result.err
        Node.open(erin.directory, passphrase="new", mirror=mirror).close()
    assert seed_files_in(mirror) == {(erin.directory / "seed.json").read_bytes()}
    Reader.restore_mirror(mirror, tmp_path / "again")
    with pytest.raises(WrongPassphrase):
        Node.open(tmp_path / "again", passphrase="old")
    with Node.open(tmp_path / "again", passphrase="new") as again:
        assert again.addresses(label="order")[0].address == address
