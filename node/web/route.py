"""One route: its scope, its path, and the Python call whose arguments and result it has."""

from __future__ import annotations

import functools
import inspect
import operator
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import arknode
from arknode.messages.tokens import Scope
from arknode.node import Node

PREFIX = "/v1"
READ, RECEIVE, SPEND, ADMIN = Scope


@dataclass(frozen=True)
class Route:
    scope: Scope
    line: str
    """Its method and path. The rest of the arguments are a GET's query, or a POST's JSON body."""
    call: str | Callable[..., Any]
    """A method of `Node`, such as `invoices.create`; or a function that takes the node."""
    field: str = ""
    """The key that holds a result which is no JSON object."""

    @property
    def method(self) -> str:
        return self.line.split()[0]

    @property
    def path(self) -> str:
        return PREFIX + self.line.split()[1]

    @property
    def name(self) -> str:
        return self.call if isinstance(self.call, str) else self.call.__name__

    @property
    def in_path(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.line)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        if not isinstance(self.call, str):
            return self.call
        space, _, name = self.call.rpartition(".")
        found: Callable[..., Any] = getattr(namespace(space), name)
        return found

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        """With its types resolved, and without the node."""
        hints = _hints(self.function)
        _, *taken = inspect.signature(self.function).parameters.values()
        typed = [each.replace(annotation=hints[each.name]) for each in taken]
        return inspect.Signature(typed, return_annotation=hints["return"])

    @property
    def waits(self) -> bool:
        """The server bounds its `timeout`, so a client that would wait for longer asks again."""
        return "timeout" in self.signature.parameters

    def run(self, node: Node, arguments: dict[str, Any]) -> Any:
        if isinstance(self.call, str):
            return operator.attrgetter(self.call)(node)(**arguments)
        return self.call(node, **arguments)


def namespace(name: str) -> type:
    """The class of `node.NAME`; or with no name, the node's."""
    return _hints(getattr(Node, name).fget)["return"] if name else Node


class _PublicNames(dict[str, Any]):
    """Modules import some types only for type checkers."""

    def __missing__(self, name: str) -> Any:
        if name not in arknode.__all__:
            raise KeyError(name)
        return getattr(arknode, name)


def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    return typing.get_type_hints(function, localns=_PublicNames())
