"""The route that redeems a note. It is a POST, so that the note is in no URL."""

from __future__ import annotations

from arknode.web.route import RECEIVE, Route

ROUTES = (Route(RECEIVE, "POST /redeem", "redeem"),)
