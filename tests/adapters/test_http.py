"""The real transport, against a server on loopback that misbehaves as told."""

import queue
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from arknode.adapters.http import HttpTransport
from arknode.adapters.sse import Frame
from arknode.adapters.transport import Reply, Request, TransportError
from arknode.adapters.url import BaseUrl
from arknode.messages.errors import InvalidInput
from tests.adapters.scripted import HELLO, OK, scripted_server

PATIENCE = 20
EVENTS = OK + b"content-type: text/event-stream\r\n\r\n"
GET = Request("GET", "/x")
CHUNKED = OK + b"transfer-encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n"


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


@pytest.fixture
def connect(server):
    with ExitStack() as stack:
        yield lambda url=server.url, **options: stack.enter_context(HttpTransport(url, **options))


class Reader:
    def __init__(self):
        self.heard = queue.Queue()
        self.on_frame = self.on_end = self.heard.put

    def prepare(self):
        self.thread = threading.current_thread()
        return GET

    def next(self):
        return self.heard.get(timeout=PATIENCE)


def test_requests_carry_their_parts_and_share_a_connection(server, connect):
    transport = connect(server.url.replace("//", "//me:p%40ss@") + "/api/")
    request = Request("POST", "/a,b c", (("q", "1+/="), ("q", "t:0")), {"x-a": "1"}, b"body")
    assert transport.request(request) == Reply(200, b"hello")
    transport.request(Request("GET", "/clock", from_root=True))
    (path, headers, body, peer), (rooted, _, _, next_peer) = server.seen.get(), server.seen.get()
    assert (path, body, rooted) == ("/api/a,b%20c?q=1%2B%2F%3D&q=t:0", b"body", "/clock")
    assert (headers["x-a"], headers["authorization"]) == ("1", "Basic bWU6cEBzcw==")
    assert peer == next_peer


def test_many_threads_can_ask_at_once(connect):
    transport = connect()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(transport.request, [GET] * 40)) == {Reply(200, b"hello")}


def test_a_connection_that_the_server_closed_is_replaced(server, connect):
    server.script, server.then = OK + b"connection: close\r\n\r\nbye", "close"
    transport = connect()
    assert [transport.request(GET).body for _ in range(3)] == [b"bye"] * 3


@pytest.mark.parametrize(
    ("script", "is_reused"),
    [
        (CHUNKED + b"0\r\nlocation: /trailer\r\n\r\n", True),
        (b"HTTP/1.1 103 Early Hints\r\nlocation: /hint\r\n\r\n" + HELLO, True),
        (HELLO.replace(b"1.1", b"1.0"), False),
        (HELLO + HELLO.replace(b"hello", b"stale"), False),
        (HELLO + b"HTTP/1.1 2", False),
        (HELLO + b"junk", False),
    ],
)
def test_a_reply_answers_its_own_request_alone(server, connect, script, is_reused):
    server.script, transport = script, connect()
    assert [transport.request(GET) for _ in range(2)] == [Reply(200, b"hello")] * 2
    assert (server.seen.get()[3] == server.seen.get()[3]) is is_reused


def test_a_connection_that_was_closed_while_idle_is_not_used(server, connect):
    server.then, transport = "close", connect()
    for _ in range(2):
        assert transport.request(GET).body == b"hello"
        assert select.select([transport._idle[0]._socket], [], [], PATIENCE)[0]


def test_a_redirect_is_not_followed(server, connect):
    server.script = b"HTTP/1.1 307 Moved\r\nlocation: /y\r\ncontent-length: 0\r\n\r\n"
    assert connect().request(GET).status == 307
    assert server.seen.qsize() == 1


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (b"2", 2),
        (b"soon", None),
        (b"\xb2", None),
        (b"Fri, 25 Dec 2026 10:01:30 GMT\r\ndate: Fri, 25 Dec 2026 10:00:00 GMT", 90),
    ],
)
def test_retry_after_is_read_in_seconds(server, connect, value, seconds):
    server.script = b"HTTP/1.1 429 Busy\r\nretry-after: %s\r\ncontent-length: 0\r\n\r\n" % value
    assert connect().request(GET) == Reply(429, retry_after=seconds)


@pytest.mark.parametrize(
    ("script", "then", "cause"),
    [
        (b"", "close", "disconnected"),
        (b"NOT HTTP\r\n\r\n", "close", "illegal"),
        (HELLO[:-1], "close", "complete message body"),
        (CHUNKED, "close", "complete message body"),
        (CHUNKED + b"z\r\n", "hang", "illegal"),
        (OK + b"content-length: 4\r\n" + HELLO[len(OK) :], "hang", "illegal"),
        (b"HTTP/1.1 101 Go\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n", "hang", "illegal"),
        pytest.param(OK + b"x: " + b"x" * 200_000, "hang", "headers are over", id="long head"),
        pytest.param(CHUNKED + b"0\r\n" + b"x: y\r\n" * 50_000, "hang", "are over", id="trailers"),
        (OK + b"\r\n" + b"x" * 2_000, "hang", "longer than 1000 bytes"),
    ],
)
def test_half_a_reply_is_no_reply(server, connect, script, then, cause):
    server.script, server.then = script, then
    with pytest.raises(TransportError, match=cause):
        connect().request(Request("GET", "/", limit=1_000))


@pytest.mark.parametrize(
    ("script", "then"), [(b"", "hang"), (OK + b"x-slow: ", "drip"), (OK + b"\r\n", "drip")]
)
def test_the_timeout_bounds_the_whole_request(server, connect, script, then):
    server.script, server.then = script, then
    with pytest.raises(TransportError, match=r"no (whole )?answer|in time"):
        connect(timeout=0.1).request(GET)


def test_closing_ends_a_request_in_flight_and_refuses_the_next(server, connect):
    server.script, server.then = b"", "hang"
    transport = connect(timeout=1_000)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(transport.request, GET)
        server.seen.get(timeout=PATIENCE)
        transport.close()
        assert "closed on our side" in str(waiting.exception(PATIENCE))
    with pytest.raises(TransportError, match="closed on our side"):
        transport.request(GET)


def test_errors_name_the_server_and_no_secret(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{deaf.getsockname()[1]}"
        transport = connect(f"http://me:secret@{place}/secret-key")
        with pytest.raises(TransportError, match=f"{place}.*refused") as caught:
            transport.request(Request("GET", "/", (("token", "secret"),)))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "header", [{"authorization": "secret\n"}, {"a": "secret\r\nb: c"}, {"a: secret\r\nb": "c"}]
)
def test_a_bad_header_is_not_quoted(connect, header):
    with pytest.raises(TransportError, match="not valid HTTP") as caught:
        connect().request(Request("GET", "/", headers=header))
    assert "secret" not in str(caught.value)


def test_loopback_is_never_sent_through_a_proxy(server, connect, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.setenv(name, server.url)
    monkeypatch.setenv("no_proxy", "direct.invalid")
    connect().request(GET)
    assert server.seen.get()[0] == "/x"  # A proxy would be sent the whole URL.
    hosts = ["localhost", "LOCALHOST.", "a.localhost", "127.9.0.1", "[::1]", "[::ffff:127.0.0.1]"]
    for host in [*hosts, "direct.invalid"]:
        assert BaseUrl.parse(f"http://{host}:7070").proxy() is None
    assert BaseUrl.parse("https://ark.invalid").proxy() == server.url


def test_a_proxy_is_sent_the_whole_url(server, connect, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    assert connect("http://ark.invalid").request(GET) == Reply(200, b"hello")
    assert server.seen.get()[0] == "http://ark.invalid/x"


def test_an_unusable_proxy_is_named_as_the_cause(monkeypatch):
    monkeypatch.setenv("http_proxy", "gopher://proxy.invalid")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(InvalidInput, match="proxy"):
        HttpTransport("http://ark.invalid")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "must start with http"),
        ("me:secret@localhost:7070", "must start with http"),
        ("http://", "no host"),
        ("http://me:secret@", "no host"),
        ("http://me:secret/x@localhost", "malformed"),
        ("http://localhost:99999", "port"),
        ("http://local host", "host"),
        ("http://a..b", "host"),
        ("http://[::1", "malformed"),
        ("http://localhost/\x00", "stray character"),
        ("http://localhost/?key=secret", "no query"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(InvalidInput, match=cause) as caught:
        HttpTransport(url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("tail", "then", "cause"),
    [
        (b"data: half", "close", "ended the stream"),
        (b"data: " + b"x" * 100, "hang", "longer than 50"),
    ],
)
def test_a_stream_delivers_frames_then_says_why_it_ended(server, connect, tail, then, cause):
    server.script, server.then = EVENTS + b"data: one\n\n" + tail, then
    connect(max_frame=50).stream(reader := Reader())
    assert reader.next() == Frame(b"one")
    assert cause in str(reader.next())


@pytest.mark.rule("FF17")
@pytest.mark.parametrize("script", [b"", EVENTS])
def test_a_silent_stream_is_ended(server, connect, script):
    server.script, server.then = script, "hang"
    connect(idle_timeout=0.05).stream(reader := Reader())
    assert "no answer for 0.05 s" in str(reader.next())


def test_a_reply_that_is_no_stream_goes_to_the_reader(connect):
    connect().stream(reader := Reader())
    assert reader.next() == Reply(200, b"hello")


@pytest.mark.parametrize("script", [b"", EVENTS])
@pytest.mark.parametrize("whole_transport", [False, True])
def test_closing_ends_a_blocked_streams_thread_and_socket(server, connect, script, whole_transport):
    server.script, server.then = script, "hang"
    transport = connect(idle_timeout=1_000)
    stream = transport.stream(reader := Reader())
    server.seen.get(timeout=PATIENCE)
    (transport if whole_transport else stream).close()
    reader.thread.join(PATIENCE)
    assert reader.thread.daemon
    assert not reader.thread.is_alive()
    assert server.hung_up.wait(PATIENCE)
    assert reader.heard.empty()


@pytest.mark.rule("A11")
def test_a_single_request_that_is_answered_with_a_stream_fails_at_once(server, connect):
    server.script, server.then = EVENTS + b"data: 1\n\n", "hang"
    with pytest.raises(TransportError, match="the reply is a stream"):
        connect().request(GET)
    assert server.hung_up.wait(PATIENCE)
