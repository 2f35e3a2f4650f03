"""Inputs with which the fuzzer once got an untyped error, or far too much time or memory."""

import msgpack
import pytest

from arknode.home import config
from arknode.messages import codec
from arknode.messages.errors import InvalidInput
from arknode.protocol.errors import ProtocolError
from arknode.protocol.keys import normalize_mnemonic
from tests.fuzz.stored import SETTINGS, settings_file, variable
from tests.fuzz.typed import ARK, MARKS, recipients

SETTING = "[policy]\nmax_inputs = "


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (SETTING + "[\n" * 5_000, "nested too deeply"),
        (SETTING + "9" * 5_000, "line 2 is longer"),
        (SETTING + "0x" + "f" * 5_000, "line 2 is longer"),
        (SETTING + '"' + "[" * 900 + '"', "must be a whole number"),
        ("a." * 7_000 + "a = 1", "line 1 is longer"),
        ("\n" * 70_000, "larger than"),
        (SETTINGS.replace(".cookie", "\\u0000"), "bitcoind_cookie is too long, or holds a control"),
    ],
    ids=["nesting", "digits", "hex", "quoted", "dotted", "size", "nul"],
)
def test_settings_file_is_refused_with_its_cause(text, reason):
    with pytest.raises(InvalidInput, match=reason):
        settings_file(text.encode())


@pytest.mark.parametrize("text", ["[" * 5_000, "9" * 5_000, "5\nother = 1"], ids=["[", "9", "two"])
def test_numeric_variable_holds_one_number(text):
    with pytest.raises(InvalidInput, match="must be a whole number"):
        variable("POLICY_MAX_INPUTS", text)


@pytest.mark.parametrize("text", ["\x7f", "\udcff", "a" * 2_000], ids=["del", "bytes", "long"])
def test_setting_that_could_not_be_read_back_is_refused_before_it_is_written(text):
    with pytest.raises(InvalidInput, match="bitcoind_user"):
        config.Config("http://127.0.0.1", "http://127.0.0.1", bitcoind_user=text).check()


@pytest.mark.rule("A11")
def test_nested_arrays_that_claim_more_than_there_is_are_never_built(monkeypatch):
    built = []
    monkeypatch.setattr(msgpack, "unpackb", lambda *args, **_: built.append(args))
    with pytest.raises(codec.CodecError):
        codec.decode((b"\xdd" + (100_000).to_bytes(4, "big")) * 500 + bytes(100_000), codec.Record)
    assert built == []


def test_long_run_of_accents_is_refused_before_it_is_normalized():
    with pytest.raises(ProtocolError, match="too long to be a mnemonic"):
        normalize_mnemonic(MARKS * 5_000)
    with pytest.raises(ProtocolError, match="row 1: a cell is longer"):
        recipients(f"{ARK},1000,{MARKS * 5_000}".encode())


def test_row_of_thousands_of_headings_is_refused_but_empty_columns_are_not():
    with pytest.raises(ProtocolError, match="row 1: it has more than 1000 cells"):
        recipients(b"address," * 2_000 + b"amount," * 2_000)
    recipients(f"address,amount{',' * 16_000}\n{ARK},1000{',' * 16_000}".encode())
