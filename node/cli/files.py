"""The files that commands are given by name."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from arknode.home import files
from arknode.messages.errors import InvalidInput


def read(path: Path, limit: int) -> bytes:
    """Up to one byte over the limit. `-` is stdin, which is empty if it is closed."""
    if str(path) != "-":
        return files.read(path, limit)
    try:
        return sys.stdin.buffer.read(limit + 1) if sys.stdin else b""
    except OSError as error:
        raise InvalidInput(f"cannot read stdin: {error.strerror}") from None


def read_stdin(limit: int) -> str:
    return files.decode(read(Path("-"), limit), "stdin")


def create(path: Path, data: bytes) -> None:
    """Never over another file, which may be the only backup."""
    try:
        files.create_private(Path(os.path.expanduser(path)), data)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
