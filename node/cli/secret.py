"""Passphrases: from a file, the environment or a prompt, and never from the argument list."""

from __future__ import annotations

import getpass
import os
import sys
from pathlib import Path

from arknode.cli import invocation
from arknode.layout import SEED
from arknode.messages.errors import InvalidInput, WrongPassphrase

_MAX_BYTES = 4096


def can_prompt() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def given_passphrase() -> str | None:
    if (file := invocation.given.get("passphrase_file")) is not None:
        return read_file(Path(str(file)))
    return os.environ.get("ARKNODE_PASSPHRASE") or None


def passphrase() -> str | None:
    """The one that unlocks this wallet's seed file, if it has one."""
    from arknode import home

    seed = invocation.directory() / SEED
    if (given := given_passphrase()) or not home.needs_passphrase(seed.parent):
        return given
    if not can_prompt():
        message = f"{seed} is encrypted: give --passphrase-file or set ARKNODE_PASSPHRASE"
        raise WrongPassphrase(message, "passphrase_required")
    return getpass.getpass("Passphrase: ")


def read_file(path: Path) -> str:
    """Its one line. The line ending that an editor adds is no part of the secret."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text") from None
    text = text.rstrip("\r\n")
    if not text or "\n" in text or len(data) > _MAX_BYTES:
        raise InvalidInput(f"{path} must hold one line, of at most {_MAX_BYTES} bytes")
    return text
