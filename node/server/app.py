"""The ASGI application. A module adds routes with an `APIRouter`, listed in `_routers`."""

from __future__ import annotations

import functools
from collections.abc import Collection
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.plain import Json
from arknode.node import Node
from arknode.server import calls
from arknode.server.gate import Gate, refusal
from arknode.web.limits import Limits


def create_app(node: Node, *, limits: Limits | None = None, hosts: Collection[str] = ()) -> FastAPI:
    """Routes find `node`, `limits` and `closing` in `request.app.state`."""
    app, limits = _app(), limits or Limits()
    app.state.node, app.state.limits, app.state.closing = node, limits, False
    app.add_middleware(Gate, node=node, limits=limits, hosts=hosts)
    return app


def openapi_document() -> Json:
    """The OpenAPI document, made from the Python API's own signatures and types."""
    return _app().openapi()


@functools.cache
def _routers() -> tuple[APIRouter, ...]:
    return (calls.router(),)


def _app() -> FastAPI:
    app = FastAPI(
        title="arknode",
        version=version("arknode"),
        summary="An Ark wallet and node. Amounts are sats, times Unix seconds, and bytes hex.",
        routes=[route for router in _routers() for route in router.routes],
        docs_url=None,  # Those pages load their scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(HTTPException, _unrouted)
    return app


async def _invalid(request: Request, error: Any) -> JSONResponse:
    first, *_ = error.errors()
    if isinstance(error.body, bytes):
        return refusal(InvalidInput("send the body as JSON, with Content-Type: application/json"))
    place, name = (*first["loc"], "")[:2]
    subject = name if name and isinstance(name, str) else f"the {place}"
    return refusal(InvalidInput(f"{subject!a:.80}: {first['msg']}".replace("'", "", 2)))


async def _unrouted(request: Request, error: Any) -> JSONResponse:
    message = f"{request.method} {request.scope['path']!a:.80}: {error.detail}"
    response = refusal((NotFound if error.status_code == 404 else InvalidInput)(message))
    response.status_code = error.status_code
    response.headers.update(error.headers or {})
    return response
