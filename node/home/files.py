"""Files that are read and written whole."""

from __future__ import annotations

import os
from pathlib import Path

from arknode.messages.errors import InvalidInput


def read(path: str | os.PathLike[str], limit: int) -> bytes:
    """One byte over the limit is read, so that the parser can name the cause."""
    try:
        with open(os.path.expanduser(path), "rb") as stream:
            return stream.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


def decode(data: bytes, source: str) -> str:
    """UTF-8, or the UTF-16 that Windows tools write."""
    from arknode.protocol.text import decode_text  # Commands that read no text do without it.

    try:
        return decode_text(data)
    except UnicodeDecodeError:
        raise InvalidInput(f"{source} is not UTF-8 text") from None


def create_private(path: Path, data: bytes) -> None:
    """Synced, and for its owner alone. An `OSError` replaces nothing and leaves no part of it."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
    except OSError:
        path.unlink()
        raise
