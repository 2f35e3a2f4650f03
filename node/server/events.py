"""The stored events, as Server-Sent Events."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse

from arknode.api.events import EventStream
from arknode.messages.errors import ArknodeError
from arknode.messages.tokens import Scope
from arknode.server.auth import Caller, needs
from arknode.server.calls import failures, need_known
from arknode.web.route import PREFIX

_LOOK_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 15
_MEDIA = "text/event-stream"

Reading = Annotated[Caller, needs(Scope.READ)]


def router(described: bool) -> APIRouter:
    routes = APIRouter()
    ok = {200: {"content": {_MEDIA: {"schema": {"type": "object"}}}}}
    routes.add_api_route(
        f"{PREFIX}/events",
        events,
        operation_id="events",
        response_class=StreamingResponse,
        responses={**failures(), **ok} if described else None,  # type: ignore[dict-item]
    )
    return routes


async def events(
    request: Request,
    caller: Reading,
    after: Annotated[int, Query(ge=0)] = 0,
    follow: bool = True,
    last: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
) -> StreamingResponse:
    """Events past `Last-Event-ID`, or else past `after`. Each one's `id` is its cursor.

    Its `data` is an `Event` in JSON. Needs the `read` scope.
    """
    need_known(request, ("after", "follow"))
    cursor = after if last is None else last
    stream = caller.node.events(cursor, follow=follow, timeout=_LOOK_SECONDS)
    lines = _lines(request, caller, stream, follow)
    return StreamingResponse(lines, media_type=_MEDIA, headers={"x-accel-buffering": "no"})


async def _lines(
    request: Request, caller: Caller, stream: EventStream, follow: bool
) -> AsyncIterator[str]:
    """It just ends when the node stops or the token is revoked: the next request hears why."""
    said = -float("inf")
    with contextlib.suppress(ArknodeError):
        while not request.app.state.closing:
            if time.monotonic() - said >= _KEEP_ALIVE_SECONDS:
                said = time.monotonic()
                yield ": alive\n\n"
            event = await anext(stream, None)
            caller.need_valid()
            if event:
                data = json.dumps(event.as_json())
                yield f"id: {event.cursor}\nevent: {event.kind}\ndata: {data}\n\n"
            elif not follow:
                return
