"""A server's base URL: checked once, with its credentials kept apart."""

from __future__ import annotations

import base64
import ipaddress
import re
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlencode

import httpx

from arknode.adapters.transport import MAX_REPLY, Request
from arknode.messages.errors import InvalidInput

_HOST = re.compile(rb"[A-Za-z0-9._:-]+")


def basic_auth(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()


@dataclass(frozen=True, slots=True)
class BaseUrl:
    origin: httpx.URL
    """Scheme, host and port: all that an error may show, as a path can hold an API key."""
    prefix: str = field(repr=False)
    authorization: str | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> BaseUrl:
        # No message quotes the text: a password in a malformed URL can be anywhere in it.
        text = text.strip()
        if not text.lower().startswith(("http://", "https://")):
            raise InvalidInput("the URL must start with http:// or https://")
        try:
            url = httpx.URL(text)
            host = url.host
        except (httpx.InvalidURL, ValueError):
            raise InvalidInput(
                "the URL has a malformed host or port, or a stray character"
            ) from None
        if not host:
            raise InvalidInput("the URL names no host")
        labels = url.raw_host.removesuffix(b".").split(b".")
        if not _HOST.fullmatch(url.raw_host) or not all(0 < len(label) < 64 for label in labels):
            raise InvalidInput("the URL's host is not a valid name or address")
        if url.port is not None and not 0 < url.port < 65536:
            raise InvalidInput("the URL's port must be from 1 to 65535")
        if url.query or url.fragment:
            raise InvalidInput("the URL must have no query (?) or fragment (#)")
        return cls(
            httpx.URL(scheme=url.scheme, host=host, port=url.port),
            url.raw_path.decode().rstrip("?").rstrip("/"),
            basic_auth(url.username, url.password) if url.userinfo else None,
        )

    def target(self, request: Request) -> bytes:
        """The path and query, as they go on the wire."""
        target = ("" if request.from_root else self.prefix) + quote(request.path, safe="/,")
        if request.query:
            target += "?" + urlencode(request.query, safe=":")
        return target.encode() or b"/"

    @property
    def is_loopback(self) -> bool:
        host = self.origin.host.rstrip(".")
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified

    def check_protected(self, what: str) -> BaseUrl:
        """Refuse a server whose replies anybody on the way could change."""
        if self.origin.scheme == "https" or self.is_loopback or self.origin.host.endswith(".onion"):
            return self
        host = self.origin.host
        raise InvalidInput(f"{what} must be reached over TLS, and {host} is named without")

    def proxy(self) -> str | None:
        """The proxy that the environment names for this server. To a proxy, loopback is itself."""
        if self.is_loopback or urllib.request.proxy_bypass(self.origin.netloc.decode()):
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(self.origin.scheme) or proxies.get("all")
        return proxy and (proxy if "://" in proxy else f"http://{proxy}")


def split_url(url: str, limit: int = MAX_REPLY) -> tuple[str, Request]:
    """A whole URL as a base, which `BaseUrl.parse` has yet to check, and the GET of the rest."""
    base, _, query = url.strip().partition("#")[0].partition("?")
    pairs = tuple(parse_qsl(query, keep_blank_values=True))
    return base, Request("GET", "/" if base.endswith("/") else "", pairs, limit=limit)
