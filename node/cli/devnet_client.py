"""How a command reaches a running devnet's controls."""

from __future__ import annotations

import contextlib
import json
from typing import Annotated, Any

import typer

from arknode.messages.errors import Refused, Unreachable

PORT = 7070
Url = Annotated[
    str, typer.Option("--url", envvar="ARKNODE_DEVNET_URL", metavar="URL", help="The devnet.")
]
URL = f"http://127.0.0.1:{PORT}"
_MINING_SECONDS = 600


def post(url: str, route: str, body: dict[str, object]) -> dict[str, Any]:
    from arknode.adapters.http import HttpTransport, Request, TransportError

    data = json.dumps(body).encode()
    request = Request("POST", f"/devnet/{route}", body=data, from_root=True)
    with contextlib.closing(HttpTransport(url, timeout=_MINING_SECONDS)) as transport:
        try:
            reply = transport.request(request)
        except TransportError as error:
            advice = "start one with `arknode devnet serve`, or give its --url"
            raise Unreachable(f"no devnet answers ({error}): {advice}") from None
    try:
        answer = json.loads(reply.body)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or reply.status not in (200, 400):
        raise Refused(f"that server is no devnet: it answered HTTP {reply.status}", "not_devnet")
    if reply.status != 200:
        raise Refused(str(answer.get("message")), "devnet_refused")
    return answer
