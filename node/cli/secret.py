"""Secrets come from a file, the environment or a prompt, and never from the argument list."""

from __future__ import annotations

import getpass
import os
import sys
from pathlib import Path

from arknode.cli import invocation
from arknode.home import files
from arknode.home.layout import SEED
from arknode.messages.errors import InvalidInput, WrongPassphrase

_MAX_BYTES = 4096


def passphrase() -> str | None:
    """The one that unlocks this wallet's seed file, if it has one."""
    from arknode.engine.link import Link
    from arknode.home import setup

    directory = invocation.directory()
    if not os.path.exists(directory / SEED):
        Link.to(directory).close()  # It says more plainly that there is no wallet.
        return None
    if not setup.needs_passphrase(directory):
        return None
    advice = f"{directory / SEED} is encrypted: give --passphrase-file or set ARKNODE_PASSPHRASE"
    return _given_passphrase() or ask("Passphrase", advice)


def new_passphrase() -> str | None:
    if (chosen := _given_passphrase()) or not can_prompt():
        return chosen
    chosen = ask("Passphrase to encrypt the seed file (empty for none)")
    if chosen and ask("Repeat it") != chosen:
        raise InvalidInput("the two passphrases differ; nothing was created")
    return chosen or None


def can_prompt() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask(prompt: str, otherwise: str = "") -> str:
    if not can_prompt():
        raise WrongPassphrase(otherwise, "passphrase_required")
    return getpass.getpass(f"{prompt}: ")


def given(file: Path | None, variable: str) -> str | None:
    """A file's one line, without the line ending that an editor adds; or else the variable."""
    if file is None:
        return os.environ.get(variable) or None
    data = files.read(file, _MAX_BYTES)
    text = files.decode(data, str(file)).rstrip("\r\n")
    if not text or "\n" in text or len(data) > _MAX_BYTES:
        raise InvalidInput(f"{file} must hold one line, of at most {_MAX_BYTES} bytes")
    return text


def _given_passphrase() -> str | None:
    # A pipe can be read only once.
    if "passphrase" not in invocation.given:
        file = invocation.given.get("passphrase_file")
        found = given(None if file is None else Path(str(file)), "ARKNODE_PASSPHRASE")
        invocation.given["passphrase"] = found or ""
    return str(invocation.given["passphrase"]) or None
