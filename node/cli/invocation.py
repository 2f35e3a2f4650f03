"""The options that every command takes, as given to this one."""

from __future__ import annotations

import abc
import contextlib
import os
import threading
from collections import UserDict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from arknode.messages.errors import ArknodeError

if TYPE_CHECKING:
    from arknode.node import Node
    from arknode.reader import Reader

DEFAULT_DIRECTORY = "~/.arknode"
INTERRUPTED = 130


class Visit(abc.ABC):
    """A command that a running node's process does for another, in place of its surroundings."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.given: dict[str, str | bool] = {}
        self.said: list[tuple[str, str]] = []
        """For `output.repeat`."""
        self.doing = ""
        """The text of its spinner."""

    @abc.abstractmethod
    def reader(self) -> Reader: ...

    @abc.abstractmethod
    def node(self) -> Node: ...


class _Thread(threading.local):
    visit: Visit | None = None


class _Given(UserDict[str, str | bool]):
    def __init__(self) -> None:
        self._own: dict[str, str | bool] = {}

    @property
    def data(self) -> dict[str, str | bool]:  # type: ignore[override]
        return _thread.visit.given if _thread.visit else self._own


_thread = _Thread()
given = _Given()


def visit() -> Visit | None:
    return _thread.visit


@contextlib.contextmanager
def visiting(visit: Visit) -> Iterator[None]:
    _thread.visit = visit
    try:
        yield
    finally:
        _thread.visit = None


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
    if _thread.visit:
        return _thread.visit.directory
    named = given.get("dir")
    if named == "":  # An unset shell variable must not fall back to another wallet.
        raise usage("--dir is empty")
    return Path(os.path.expanduser(str(named or os.environ.get("ARKNODE_DIR") or default)))


def usage(message: str) -> ArknodeError:
    """An error for options that do not go together; its exit status is 2."""
    return ArknodeError(message, "usage")
