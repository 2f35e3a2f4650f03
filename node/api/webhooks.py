"""Having the node post its events to a server."""

from __future__ import annotations

import builtins
import re
import secrets
from dataclasses import dataclass, field
from typing import cast

from arknode.api.guard import guarded
from arknode.api.namespace import Namespace
from arknode.home import files
from arknode.messages.errors import InvalidInput, NotFound, Refused, StoreError
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem
from arknode.messages.webhooks import (
    WEBHOOK,
    AddWebhook,
    RemoveWebhook,
    RetryWebhook,
    Webhook,
    WebhookPhase,
)
from arknode.protocol.text import shown
from arknode.storage.files import own_like, sync_directory
from arknode.storage.webhooks import endpoint_file, lag, webhooks

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_URL = re.compile(r"[!\"$-~]{1,2048}")


@dataclass(frozen=True, slots=True)
class WebhookInfo(AsJson):
    name: str
    origin: str
    """The scheme, host and port of its URL, whose rest may be secret."""
    state: WebhookPhase
    cursor: int
    """Of the last event that its endpoint accepted."""
    lag: int
    """Seconds for which the next has waited."""
    attempts: int
    problem: Problem | None


@dataclass(frozen=True, slots=True)
class NewWebhook(AsJson):
    name: str
    origin: str
    secret: str = field(repr=False)
    """For the receiver, which checks each signature with it."""


class WebhookReader(Namespace):
    @guarded
    def list(self) -> builtins.list[WebhookInfo]:
        """Every webhook by name, with how far it has come."""
        with self._link.store.read() as view:
            now = self._link.now(view)
            return [
                WebhookInfo(
                    name,
                    it.origin,
                    it.phase,
                    it.cursor,
                    int(lag(view, it, now)),
                    it.attempts,
                    it.problem,
                )
                for name, it in webhooks(view)
            ]


class Webhooks(WebhookReader):
    @guarded
    def add(
        self, name: str, url: str, *, after: int | None = None, insecure: bool = False
    ) -> NewWebhook:
        """Post each event from now on to `url`, or each one `after` a cursor.

        Beyond loopback the URL must be https, unless `insecure`.
        """
        from arknode.adapters.services.webhooks import Endpoint
        from arknode.adapters.url import BaseUrl

        if not _NAME.fullmatch(name):
            rule = "up to 64 letters, digits, dots, hyphens and underscores"
            raise InvalidInput(f"a webhook's name is {rule}, not {shown(name, 80)}")
        if not _URL.fullmatch(url):
            raise InvalidInput("a URL is up to 2,048 ASCII characters, with no space or #")
        base = BaseUrl.parse(url.partition("?")[0])
        if not (base.origin.scheme == "https" or base.is_loopback or insecure):
            message = "events would cross the network in the clear: use https, or else --insecure"
            raise InvalidInput(message, "tls_required")
        id, endpoint = secrets.token_hex(8), Endpoint(url, secrets.token_bytes(32))
        file, origin = endpoint_file(self._link.store.path, id), str(base.origin).rstrip("/")
        try:
            file.parent.mkdir(mode=0o700, exist_ok=True)
            files.create_private(file, endpoint.as_file())
            for path in (file.parent, file):
                own_like(path, self._link.store.path)
                sync_directory(path.parent)
        except OSError as error:
            raise StoreError(f"cannot write {file}: {error.strerror}") from None
        try:
            self._link.ask(f"{WEBHOOK}/{name}", AddWebhook(id, origin, after))
        except Refused:
            file.unlink()
            raise
        return NewWebhook(name, origin, endpoint.secret)

    @guarded
    def remove(self, name: str) -> None:
        """Post nothing more to it, and forget its secret."""
        hook = cast(Webhook, self._link.ask(_address(name), RemoveWebhook()))
        file = endpoint_file(self._link.store.path, hook.id)
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"it is removed, but {file} is left: {error.strerror}") from None

    @guarded
    def retry(self, name: str) -> None:
        """Try its next event at once, also if it has stopped."""
        self._link.ask(_address(name), RetryWebhook())


def _address(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise NotFound(f"no webhook is called {shown(name, 80)}")
    return f"{WEBHOOK}/{name}"
