"""The HTTP API. Needs the `server` extra."""

from __future__ import annotations

from importlib.util import find_spec

from arknode.messages.errors import ArknodeError

if not (find_spec("fastapi") and find_spec("uvicorn")):
    raise ArknodeError("the HTTP API needs: pip install 'arknode[server]'", "missing_extra")

from arknode.messages.delegate_server import DelegateSettings
from arknode.server.app import create_app, openapi_document
from arknode.server.delegate import DelegateServer
from arknode.server.listener import Server
from arknode.web.limits import Limits

__all__ = [
    "DelegateServer",
    "DelegateSettings",
    "Limits",
    "Server",
    "create_app",
    "openapi_document",
]
