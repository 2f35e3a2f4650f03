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


def url() -> str | None:
    """Of the node to use, if it is on another host."""
    if "url" in given and "dir" in given:
        raise usage("give --url or --dir, not both")
    if "token_file" in given and "url" not in given:
        raise usage("--token-file goes with --url")
    return str(given["url"]) if "url" in given else None


def directory(default: str = DEFAULT_DIRECTORY) -> Path:
    if url() is not None:
        raise ArknodeError("this works only on the node's own host, not with --url", "local_only")
    named = given.get("dir")
    if named == "":  # An unset shell variable must not fall back to another wallet.
        raise usage("--dir is empty")
    return Path(os.path.expanduser(str(named or os.environ.get("ARKNODE_DIR") or default)))


def usage(message: str) -> ArknodeError:
    """An error for options that do not go together; its exit status is 2."""
    return ArknodeError(message, "usage")
