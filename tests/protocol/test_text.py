import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from arknode.protocol.text import SPREADSHEET, UNICODE, decode_text


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("+AGE-")  # UTF-7
@example("# coding: cp1252 é")
@example("\x01\x1b\x07")
def test_no_guess_changes_a_passphrase(text):
    for encoding in UNICODE:
        assert decode_text(text.encode(encoding)) == text


def test_a_passphrase_in_a_code_page_is_refused():
    with pytest.raises(UnicodeDecodeError):
        decode_text("pässword".encode("cp1252"))


@pytest.mark.parametrize("encoding", SPREADSHEET)
@pytest.mark.parametrize("last", ["€5 tip", "café"])
def test_the_only_accent_may_be_at_the_end_of_a_long_file(encoding, last):
    text = "address,21000,label\r\n" * 20_000 + last
    assert decode_text(text.encode(encoding), SPREADSHEET) == text
