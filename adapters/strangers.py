"""Fetching a URL that a stranger chose, which must not reach what only this machine can."""

from __future__ import annotations

import ipaddress
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from urllib.parse import urljoin

from arknode.adapters.http import HttpTransport
from arknode.adapters.transport import Reply, Transport, TransportError
from arknode.adapters.url import BaseUrl, split_url
from arknode.messages.errors import InvalidInput, Refused

MAX_REDIRECTS = 3
MAX_REPLY = 256 * 1024
"""An LNURL's metadata may hold a picture."""
_MAX_URL = 2048
_REDIRECTS = (301, 302, 303, 307, 308)
_GLOBAL_V6, _NAT64 = ipaddress.ip_network("2000::/3"), ipaddress.ip_network("64:ff9b::/96")
# Some versions of Python call parts of these global.
_SPECIAL = [ipaddress.ip_network(net) for net in ("192.0.0.0/24", "2001::/23", "2002::/16")]


def resolve(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def connect(url: str, address: str, seconds: float) -> Transport:
    return HttpTransport(url, timeout=seconds, address=address)


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if address in _NAT64:
        address = ipaddress.IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_V6:
        return False
    return (
        address.is_global
        and not address.is_multicast
        and not any(address in net for net in _SPECIAL)
    )


@dataclass(frozen=True, slots=True)
class Fetcher:
    """A name is resolved once, and the connection goes to the very address that was checked."""

    resolve: Callable[[str], Sequence[str]] = resolve
    connect: Callable[[str, str, float], Transport] = connect
    seconds: float = 15
    """For one `get`, with its lookups and redirects."""

    def get(self, url: str, *, allow_private: bool = False) -> Reply:
        """`allow_private` admits private addresses, and plain HTTP to those alone."""
        end = time.monotonic() + self.seconds
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._get(url, allow_private, end)
            if reply.status not in _REDIRECTS or not reply.location:
                return reply
            try:
                url = urljoin(url, reply.location)
            except ValueError:
                raise Refused("the server redirects to a malformed URL") from None
        raise Refused(f"the server redirects more than {MAX_REDIRECTS} times")

    def _get(self, url: str, allow_private: bool, end: float) -> Reply:
        if len(url) > _MAX_URL:
            raise InvalidInput(f"the URL is longer than {_MAX_URL} characters")
        base, request = split_url(url, MAX_REPLY)
        parsed = BaseUrl.parse(base)
        host, plain = parsed.origin.raw_host.decode(), parsed.origin.scheme != "https"
        not_https = Refused(f"{host} is named without HTTPS, so it is not asked")
        if parsed.authorization or host.rstrip(".").endswith(".onion"):
            raise Refused(f"{host} is an onion or is named with a password, so it is not asked")
        if plain and not (allow_private or parsed.is_loopback):
            raise not_https
        addresses = self._addresses(host, end)
        if not allow_private and not all(map(is_public, addresses)):
            raise Refused(
                f"{host} is at a private address: `private_lnurl` in the policy allows it"
            )
        if plain and any(map(is_public, addresses)):
            raise not_https
        failure = TransportError(f"{host}: no answer came in time")
        for address in addresses:
            if (left := end - time.monotonic()) > 0:
                transport = self.connect(base, address, left)
                try:
                    return transport.request(request)
                except TransportError as error:
                    failure = error
                finally:
                    transport.close()
        raise failure

    def _addresses(self, host: str, end: float) -> list[str]:
        """At most one of each family. A lookup cannot be interrupted, so it has its own thread."""
        found: Future[Sequence[str]] = Future()

        def look_up() -> None:
            try:
                found.set_result(self.resolve(host))
            except (OSError, UnicodeError):
                found.set_result(())

        threading.Thread(target=look_up, name="arknode-lookup", daemon=True).start()
        try:
            addresses = found.result(max(0, end - time.monotonic()))
        except TimeoutError:
            addresses = ()
        if not addresses:
            raise TransportError(f"{host}: the name cannot be resolved")
        families: dict[bool, str] = {}
        for address in addresses:
            families.setdefault(":" in address, address)
        return list(families.values())
