"""Tokens for the HTTP API."""

from __future__ import annotations

import builtins
import hashlib
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

from arknode.api import inputs, payees
from arknode.api.guard import guarded
from arknode.api.inputs import Amount
from arknode.api.namespace import Namespace
from arknode.engine.link import Link
from arknode.messages.codec import Record
from arknode.messages.errors import InvalidInput, NotFound
from arknode.messages.plain import AsJson
from arknode.messages.tokens import TOKENS, OnBehalf, Revoke, Scope, Token
from arknode.protocol.text import shown
from arknode.storage.tokens import BY_DIGEST, BY_NAME, spent
from arknode.storage.txn import View

MAX_DESTINATIONS = 1_000
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


@dataclass(frozen=True, slots=True)
class TokenInfo(AsJson):
    name: str
    scope: Scope
    max_payment: int | None
    """The most that one operation may take, fees included."""
    max_day: int | None
    """The same, for any 24 hours."""
    destinations: tuple[str, ...]
    """With none, it may pay anybody."""
    spent: int
    """What counts against `max_day`. It is kept only for a token with limits."""
    created_at: int
    revoked_at: int | None


@dataclass(frozen=True, slots=True)
class NewToken(TokenInfo):
    token: str = field(repr=False)
    """The secret. The node keeps only its hash."""


class TokenReader(Namespace):
    @guarded
    def list(self) -> builtins.list[TokenInfo]:
        """Every token by name, the revoked ones too."""
        with self._link.store.read() as view:
            return [TokenInfo(*self._fields(view, token)) for token in BY_NAME.values(view)]

    @guarded
    def get(self, name: str) -> TokenInfo:
        """One token, with what it has spent."""
        with self._link.store.read() as view:
            if not (_NAME.fullmatch(name) and (token := BY_NAME.get(view, name))):
                raise NotFound(f"no token is called {shown(name, 80)}")
            return TokenInfo(*self._fields(view, token))

    def _fields(self, view: View, it: Token) -> tuple[Any, ...]:
        limits = it.max_payment, it.max_day, tuple(it.destinations.values())
        used = spent(view, it.name, self._link.now(view))
        return it.name, it.scope, *limits, used, it.created_at, it.revoked_at


class Tokens(TokenReader):
    @guarded
    def create(
        self,
        name: str,
        scope: Scope | str,
        *,
        max_payment: Amount | None = None,
        max_day: Amount | None = None,
        destinations: Iterable[str] | None = None,
    ) -> NewToken:
        """Make a token. Its secret is in the result, and nowhere else.

        Only the `spend` scope takes limits. The caps include fees.
        """
        if not _NAME.fullmatch(name):
            rule = "up to 64 letters, digits, dots, hyphens and underscores"
            raise InvalidInput(f"a token's name is {rule}, not {shown(name, 80)}")
        if scope not in builtins.list(Scope):
            raise InvalidInput(f"{shown(scope)} is no scope; use one of: {', '.join(Scope)}")
        each, daily = (
            None if cap is None else inputs.sats(cap, "a cap", least=0)
            for cap in (max_payment, max_day)
        )
        secret = f"arknode_{secrets.token_urlsafe(32)}"
        token = Token(name, Scope(scope), _digest(secret), each, daily, self._scripts(destinations))
        if token.is_limited and token.scope is not Scope.SPEND:
            raise InvalidInput(f"caps and destinations go with the spend scope, not with {scope}")
        stored = cast(Token, self._link.ask(TOKENS, token))
        with self._link.store.read() as view:
            return NewToken(*self._fields(view, stored), token=secret)  # type: ignore[misc]

    @guarded
    def revoke(self, name: str) -> TokenInfo:
        """Refuse the token from this commit on, and end its streams. Its operations go on."""
        self._link.ask(TOKENS, Revoke(self.get(name).name))
        return self.get(name)

    def _scripts(self, destinations: Iterable[str] | None) -> dict[bytes, str]:
        if destinations is None:
            return {}
        given = [destinations] if isinstance(destinations, str) else destinations
        if not (texts := inputs.listed(given, "the list of destinations", MAX_DESTINATIONS)):
            raise InvalidInput("the list of destinations is empty; leave it out to allow any")
        with self._link.store.read() as view:
            found = [payees.destination_of(view, self._link.now(view), text) for text in texts]
        return {way.script: way.text for each in found for way in (each, each.fallback) if way}


def holder_of(link: Link, secret: str) -> Token | None:
    """The token with this secret, unless it is revoked."""
    with link.store.read() as view:
        name = BY_DIGEST.get(view, _digest(secret).hex())
        return BY_NAME.need(view, name) if name else None


class TokenLink:
    """Stands in for a link, and makes each of its requests in a token's name."""

    def __init__(self, link: Link, token: str) -> None:
        self._link, self._token = link, token

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    def ask(self, to: str, message: Record, *args: Any, **named: Any) -> Record | None:
        return self._link.ask(TOKENS, OnBehalf(self._token, to, message), *args, **named)

    def close(self) -> None:
        """The link is the node's own."""


def _digest(secret: str) -> bytes:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
