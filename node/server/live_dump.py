"""The dump in a browser. Only `/dump/view` tells of the wallet, and it takes a token."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import HTMLResponse, Response

from arknode.dump import live
from arknode.dump.model import OperationTrace
from arknode.messages.errors import NotFound
from arknode.messages.tokens import Scope
from arknode.server.auth import Caller, needs

OPERATIONS = 20

Text = Annotated[str, Query(max_length=1000)]
router = APIRouter(include_in_schema=False)


@router.get("/dump")
def frame() -> Response:
    return HTMLResponse(live.frame(), headers={"content-security-policy": live.POLICY})


@router.get("/dump/live.js")
def script() -> Response:
    return Response(live.asset("live.js"), media_type="text/javascript")


@router.get("/dump/view")
def view(
    caller: Annotated[Caller, needs(Scope.READ)],
    address: Text = "",
    kind: Text = "",
    state: Text = "",
    after: Text = "",
    operation: Text = "",
    status: Text = "",
    label: Text = "",
    before: int | None = None,
    trace: Text = "",
) -> Response:
    node = caller.node
    dump = node.dump(address, kind=kind, state=state, after=after)
    found = node.history(
        limit=OPERATIONS + 1,
        before=before,
        kind=operation or None,
        status=status or None,
        label=label or None,
    )
    older = found[OPERATIONS - 1].cursor if len(found) > OPERATIONS else None
    try:
        traced: OperationTrace | str | None = node.trace(trace) if trace else None
    except NotFound as error:
        traced = error.message
    diagrams, narrowed = node._link.flows.diagrams, bool(address or kind or state or after)
    return HTMLResponse(live.view(dump, found[:OPERATIONS], older, traced, diagrams, narrowed))
