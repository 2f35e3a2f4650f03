"""Who is calling, and whether they may."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

from fastapi import Request, Security
from fastapi.security import HTTPBearer

from arknode.api.tokens import TokenLink, holder_of
from arknode.engine.link import Link
from arknode.messages.errors import Forbidden, Unauthorized
from arknode.messages.tokens import Scope, Token
from arknode.node import Node

NO_TOKEN = "send a token, as `Authorization: Bearer TOKEN`; `arknode token create` makes one"
_BEARER = HTTPBearer(scheme_name="token", auto_error=False)


@dataclass(frozen=True, slots=True)
class Caller:
    token: Token
    _link: Link
    _secret: str = field(repr=False)

    @property
    def node(self) -> Node:
        """The node, with every request made in this token's name and within its limits."""
        return Node(cast(Link, TokenLink(self._link, self.token.name)))

    def is_revoked(self) -> bool:
        """A stream asks this as it goes."""
        return holder_of(self._link, self._secret) is None

    def need_valid(self) -> None:
        if self.is_revoked():
            raise Unauthorized(f"token {self.token.name} is revoked")


def authenticate(node: Node, secret: str) -> Caller:
    if (token := holder_of(node._link, secret)) is None:
        raise Unauthorized("the token is unknown or revoked")
    return Caller(token, node._link, secret)


def needs(scope: Scope) -> Any:
    """A dependency that gives the `Caller`: `caller: Annotated[Caller, needs(Scope.READ)]`."""

    async def allowed(request: Request, _: object = Security(_BEARER)) -> Caller:
        caller: Caller | None = request.state.caller  # The gate has read the header.
        if caller is None:
            raise Unauthorized(NO_TOKEN)
        if not (token := caller.token).scope.includes(scope):
            message = f"this needs the {scope} scope, and token {token.name} has {token.scope}"
            raise Forbidden(message)
        return caller

    return Security(allowed, scopes=[scope.value])
