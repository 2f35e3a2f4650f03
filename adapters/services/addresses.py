"""Asking a Lightning address or an LNURL for an invoice (LUD-06, LUD-16 and LUD-17)."""

from __future__ import annotations

import re
from ipaddress import ip_address

from arknode.actors.lightning.port import Addresses
from arknode.adapters.services import Service, Services
from arknode.adapters.strangers import Fetcher, connect
from arknode.adapters.transport import TransportError
from arknode.adapters.url import BaseUrl, split_url
from arknode.messages.errors import InvalidInput, Refused, Unreachable
from arknode.protocol import bolt11
from arknode.protocol.embit_bridge import bech32_decode, from_symbols
from arknode.protocol.errors import ProtocolError
from arknode.protocol.json_fields import Fields

_ADDRESS = re.compile(r"([a-z0-9_+-][a-z0-9._+-]*)@([^\s/?#@\\]+)")
_ANY_PUBLIC_ADDRESS = "1.1.1.1"


class AddressClient:
    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher

    def invoice(self, destination: str, sats: int, *, allow_private: bool = False) -> str:
        try:
            offer = self._ask(url_of(destination), allow_private)
            if offer.remark("tag") != "payRequest":
                raise Refused("that LNURL is not one to pay: it is for logging in or withdrawing")
            least, most = -(-offer.number("minSendable") // 1000), _most(offer)
            if not least <= sats <= most:
                raise Refused(f"the payee takes from {least:,} to {most:,} sats, not {sats:,}")
            callback = offer.text("callback").partition("#")[0]
            callback += f"{'&' if '?' in callback else '?'}amount={sats * 1000}"
            return self._ask(callback, allow_private).text("pr", bolt11.MAX_LENGTH)
        except ProtocolError as error:
            raise Refused(str(error)) from None

    def _ask(self, url: str, allow_private: bool) -> Fields:
        try:
            reply = self._fetcher.get(url, allow_private=allow_private)
        except TransportError as error:
            raise Unreachable(f"the payee's server does not answer: {error}") from None
        what = f"the reply of the payee's server (HTTP {reply.status})"
        if reply.status == 429 or reply.status >= 500:
            raise Unreachable(f"the payee's server is failing (HTTP {reply.status})")
        answer = Fields.parse(reply.body, what)
        if reply.status != 200 or answer.remark("status").upper() == "ERROR":
            reason = answer.remark("reason") or f"HTTP {reply.status}"
            raise Refused(f"the payee's server refused: {reason}")
        return answer


def url_of(destination: str) -> str:
    text = bolt11.bare(destination)
    if named := _ADDRESS.fullmatch(text.lower()):
        return _with_scheme(f"{named[2]}/.well-known/lnurlp/{named[1]}")
    if text[:9].lower() == "lnurlp://":
        return _with_scheme(text[9:])
    try:
        prefix, symbols, _ = bech32_decode(text, bolt11.MAX_LENGTH)
        if prefix == "lnurl":
            return from_symbols(symbols).decode()
    except (ProtocolError, UnicodeError):
        pass
    raise InvalidInput("that is not a Lightning address or an LNURL, or it has a typing error")


def _with_scheme(rest: str) -> str:
    """Nothing on loopback has a certificate. Whether it may be asked is decided later."""
    base, _ = split_url(f"https://{rest}")
    return f"{'http' if BaseUrl.parse(base).is_loopback else 'https'}://{rest}"


def _most(offer: Fields) -> int:
    """A server with no limit may write a number that no integer type holds."""
    value = offer.values.get("maxSendable")
    if isinstance(value, int | float) and value >= 2**53:
        return 2**53 // 1000
    return offer.number("maxSendable") // 1000


def _client(services: Services) -> AddressClient:
    if not services.simulated:
        return AddressClient(Fetcher(connect=lambda *to: services.adopt(connect(*to))))

    def resolve(host: str) -> list[str]:
        """Only for the checks: the simulated transport has no addresses."""
        try:
            return [str(ip_address("127.0.0.1" if host == "localhost" else host))]
        except ValueError:
            return [_ANY_PUBLIC_ADDRESS]

    return AddressClient(Fetcher(resolve, lambda url, *_: services.adopt(services.connect(url))))


SERVICE = Service(Addresses, _client)
