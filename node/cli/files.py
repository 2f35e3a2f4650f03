"""Files that commands read and write whole."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from arknode.messages.errors import InvalidInput


def read(path: Path, limit: int) -> bytes:
    """`-` is stdin. One byte over the limit is read, so that the parser can name the cause."""
    try:
        if str(path) == "-":
            return sys.stdin.buffer.read(limit + 1)
        with open(os.path.expanduser(path), "rb") as stream:
            return stream.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


def create(path: Path, data: bytes) -> None:
    """Never over another file, which may be the only backup; and never left half written."""
    name = os.path.expanduser(path)
    try:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(descriptor)
        except OSError:
            os.unlink(name)
            raise
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
