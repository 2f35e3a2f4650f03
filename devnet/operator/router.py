"""From a request to its handler."""

from __future__ import annotations

import re

from arknode.devnet.operator.context import Handler, Routes
from arknode.devnet.operator.errors import Status
from arknode.devnet.operator.fields import Call, Fields, Query
from arknode.devnet.wire import Request


class Router:
    def __init__(self) -> None:
        self._exact: dict[str, Handler] = {}
        self._patterns: list[tuple[re.Pattern[str], Handler]] = []

    def add(self, routes: Routes) -> None:
        for route, handler in routes.items():
            if "*" in route:
                pattern = re.escape(route).replace(r"\*", "([^/]+)")
                self._patterns.append((re.compile(pattern), handler))
            else:
                self._exact[route] = handler

    def resolve(self, request: Request) -> tuple[Handler, Call]:
        handler, path = self._find(f"{request.method} {request.path}")
        if request.method == "GET":
            return handler, Call(Query.of_pairs(request.query), path)
        return handler, Call(Fields.of_body(request.body), path)

    def _find(self, route: str) -> tuple[Handler, tuple[str, ...]]:
        if route in self._exact:
            return self._exact[route], ()
        for pattern, handler in self._patterns:
            if match := pattern.fullmatch(route):
                return handler, match.groups()
        raise Status.NOT_FOUND("Not Found")
