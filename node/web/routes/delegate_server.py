"""The routes by which whoever runs a delegate sees it. Owners have a server of their own."""

from __future__ import annotations

from arknode.web.route import ADMIN, Route

ROUTES = (
    Route(ADMIN, "GET /delegate-server", "delegate_server.status"),
    Route(ADMIN, "GET /delegate-server/requests", "delegate_server.requests", "requests"),
)
