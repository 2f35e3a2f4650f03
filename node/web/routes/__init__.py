"""Every route under /v1: the `ROUTES` of each module here.

The server, its OpenAPI document and the client are made from this table. What it does not list
works only on the node's own host: the words and private keys, files, and a host's own actors.
"""

from __future__ import annotations

import importlib
import pkgutil

from arknode.web.route import Route

ROUTES: tuple[Route, ...] = tuple(
    route
    for module in pkgutil.iter_modules(__path__)
    for route in importlib.import_module(f"{__name__}.{module.name}").ROUTES
)
BY_NAME = {route.name: route for route in ROUTES}
