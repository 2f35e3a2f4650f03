"""Signing and posting a message, as the Standard Webhooks specification has it."""

from __future__ import annotations

import base64
import hmac
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

from arknode.actors.webhooks.port import Endpoints
from arknode.adapters.services import Service, Services
from arknode.adapters.transport import Request, TransportError
from arknode.messages.errors import RateLimited, Refused
from arknode.messages.webhooks import GONE, NO_SECRET

SECRET_PREFIX = "whsec_"
_FAILED = "webhook_failed"
_MAX_REPLY = 1 << 20


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A URL may be a secret too, by its password, path or query."""

    url: str = field(repr=False)
    key: bytes = field(repr=False)

    @property
    def secret(self) -> str:
        return SECRET_PREFIX + base64.b64encode(self.key).decode()

    def as_file(self) -> bytes:
        return json.dumps({"url": self.url, "secret": self.secret}).encode()

    @classmethod
    def read(cls, file: Path) -> Endpoint:
        try:
            found = json.loads(file.read_bytes())
            key = base64.b64decode(found["secret"].removeprefix(SECRET_PREFIX), validate=True)
            return cls(str(found["url"]), key)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            message = "the file with its secret is damaged or missing, which it is in any copy"
            raise Refused(message, NO_SECRET) from None
        except OSError as error:
            raise Refused(f"{file} cannot be read: {error.strerror}", _FAILED) from None


class Poster:
    def __init__(self, services: Services) -> None:
        self._services = services

    def deliver(self, endpoint: Path, message_id: str, body: bytes) -> None:
        to = Endpoint.read(endpoint)
        sent_at = str(int(time.time()))  # The receiver compares it with its own system's clock.
        signature = hmac.digest(to.key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        base, _, query = to.url.partition("?")
        path, pairs = "/" * base.endswith("/"), tuple(parse_qsl(query, keep_blank_values=True))
        try:
            request = Request("POST", path, pairs, headers, body, _MAX_REPLY)
            reply = self._services.transport(base).request(request)
        except TransportError as error:
            raise Refused(f"its endpoint cannot be reached ({error})", _FAILED) from None
        said = f"its endpoint answered {reply.status}"  # The body might echo anything.
        if reply.status == 410:
            raise Refused(said, GONE)
        if 300 <= reply.status < 400:
            raise Refused(f"{said}, and no redirect is followed", _FAILED)
        if not 200 <= reply.status < 300:
            raise RateLimited(said, _FAILED, reply.retry_after or 0.0)


SERVICE = Service(Endpoints, Poster)
