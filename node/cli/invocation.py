"""The options that every command takes, as given to this one."""

from __future__ import annotations

import os
from pathlib import Path

from arknode.messages.errors import ArknodeError

DEFAULT_DIRECTORY = "~/.arknode"
INTERRUPTED = 130

given: dict[str, str | bool] = {}


def begin(args: list[str]) -> None:
    """`--json` is noted before parsing, so that a line that cannot be parsed fails in JSON."""
    given.clear()
    given["json"] = "--json" in args


def wants_json() -> bool:
    return bool(given.get("json"))


def directory(default: str = DEFAULT_DIRECTORY) -> Path:
    named = given.get("dir")
    if named == "":  # An unset shell variable must not fall back to another wallet.
        raise usage("--dir is empty")
    return Path(os.path.expanduser(str(named or os.environ.get("ARKNODE_DIR") or default)))


def usage(message: str) -> ArknodeError:
    """An error for options that do not go together; its exit status is 2."""
    return ArknodeError(message, "usage")
