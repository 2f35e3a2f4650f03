"""The routes that pay on-chain addresses out of VTXOs."""

from __future__ import annotations

from arknode.web.route import SPEND, Route

ROUTES = (
    Route(SPEND, "POST /offboard", "offboard"),
    Route(SPEND, "POST /send-onchain", "send_onchain"),
)
