"""The ASGI application. A module adds routes with an `APIRouter`, listed in `_routers`."""

from __future__ import annotations

import functools
from collections.abc import Collection
from importlib.metadata import version
from typing import Any

from anyio import CapacityLimiter
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.routing import Match

from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.plain import Json
from arknode.node import Node
from arknode.protocol.text import shown
from arknode.server import calls, events, live_dump
from arknode.server.gate import Gate, refusal
from arknode.web.limits import Limits
from arknode.web.route import PREFIX


def create_app(node: Node, *, limits: Limits | None = None, hosts: Collection[str] = ()) -> FastAPI:
    """Routes find `node`, `limits` and `closing` in `request.app.state`."""
    app, limits = _app(described=False), limits or Limits()
    app.state.node, app.state.limits, app.state.closing = node, limits, False
    app.state.threads = CapacityLimiter(limits.connections)  # So no call waits for another's.
    app.add_middleware(Gate, node=node, limits=limits, hosts=hosts)
    for path in ("/openapi.json", f"{PREFIX}/openapi.json"):
        app.add_route(path, lambda request: JSONResponse(openapi_document()))
    return app


@functools.cache
def openapi_document() -> Json:
    """The OpenAPI document, made from the Python API's own signatures and types."""
    return _app(described=True).openapi()


@functools.cache
def _routers(described: bool) -> tuple[APIRouter, ...]:
    return calls.router(described), events.router(described), live_dump.router


def _app(described: bool) -> FastAPI:
    app = FastAPI(
        title="arknode",
        version=version("arknode"),
        summary="An Ark wallet and node. Amounts are sats, times Unix seconds, and bytes hex.",
        routes=[route for router in _routers(described) for route in router.routes],
        openapi_url=None,  # And so no /docs, whose page loads scripts from another site.
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(HTTPException, _unrouted)
    return app


async def _invalid(request: Request, error: Any) -> JSONResponse:
    if isinstance(error.body, bytes):
        return refusal(InvalidInput("send the body as JSON, with Content-Type: application/json"))
    # Of the types that a value may have, it was meant for the one that got furthest.
    found = max(error.errors(), key=lambda each: len(each["loc"]))
    place, *path = found["loc"]
    steps = [step for step in path if step not in ("str", "int", "float") and "[" not in str(step)]
    subject = f"the {place}"
    if steps and found["type"] != "json_invalid":
        subject = shown(".".join(map(str, steps)), 80)
    return refusal(InvalidInput(f"{subject}: {found['msg']}"))


async def _unrouted(request: Request, error: Any) -> JSONResponse:
    message = f"{request.method} {shown(request.scope['path'], 80)}: {error.detail}"
    response = refusal((NotFound if error.status_code == 404 else InvalidInput)(message))
    response.status_code = error.status_code
    if error.status_code == 405:  # The router names only those of the first route on the path.
        there = (
            each for each in request.app.routes if each.matches(request.scope)[0] != Match.NONE
        )
        response.headers["allow"] = ", ".join(sorted({m for each in there for m in each.methods}))
    return response
