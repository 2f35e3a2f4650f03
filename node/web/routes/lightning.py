"""The routes of Lightning swaps. `POST /pay` does the paying."""

from __future__ import annotations

from arknode.web import extra_calls as extra
from arknode.web.route import ADMIN, READ, RECEIVE, Route

ROUTES = (
    Route(READ, "GET /lightning/solvers", "lightning.solvers", "solvers"),
    Route(READ, "GET /lightning/swap", "lightning.swap"),
    Route(READ, "GET /lightning/swaps", "lightning.swaps", "swaps"),
    Route(READ, "GET /lightning/swap/wait", "lightning.wait"),
    Route(RECEIVE, "POST /lightning/invoices", "lightning.invoice"),
    Route(RECEIVE, "POST /invoices/{id}/renew-lightning", "invoices.renew_lightning"),
    Route(ADMIN, "POST /lightning/solvers", extra.use_solver),
    Route(ADMIN, "POST /lightning/solvers/drop", "lightning.drop"),
)
