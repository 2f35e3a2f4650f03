"""The routes of assets."""

from __future__ import annotations

from arknode.web.route import ADMIN, READ, RECEIVE, SPEND, Route

ROUTES = (
    Route(READ, "GET /assets", "assets.balances", "assets"),
    Route(READ, "GET /asset-history", "assets.history", "movements"),
    Route(READ, "GET /assets/{asset}", "assets.balance"),
    Route(READ, "GET /assets/{asset}/info", "assets.info"),
    Route(RECEIVE, "POST /assets/{asset}/receive", "assets.receive", "uri"),
    Route(SPEND, "POST /send-assets", "assets.send"),
    Route(ADMIN, "POST /assets/{asset}/burn", "assets.burn"),
)
