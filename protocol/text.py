"""A file's bytes as text, and a caller's value as text."""

import re
from collections.abc import Callable, Sequence

UNICODE = ("utf-8", "utf-8-sig", "utf-16")
"""Each is told from the others with certainty, as a passphrase needs: no guess can change one."""
SPREADSHEET = (*UNICODE, "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SPELLING = re.compile(
    "([\u200c\u200d\U0001f000-\U0001faff](?:(?<=\U0001f3f4)[\U000e0061-\U000e007a]{4,6}\U000e007f)?)"
)
"""Text that Python may not call printable: joiners, emoji newer than it, and a flag's tags."""


def replace_controls(text: str, by: Callable[[str], str]) -> str:
    """Whatever could move a cursor, turn a line around or hide in it."""
    if text.isprintable():
        return text
    parts = _SPELLING.split(text)
    parts[::2] = ("".join(c if c.isprintable() else by(c) for c in part) for part in parts[::2])
    return "".join(parts)


def is_plain(text: str) -> bool:
    return replace_controls(text, lambda control: "") == text


def decode_text(data: bytes, encodings: Sequence[str] = UNICODE) -> str:
    """Raises `UnicodeDecodeError` if it is in none of the encodings."""
    if data.isascii() and b"\0" not in data:  # As most files are, and chardet is slow to load.
        return data.decode()
    import chardet

    found = chardet.detect(
        data, include_encodings=encodings, max_bytes=len(data) + 1, no_match_encoding="utf-8"
    )
    return data.decode(found["encoding"] or "utf-8")  # It names none for control codes.


def shown(value: object, width: int = 40) -> str:
    """A caller's value for a message. `repr` raises on an integer of thousands of digits."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number of more than 38 digits"
    if isinstance(value, str | bytes):
        return repr(value[:width])[: width + 2]
    return repr(value) if isinstance(value, int | float | None) else f"this {type(value).__name__}"
