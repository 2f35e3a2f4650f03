"""The routes for having a delegate renew the coins."""

from __future__ import annotations

from arknode.web.route import ADMIN, READ, Route

ROUTES = (
    Route(READ, "GET /delegation", "delegation.status"),
    Route(READ, "GET /delegation/requests", "delegation.requests", "requests"),
    Route(ADMIN, "POST /delegation/use", "delegation.use"),
    Route(ADMIN, "POST /delegation/flush", "delegation.flush"),
    Route(ADMIN, "POST /delegation/stop", "delegation.stop"),
)
