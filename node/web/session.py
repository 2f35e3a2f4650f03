"""The client's side of one route: its request, its retries and its errors."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import ssl
import time
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import quote

import httpx

from arknode.api import inputs
from arknode.api.operation import Operation
from arknode.api.views import Movement
from arknode.home.layout import Directory
from arknode.messages.errors import (
    InvalidInput,
    NotFound,
    NotRunning,
    Overloaded,
    Timeout,
    Unauthorized,
    Unreachable,
)
from arknode.protocol.network import Network
from arknode.protocol.text import shown
from arknode.web.limits import Limits, is_loopback
from arknode.web.route import Route
from arknode.web.statuses import Failure
from arknode.web.values import choices, from_json

PATIENCE = 60
"""For a server that is away or silent, unless the caller gave a timeout."""
_PAUSE = 0.25
_UNKNOWN = "; the request may be stored, so repeat it only under its key"


class Session:
    """Safe to share between threads."""

    def __init__(
        self,
        url: str,
        token: str | None,
        ca: Directory | None,
        insecure: bool,
        timeout: float | None,
    ) -> None:
        if timeout is not None and timeout <= 0:
            raise InvalidInput("a timeout is a number of seconds above zero")
        if not token:
            advice = "pass token=, or to the CLI --token-file or ARKNODE_TOKEN"
            raise Unauthorized(f"a node at a URL needs a token: {advice}")
        if not re.fullmatch("[!-~]+", token):
            raise Unauthorized("a token is one word of ASCII")
        self.url, self.timeout = _checked(url, insecure), timeout
        self.network: Network | None = None
        is_tls = self.url.startswith("https")
        self._http = httpx.Client(
            base_url=self.url,
            headers={"authorization": f"Bearer {token}"},
            verify=_trusting(ca) if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=is_tls,  # A proxy would read a token that travels in the clear.
            # The server drops an idle connection after 5 s, and must not do so under a request.
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
        )

    def close(self) -> None:
        self._http.close()

    def call(self, route: Route, named: dict[str, Any], patient: bool = True) -> Any:
        """Its result, with an operation as its `Movement`."""
        own = named.get("timeout") if route.waits else None
        seconds = self.timeout if own is None else own
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        while True:
            if route.waits:
                left = max(0.0, deadline - time.monotonic())
                named = {**named, "timeout": min(left, Limits().wait_seconds)}
            try:
                data = self._deliver(route, named, patient)
                break
            except Timeout as error:
                if not route.waits or error.code != "timeout" or time.monotonic() >= deadline:
                    raise
        hint = route.signature.return_annotation
        if hint is type(None):
            return None
        value = data[route.field] if route.field else data
        return from_json(Movement if hint is Operation else hint, value, self.network)

    def _deliver(self, route: Route, named: dict[str, Any], patient: bool) -> Any:
        """Sent again only if that cannot pay twice: it never arrived, or a repeat is harmless."""
        patience = self.timeout or PATIENCE
        deadline = time.monotonic() + (patience if patient else 0)
        repeatable = route.method == "GET" or route.waits or bool(named.get("key"))
        while True:
            if self._http.is_closed:
                raise NotRunning("the node is closed")
            try:
                return self._exchange(route, named, patience + named.get("timeout", 0))
            except (Overloaded, NotRunning) as error:
                failure: Exception = error
                again = repeatable or isinstance(error, Overloaded)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = NotRunning(f"no node answers at {self.url}: {error}")
                again = not _is_about_tls(error)
            except httpx.TimeoutException:
                note = "" if route.method == "GET" else _UNKNOWN
                raise Timeout(f"{self.url} has not answered in time{note}", "no_answer") from None
            except httpx.HTTPError as error:
                note = "" if route.method == "GET" else _UNKNOWN
                failure = Unreachable(f"lost the connection to {self.url}: {error}{note}")
                again = repeatable
            if not again or time.monotonic() + _PAUSE > deadline:
                raise failure
            time.sleep(_PAUSE)

    def _exchange(self, route: Route, named: dict[str, Any], seconds: float) -> Any:
        try:
            given = {name: _plain(value) for name, value in named.items() if value is not None}
            path = route.path.format_map({n: _segment(given.pop(n, "")) for n in route.in_path})
            if route.method == "GET":
                given = {name: _in_query(route, name, value) for name, value in given.items()}
                request = self._http.build_request("GET", path, params=given, timeout=seconds)
            else:
                body, kind = json.dumps(given, allow_nan=False), "application/json"
                request = self._http.build_request(
                    "POST", path, content=body, headers={"content-type": kind}, timeout=seconds
                )
        except (TypeError, ValueError, OverflowError, RecursionError, httpx.InvalidURL) as error:
            raise InvalidInput(f"{route.name}: {error}", getattr(error, "code", None)) from None
        response = self._http.send(request)
        try:
            if response.status_code == 200:
                return dict(response.json())
            failure = from_json(Failure, response.json(), None).error.error()
        except (ValueError, TypeError, AttributeError):  # As from a proxy, whose node is away.
            raise httpx.DecodingError(f"HTTP {response.status_code} is no node's answer") from None
        raise failure


def _checked(url: str, insecure: bool) -> str:
    parts = None
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        parts = httpx.URL(url)
    is_web = parts and parts.scheme in ("http", "https") and 0 < (parts.port or 1) < 1 << 16
    if not (parts and is_web and parts.host) or parts.userinfo or parts.query or parts.fragment:
        raise InvalidInput("a node's URL is such as https://HOST:8400, with no login or query")
    if not (parts.scheme == "https" or insecure or is_loopback(parts.host)):
        message = f"the token would reach {parts.host} in the clear: use https"
        raise InvalidInput(
            f"{message}, or else insecure=True or ARKNODE_INSECURE=1", "tls_required"
        )
    return str(parts).rstrip("/").removesuffix("/v1")


def _trusting(ca: Directory | None) -> ssl.SSLContext | bool:
    try:
        return True if ca is None else ssl.create_default_context(cafile=os.path.expanduser(ca))
    except OSError as error:
        message = f"cannot read certificates from {ca}: {error.strerror}"
        raise InvalidInput(message, "invalid_certificate") from None


def _is_about_tls(error: BaseException | None) -> bool:
    """Waiting mends no certificate."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None


def _segment(value: object) -> str:
    """No id has a slash, or is all dots. Either would name another route."""
    if not (text := str(value)).strip(".") or "/" in text:
        raise NotFound(f"nothing has the id {shown(text, 80)}")
    return quote(text, safe="")


def _in_query(route: Route, name: str, value: Any) -> Any:
    """Text with fewer digits is not taken for Unix seconds."""
    is_date = date in choices(route.signature.parameters[name].annotation)
    return f"{int(value):09d}" if is_date and type(value) in (int, float) else value


def _plain(value: Any) -> Any:
    match value:
        case None | str() | int() | float():
            return value
        case Operation():
            return value.id
        case bytes():
            return value.hex()
        case timedelta():
            return value.total_seconds()
        case datetime() | date():
            return value.isoformat()
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case Iterable():
            return [_plain(item) for item in inputs.listed(value, "a list")]
    raise TypeError(f"it takes no {type(value).__name__}")
