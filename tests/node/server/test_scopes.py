"""Every route against every scope. The table here is the promise, so it is not the server's own."""

import re

import pytest

from arknode.server import openapi_document
from arknode.sim.world import World
from arknode.web.routes import ROUTES
from tests.node.server.serving import code_of, serving

SCOPES = ("read", "receive", "spend", "admin")
LEAST = {
    "read": """
        GET node balance balance/booked vtxos onchain-coins addresses restore-gap history statement
        GET restore-delegates delegation delegation/requests
        GET pending operation operations/* operations/*/wait operations/*/result operations/*/trace
        GET events events/page events/cursor invoice invoices invoices/* invoices/*/wait exits
        GET operator keys health mirror mirror/wait dump dump/page dead-letters
        GET lightning/solvers lightning/swap lightning/swaps lightning/swap/wait
        GET assets assets/* assets/*/info asset-history
    """,
    "receive": """
        POST address receive addresses invoices invoices/*/cancel invoices/*/metadata sync
        POST assets/*/receive
        POST lightning/invoices invoices/*/renew-lightning redeem
    """,
    "spend": """
        POST pay pay/csv recipients invoices/*/refund send prepare board refresh leave offboard
        POST send-onchain spend-onchain sweep exit exit/quote operations/*/commit operations/*/abort
        POST operations/*/cancel operations/*/bump operations/*/reject send-assets
    """,
    "admin": """
        GET operations/*/psbt audit tokens tokens/* delegate-server delegate-server/requests
        POST queue-payment return-deposit operations/*/return-address psbt exit/export vtxos/export
        POST vtxos/import keys/rotate operator/trust accept-reorg dead-letters/*/retry
        POST assets/*/burn
        POST dead-letters/*/drop tokens/*/revoke lightning/solvers lightning/solvers/drop
        POST delegation/use delegation/flush delegation/stop
    """,
}
TABLE = {
    (method, f"/v1/{path}"): scope
    for scope, text in LEAST.items()
    for method, *paths in map(str.split, text.strip().splitlines())
    for path in paths
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with World(tmp_path_factory.mktemp("scopes")) as world:
        with serving(world.wallet("alice"), wait_seconds=0, burst=10_000) as running:
            yield running
        assert not world.unexpected_dead_letters()


@pytest.fixture(scope="module")
def callers(served):
    made = {scope: served.http(scope) for scope in (None, *SCOPES)}
    made["revoked"], made["unknown"] = served.http("admin", "gone"), served.http()
    made["unknown"].headers["authorization"] = "Bearer arknode_made-up"
    served.node.tokens.revoke("gone")
    return made


def test_the_table_has_every_route():
    documented = {
        (method.upper(), re.sub(r"\{\w+\}", "*", path)): about["security"][0]["token"][0]
        for path, methods in openapi_document()["paths"].items()
        for method, about in methods.items()
    }
    assert documented == TABLE
    assert len(TABLE) == len(ROUTES) + 1  # And the stream.


@pytest.mark.parametrize(("method", "path"), TABLE)
def test_a_route_admits_its_scope_and_those_above(served, callers, method, path):
    least, words = SCOPES.index(TABLE[method, path]), served.node.mnemonic()
    url = path.replace("*", "1") + ("?follow=false" if path == "/v1/events" else "")
    for who, caller in callers.items():
        response = caller.request(method, url, json={} if method == "POST" else None)
        if who not in SCOPES:
            assert code_of(response) == (401, "unauthorized")
            assert response.headers["www-authenticate"] == "Bearer"
        elif SCOPES.index(who) < least:
            assert code_of(response) == (403, "forbidden")
        else:
            assert response.status_code in (200, 400, 404, 408, 422), response.text
            assert "Not Found" not in response.text  # A missing route, as against a missing id.
        assert " ".join(words.split()[:3]) not in response.text


def test_no_route_leads_to_the_words_or_makes_a_token(callers):
    for path in ("/v1/mnemonic", "/v1/seed", "/v1/backup"):
        assert callers["admin"].get(path).status_code == 404
    assert callers["admin"].post("/v1/tokens", json={"name": "x"}).status_code == 405


def test_a_wrong_method_is_told_the_right_ones(callers):
    assert callers["admin"].put("/v1/invoices").headers["allow"] == "GET, POST"
