"""Making, restoring and unlocking a wallet, and what a damaged directory says."""

import contextlib
import functools
import socket
import stat
import unicodedata

import pytest

from arknode.adapters import keyfile
from arknode.home.layout import open_store
from arknode.storage.meta import META
from arknode.storage.migrations import FORMAT


@pytest.fixture(autouse=True)
def cheap_key_stretching(monkeypatch):
    monkeypatch.setattr(keyfile, "write_seed", functools.partial(keyfile.write_seed, cost=4))


@pytest.fixture
def nobody():
    """The URL of a port that is ours and that accepts no connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_init_shows_the_words_and_never_replaces_a_wallet(new_user):
    user = new_user("new")
    made = user.init()
    assert (made["network"], len(made["mnemonic"].split())) == ("regtest", 12)
    assert stat.S_IMODE((user.directory / "seed.json").stat().st_mode) == 0o600
    assert user.error("init", *user.sources)["code"] == "wallet_exists"
    assert user("mnemonic").out == made["mnemonic"] + "\n"


@pytest.mark.rule("FF1")
def test_untidy_words_restore_the_same_wallet(new_user):
    def accented(form):
        return {"ARKNODE_BIP39_PASSPHRASE": unicodedata.normalize(form, "café")}

    first, copy, other = map(new_user, ("first", "copy", "other"))
    words = first.init(env=accented("NFC"))["mnemonic"]
    first.fund()
    untidy = "\ufeff " + words.upper().replace(" ", "  ", 3).replace(" ", "\t", 1) + "\r\n"
    restored = copy.init("--restore", stdin=untidy.encode(), env=accented("NFD"))
    assert "mnemonic" not in restored
    assert (copy.address(), copy.balance()) == (first.address(), {"spendable": 100_000})
    other.init("--restore", stdin=words.encode())
    assert other.address() != first.address()


@pytest.mark.rule("FF1")
def test_a_misspelt_word_is_refused_by_position(new_user):
    user = new_user("new")
    words = ("abandon " * 4 + "abandno " + "abandon " * 6 + "about").encode()
    line = user("init", *user.sources, "--restore", stdin=words).line()
    assert "5" in line and "abandno" not in line
    assert "stdin" in user("init", *user.sources, "--restore").line()
    assert not user.directory.exists()


def test_a_wrong_or_missing_passphrase_is_one_line_and_loses_nothing(new_user, tmp_path):
    user, file = new_user("locked"), tmp_path / "passphrase"
    words = user.init(env={"ARKNODE_PASSPHRASE": "open sesame"})["mnemonic"]
    assert words.encode() not in (user.directory / "seed.json").read_bytes()
    for command in ("address", "mnemonic", "run"):
        assert "--passphrase-file" in user(command).line()
        assert user.error(command, env={"ARKNODE_PASSPHRASE": "x"})["code"] == "wrong_passphrase"
    assert "cannot read" in user("address", "--passphrase-file", file).line()
    assert user.balance() == {}
    for saved in (b"open sesame", b"\xef\xbb\xbfopen sesame\r\n", "open sesame\n".encode("utf-16")):
        file.write_bytes(saved)
        assert user.json("mnemonic", "--passphrase-file", file)["mnemonic"] == words


def test_init_without_an_operator_or_a_chain_leaves_nothing(new_user, server, nobody):
    user = new_user("new")
    error = user.error("init", "--operator", nobody, "--esplora", server.esplora_url)
    assert error["code"] == "operator_unreachable"
    error = user.error("init", "--operator", server.url, "--esplora", nobody)
    assert error["code"] == "chain_unreachable"
    assert "operator" in user("init", "--operator", "no-scheme", "--esplora", nobody).line()
    assert not user.directory.exists()


def test_sync_fails_when_the_chain_cannot_be_read(carol, nobody):
    assert carol.error("sync", env={"ARKNODE_ESPLORA_URL": nobody})["code"] == "chain_unreachable"


@pytest.mark.parametrize("command", ["balance", "vtxos", "sync", "mnemonic", "run"])
def test_a_mistyped_directory_is_named_and_not_created(new_user, command):
    user = new_user("typo")
    assert "arknode init" in user(command).line()
    assert not user.directory.exists()


def remove(user):
    (user.directory / "store" / "data.mdb").unlink()


def truncate(user):
    data = user.directory / "store" / "data.mdb"
    data.write_bytes(data.read_bytes()[:9000])


def from_the_future(user):
    with contextlib.closing(open_store(user.directory)) as store, store.write() as txn:
        META.put(txn, "format", FORMAT + 1)


@pytest.mark.parametrize(
    ("harm", "code"),
    [(remove, "store_missing"), (truncate, "store_damaged"), (from_the_future, "store_too_new")],
)
def test_an_unusable_store_is_one_line_and_is_left_alone(carol, harm, code):
    carol.fund()
    data = carol.directory / "store" / "data.mdb"
    backup = data.read_bytes()
    harm(carol)
    harmed = data.exists() and data.read_bytes()
    assert "store" in carol("balance").line()
    assert [carol.error(command)["code"] for command in ("history", "sync")] == [code, code]
    assert carol("init", *carol.sources).status == 1
    assert len(carol("mnemonic").out.split()) == 12
    assert (data.exists() and data.read_bytes()) == harmed
    data.write_bytes(backup)
    assert carol.json("sync")["balance"]["spendable"] == 100_000
