"""Serving the table of routes."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Callable
from datetime import date
from inspect import Parameter
from typing import Annotated, Any

import anyio.to_thread
from fastapi import APIRouter, Header, Path, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import create_model
from starlette.routing import Match
from starlette.types import Scope

from arknode.messages.errors import InvalidInput, NotRunning, Timeout
from arknode.messages.plain import plain
from arknode.protocol.text import shown
from arknode.server import invoices, models
from arknode.server.auth import Caller, needs
from arknode.web.route import Route
from arknode.web.routes import ROUTES
from arknode.web.statuses import Failure, all_statuses
from arknode.web.values import choices

_FIRST_POLL, _LAST_POLL = 0.005, 0.1
_ON_LOOP = {"invoices.create": invoices.create}
"""Tried before a call gets a thread, whose hand-offs would cost more than its work."""
_KEY = Header(alias="Idempotency-Key", description="A repeat under the same key does nothing more.")


class _TableRoute(APIRoute):
    """The router tries each route in turn, so one that cannot match must say so cheaply."""

    def __init__(self, path: str, *args: Any, **named: Any) -> None:
        super().__init__(path, *args, **named)
        self._ending = path.rpartition("}")[2]

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return super().matches(scope) if scope["path"].endswith(self._ending) else (Match.NONE, {})


def router(described: bool) -> APIRouter:
    """Describing the results takes a while, and only the OpenAPI document needs it."""
    routes = APIRouter(route_class=_TableRoute)
    for route in ROUTES:
        about = inspect.getdoc(route.function) or ""
        routes.add_api_route(
            route.path,
            _endpoint(route, described),
            methods=[route.method],
            operation_id=route.name.replace(".", "_"),
            summary=route.name.replace(".", ": ").replace("_", " ").capitalize(),
            description=f"{about}\n\nNeeds the `{route.scope}` scope.".strip(),
            response_model=_result(route) if described else None,
            responses=failures() if described else None,
        )
    return routes


def failures() -> dict[int | str, dict[str, Any]]:
    return {status: {"model": models.result(Failure)} for status in all_statuses()}


def need_known(request: Request, names: Any) -> None:
    """`POST /v1/pay?dry_run=true` must not pay."""
    if unknown := sorted(set(request.query_params) - set(names)):
        raise InvalidInput(f"this route's query takes no {shown(unknown[0], 80)}")


def _title(route: Route) -> str:
    return route.name.replace(".", "_").title().replace("_", "")


def _result(route: Route) -> Any:
    result = models.result(route.signature.return_annotation)
    if route.field:
        return create_model(f"{_title(route)}Result", **{route.field: (result, ...)})  # type: ignore[call-overload]
    return create_model(f"{_title(route)}Result") if result is type(None) else result


def _endpoint(route: Route, described: bool) -> Callable[..., Any]:
    taken = route.signature.parameters
    rest = [each for each in taken.values() if each.name not in route.in_path]
    query = rest if route.method == "GET" else []
    declared = [_parameter("request", Request), _parameter("caller", Caller, needs(route.scope))]
    for name in route.in_path:
        declared.append(_parameter(name, models.argument(taken[name].annotation), Path()))
    for each in query:
        declared.append(_parameter(each.name, _in_query(each.annotation), models.default(each)))
    has_body = bool(rest and not query)
    is_keyed = has_body and "key" in taken and taken["key"].default is None
    if has_body:
        model = models.body_model(f"{_title(route)}Request", rest)
        is_optional = all(each.default is not each.empty for each in rest)
        declared.append(_parameter("body", model, None if is_optional else Parameter.empty))
    if is_keyed and described:  # FastAPI takes longer to read a header than to check a whole body.
        declared.append(_parameter("header_key", Annotated[str | None, _KEY], None))

    async def endpoint(
        request: Request, caller: Caller, body: Any = None, **named: Any
    ) -> Response:
        need_known(request, (each.name for each in query))
        named |= dict(body or ())
        if is_keyed and (header_key := request.headers.get("idempotency-key")) is not None:
            named["key"] = _one_key(header_key, named.get("key"))
        return await (_wait if route.waits else _call)(route, request, caller, named)

    endpoint.__signature__ = inspect.Signature(declared)  # type: ignore[attr-defined]
    return endpoint


def _parameter(name: str, hint: Any, default: Any = Parameter.empty) -> Parameter:
    given = Parameter.empty if default is ... else default
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=hint, default=given)


def _in_query(hint: Any) -> Any:
    """A query is all text, so a date in Unix seconds is read as the CLI reads it."""
    if date not in choices(hint):
        return models.argument(hint)
    return str | None if type(None) in choices(hint) else str


def _one_key(header: str, in_body: str | None) -> str:
    try:
        key = header.encode("latin-1").decode()
    except UnicodeError:
        raise InvalidInput("an Idempotency-Key is text in UTF-8") from None
    if in_body not in (None, key):
        raise InvalidInput("the Idempotency-Key and the body's key differ: give one")
    return key


async def _call(route: Route, request: Request, caller: Caller, named: dict[str, Any]) -> Response:
    def respond() -> Response:
        return _response(route, route.run(caller.node, named))

    if (on_loop := _ON_LOOP.get(route.name)) and (result := await on_loop(caller, **named)):
        return _response(route, result)
    threads = request.app.state.threads
    return await anyio.to_thread.run_sync(respond, abandon_on_cancel=True, limiter=threads)


async def _wait(route: Route, request: Request, caller: Caller, named: dict[str, Any]) -> Response:
    """A GET only watches, so it looks now and then, and holds no thread in between."""
    state, asked = request.app.state, named.get("timeout")
    most = state.limits.wait_seconds
    seconds = max(0, min(most, most if asked is None else asked))
    if route.method != "GET":
        return await _call(route, request, caller, named | {"timeout": seconds})
    deadline, pause = time.monotonic() + seconds, _FIRST_POLL
    while True:
        try:
            return await _call(route, request, caller, named | {"timeout": 0})
        except Timeout:
            if (left := deadline - time.monotonic()) <= 0 or await request.is_disconnected():
                raise
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.5, _LAST_POLL)
        caller.need_valid()
        if state.closing:
            raise NotRunning("the server is stopping")


def _response(route: Route, result: Any) -> Response:
    data = _json(result)
    return JSONResponse({route.field: data} if route.field else data or {})


def _json(result: Any) -> Any:
    if isinstance(result, list):
        return [_json(each) for each in result]
    return result.as_json() if hasattr(result, "as_json") else plain(result)
