"""The client of a delegate's API, against a server that says what it likes."""

import json

import pytest

from arknode.actors.delegation.port import Delegates
from arknode.adapters.services import Services
from arknode.devnet.wire import Response
from arknode.messages.errors import InvalidInput, Refused, Unreachable
from arknode.protocol.delay import Delay
from arknode.protocol.delegation import DelegateInfo, Request, build_request
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.spend import Spend
from arknode.protocol.vtxo_script import default_tree
from tests.adapters.canned import Canned

URL = "https://delegate.example"
KEY = bytes.fromhex("0279be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798")
INFO = DelegateInfo(KEY, 400, "tark1x")
COIN = Spend.collaborative(
    Outpoint.of("11" * 32, 0), 5_000, default_tree(KEY, KEY, Delay.from_sequence(10))
)
REQUEST = build_request([COIN], [COIN.output], KEY, 1, b"", 330, [COIN.outpoint])


@pytest.fixture
def server():
    return Canned()


@pytest.fixture
def client(server):
    return Services(lambda url: server.transport)(Delegates)


@pytest.mark.parametrize("path", ["/v1/delegate/info", "/v1/delegator/info"])
def test_info_is_found_on_either_route(server, client, path):
    server.answers = {"/": Response.json({}, 404), path: INFO.to_json()}
    assert client.info(URL) == INFO


@pytest.mark.parametrize(
    "answer",
    [
        Response.json({}, 404),
        [],
        *(
            {**INFO.to_json(), **change}
            for change in (
                {"pubkey": KEY[1:].hex()},
                {"pubkey": "02" + "00" * 32},
                {"fee": "-1"},
                {"fee": "9" * 16},
                {"delegateAddress": "tark1y"},
                {"delegateAddress": "\x1b[2J", "delegatorAddress": None},
            )
        ),
    ],
)
def test_what_is_not_a_delegates_info_is_refused(server, client, answer):
    server.answers = {"/": answer}
    with pytest.raises(Refused, match="a delegate"):
        client.info(URL)


def test_a_delegate_without_tls_is_not_asked(server, client):
    with pytest.raises(InvalidInput, match="TLS"):
        client.info("http://delegate.example")
    assert not server.seen


def test_a_request_arrives_whole(server, client):
    server.answers = {"/v1/delegate": {}}
    client.submit(URL, REQUEST)
    assert Request.from_json(json.loads(server.seen[0].body)) == REQUEST


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"code": 3, "message": "no\x1b[2J" * 900}, Refused),
        (500, {"code": 2, "message": "fee too low"}, Refused),
        (500, {"code": 14, "message": "starting"}, Unreachable),
        (500, "oops", Unreachable),
        (503, {"code": 2, "message": "later"}, Unreachable),
        (429, {}, Unreachable),
        (200, "welcome to the hotel", Unreachable),
    ],
)
def test_a_refusal_is_told_from_an_outage(server, client, status, body, kind):
    server.answers = {"/": Response.json(body, status)}
    with pytest.raises(kind) as caught:
        client.submit(URL, REQUEST)
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 300
