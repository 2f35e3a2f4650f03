"""Serving the table of routes."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter

from arknode.messages.plain import Json
from arknode.messages.tokens import Scope
from arknode.server.auth import Caller, needs

Reading = Annotated[Caller, needs(Scope.READ)]


def router() -> APIRouter:
    routes = APIRouter(prefix="/v1")

    @routes.get("/balance")
    def balance(caller: Reading) -> Json:
        return caller.node.balance().as_json()

    return routes
