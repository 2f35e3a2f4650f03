"""What the server refuses and cuts off, and its stream of events."""

import contextlib
import datetime
import ipaddress
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from arknode import InvalidInput, Node, NotRunning, Refused
from arknode.server import Server, listener
from arknode.web import session
from tests.node.server.serving import code_of, serving


def connected(served, sent=b""):
    made = socket.create_connection(("127.0.0.1", served.port), timeout=60)
    made.sendall(sent)
    return made


def until_closed(connection):
    data = b""
    with connection, contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 16):
            data += chunk
    return data


def head(served, line, *more):
    lines = [
        f"{line} HTTP/1.1",
        "host: localhost",
        f"authorization: Bearer {served.token('spend')}",
    ]
    return "\r\n".join([*lines, *more, "", ""]).encode()


def events_in(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: "))


def test_the_stream_resumes_after_the_last_event_id(alice):
    alice.grant(1_000, 2_000)
    with serving(alice) as served:
        http = served.http("read")
        stored = [event.as_json() for event in alice.events()]
        text = http.get("/v1/events?follow=false").text
        assert list(events_in(text.splitlines())) == stored
        assert f"id: {stored[0]['cursor']}\nevent: received\n" in text
        resume = {"Last-Event-ID": str(stored[-2]["cursor"])}
        with http.stream("GET", "/v1/events?after=0", headers=resume) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            assert next(events_in(response.iter_lines())) == stored[-1]


def test_a_stream_carries_what_comes_later_until_its_token_is_revoked(ark_node):
    node = ark_node()
    with serving(node) as served:
        http = served.http("read", "watcher")
        with http.stream("GET", "/v1/events") as response:
            events = events_in(response.iter_lines())
            invoice = node.invoices.create(1_000)
            assert next(e for e in events if e["invoice"])["invoice"] == invoice.id
            node.tokens.revoke("watcher")
            later = node.invoices.create(2_000)
            assert later.id not in [event["invoice"] for event in events]


def test_a_client_outlives_the_server_and_misses_no_event(ark_node):
    node = ark_node()
    with serving(node) as served, ThreadPoolExecutor() as pool:
        events = served.client("read").events(follow=True)
        waiting = pool.submit(lambda: next(event for event in events if event.invoice))
        served.server.close()
        invoice = node.invoices.create(1_000)
        with Server(node, f"127.0.0.1:{served.port}"):
            assert waiting.result(60).invoice == invoice.id


def test_a_web_page_cannot_call_it_by_rebinding_or_from_its_own_site(alice):
    with serving(alice, hosts=["Node.Example"]) as served:
        http = served.http("read")
        for host in ("localhost:1", "[::1]:1", "node.example"):
            assert http.get("/v1/node", headers={"host": host}).status_code == 200
        for host in ("other.example", "127.0.0.1.other.example", "[", ""):
            assert code_of(http.get("/v1/node", headers={"host": host})) == (421, "wrong_host")
        for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
            assert code_of(http.get("/v1/node", headers={"origin": origin}))[1] == "wrong_origin"
        own = http.get("/v1/node", headers={"origin": served.url})
        assert (own.status_code, own.headers["cache-control"]) == (200, "no-store")
        assert not any(name.startswith("access-control") for name in own.headers)


def test_a_body_and_a_head_have_a_size(alice):
    with serving(alice, body_bytes=100, head_bytes=1_000) as served:
        http = served.http("spend")
        for content in (b" " * 101, iter([b" " * 60] * 2)):
            assert code_of(http.post("/v1/pay", content=content)) == (413, "body_too_large")
        assert http.post("/v1/pay", content=b" " * 100).status_code == 400
        endless = connected(served, b"GET /v1/node HTTP/1.1\r\nx: " + b"x" * 1_001)
        assert until_closed(endless).startswith(b"HTTP/1.1 4")


def test_each_token_has_its_own_rate_and_strangers_have_theirs(alice):
    with serving(alice, rate=0.001, burst=3) as served:
        for caller, usual in ((served.http(), 401), *((served.http("read"), 200) for _ in "12")):
            answers = [caller.get("/v1/node") for _ in range(4)]
            assert [each.status_code for each in answers] == [usual] * 3 + [429]
            assert answers[-1].headers["retry-after"] == "1"


def test_one_token_cannot_take_every_connection(alice):
    with serving(alice, open_requests=1) as served:
        greedy, other = served.http("read"), served.http("read")
        with greedy.stream("GET", "/v1/events"):
            assert code_of(greedy.get("/v1/node")) == (429, "overloaded")
            assert other.get("/v1/node").status_code == 200


def test_slow_clients_are_cut_off(alice):
    with serving(alice, slow_seconds=0.2) as served:
        slow_body = connected(served, head(served, "POST /v1/pay", "content-length: 9") + b"{")
        for slow in (connected(served), connected(served, b"GET /v1/node HT")):
            assert until_closed(slow) == b""
        assert until_closed(slow_body).startswith(b"HTTP/1.1 408")


def test_idle_connections_give_way_at_the_limit(alice):
    with serving(alice, connections=3, slow_seconds=600) as served, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connected(served, b"GET /")) for _ in range(3)]
        assert served.http("read").get("/v1/balance").status_code == 200
        assert until_closed(idle[0]) == b""


def test_a_client_that_does_not_read_holds_nobody_up(alice):
    requests = b"GET /openapi.json HTTP/1.1\r\nhost: localhost\r\n\r\n" * 40
    with serving(alice) as served, connected(served, requests):
        assert served.client("receive").address() == alice.address()


def test_plain_http_beyond_loopback_is_an_explicit_choice(alice, monkeypatch):
    assert listener.is_loopback("::1") and not listener.is_loopback("0.0.0.0")
    for module in (listener, session):  # So that the test itself stays on loopback.
        monkeypatch.setattr(module, "is_loopback", lambda host: False)
    with pytest.raises(InvalidInput, match="--tls-cert"):
        Server(alice, "127.0.0.1:0")
    token = alice.tokens.create("far", "read").token
    with Server(alice, "127.0.0.1:0", insecure=True) as server:
        with pytest.raises(InvalidInput, match="in the clear"):
            Node.connect(server.url, token=token)
        with Node.connect(server.url, token=token, insecure=True) as client:
            assert client.balance() == alice.balance()


def test_a_bad_address_or_certificate_is_named(alice, tmp_path):
    for listen in ("8400", "127.0.0.1", "127.0.0.1:99999", "http://127.0.0.1:1"):
        with pytest.raises(InvalidInput, match="HOST:PORT"):
            Server(alice, listen)
    with pytest.raises(InvalidInput, match="TLS certificate"):
        Server(alice, "127.0.0.1:0", tls_cert=tmp_path / "missing.pem")
    with serving(alice) as served, pytest.raises(Refused, match="cannot listen"):
        Server(alice, f"127.0.0.1:{served.port}")


def test_tls_is_served_and_verified(alice, tmp_path):
    key, cert, now = (
        ec.generate_private_key(ec.SECP256R1()),
        tmp_path / "c",
        datetime.datetime.now(),
    )
    name, span = x509.Name.from_rfc4514_string("CN=node"), datetime.timedelta(days=2)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - span, now + span)
    pem, bare = serialization.Encoding.PEM, serialization.NoEncryption()
    cert.write_bytes(
        unsigned.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (tmp_path / "k").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, bare))
    with serving(alice, tls={"tls_cert": cert, "tls_key": tmp_path / "k"}) as served:
        token = served.token("read")
        with Node.connect(served.url, token=token, ca=cert) as client:
            assert served.url.startswith("https") and client.balance() == alice.balance()
        with pytest.raises(NotRunning, match="CERTIFICATE_VERIFY_FAILED"):
            Node.connect(served.url, token=token, wait=True)
