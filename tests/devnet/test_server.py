import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import httpx
import pytest

from arknode.devnet.clock import ManualClock
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.devnet.server import HOST, MAX_BODY, _listen, serve, serve_in_background
from arknode.devnet.wire import Stream
from tests.devnet.coins import MINE

EVENTS = "/v1/batch/events"


@pytest.fixture
def server():
    with serve_in_background() as server:
        yield server


def client_of(url):
    return httpx.Client(base_url=url, timeout=30, trust_env=False)


@pytest.fixture
def client(server):
    with client_of(server.url) as client:
        yield client


def answer_with(server, handle):
    server.call(lambda devnet: setattr(devnet, "handle", handle))


def test_all_three_apis_share_one_kept_alive_loopback_connection(server, client):
    replies = [client.get(path) for path in ("/v1/info", "/esplora/blocks", "/devnet/clock")]
    assert [reply.status_code for reply in replies] == [200, 200, 200]
    assert replies[2].json()["mode"] == "shifted"
    (connection,) = {reply.extensions["network_stream"] for reply in replies}
    assert connection.get_extra_info("server_addr")[0] == "127.0.0.1"


def test_work_made_due_by_a_call_is_done_before_it_returns(server, client):
    txid = server.call(lambda devnet: devnet.chain.fund(MINE, 1_000).txid)
    assert client.get(f"/esplora/tx/{txid}/status").json()["confirmed"]


def test_work_made_due_by_a_request_is_done_before_the_next(client):
    address = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"
    txid = client.post("/devnet/fund", json={"address": address, "sats": 1_000}).json()["txid"]
    assert client.get(f"/esplora/tx/{txid}/status").json()["confirmed"]


def test_deadline_wakes_the_server_without_a_request(server):
    woken = threading.Event()

    def set_alarm(devnet):
        due = devnet.clock.now() + 0.05
        devnet.next_deadline = lambda: None if woken.is_set() else due
        devnet.tick = lambda: devnet.clock.now() >= due and woken.set()

    server.call(set_alarm)
    assert woken.wait(30)


def test_frames_arrive_one_by_one_and_a_departed_reader_closes_the_stream(server, client):
    stream, closed = Stream(), threading.Event()
    stream.close = lambda: (Stream.close(stream), closed.set())
    answer_with(server, lambda request: stream)
    with client.stream("GET", "/") as reply:
        assert reply.headers["content-type"] == "text/event-stream"
        chunks = reply.iter_raw()
        for frame in (b"data: 1\n\n", b"data: 2\n\n"):
            server.call(lambda _, frame=frame: stream.send(frame))
            assert next(chunks) == frame
    assert closed.wait(30)


def test_stopping_the_operator_ends_its_streams(client):
    with client.stream("GET", EVENTS) as events:
        client.post("/devnet/operator", json={"running": False})
        events.read()
    assert (events.status_code, client.get(EVENTS).status_code) == (200, 503)


def test_request_arrives_whole_and_a_fault_is_a_500_that_spares_the_server(server, client):
    seen = []
    answer_with(server, lambda request: seen.append(request) or 1 / 0)
    reply = client.post("/a%3Ab?x=1&x=&y=2", headers={"X-Digest": "d"}, content=b"body")
    assert (reply.status_code, "ZeroDivisionError" in reply.json()["message"]) == (500, True)
    (request,) = seen
    assert (request.method, request.path, request.body) == ("POST", "/a:b", b"body")
    assert request.query == (("x", "1"), ("x", ""), ("y", "2"))
    assert request.headers["x-digest"] == "d"
    server.call(lambda devnet: delattr(devnet, "handle"))
    assert client.get("/devnet/clock").status_code == 200


def test_oversized_body_is_refused(client):
    assert client.post("/esplora/tx", content=b"0" * (MAX_BODY + 1)).status_code == 413
    assert client.post("/esplora/tx", content=b"0" * MAX_BODY).status_code == 400


def test_listener_names_its_protocol_so_that_asyncio_turns_nagle_off():
    with _listen(0) as listener:
        assert (listener.proto, listener.getsockname()[0]) == (socket.IPPROTO_TCP, HOST)


def test_port_or_directory_in_use_is_a_clear_error(tmp_path):
    with serve_in_background(tmp_path) as first, ExitStack() as stack:
        port = httpx.URL(first.url).port
        with pytest.raises(DevnetError, match=f"port {port} is already in use"):
            serve(None, port)
        with pytest.raises(DevnetError, match="another devnet is already running"):
            stack.enter_context(serve_in_background(tmp_path))
    with pytest.raises(DevnetError, match="out of range"):
        serve(None, 70_000)


def test_leaving_the_block_ends_open_streams_and_frees_the_port():
    with ExitStack() as stack:
        with serve_in_background(clock=ManualClock()) as server:
            client = stack.enter_context(client_of(server.url))
            events = stack.enter_context(client.stream("GET", EVENTS))
        events.read()  # Raises if the connection was cut instead of ended.
    with pytest.raises(DevnetError, match="has stopped"):
        server.call(lambda devnet: None)
    with serve_in_background(port=httpx.URL(server.url).port) as again:
        assert again.url == server.url


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signalled_server_exits_and_keeps_its_chain(tmp_path, signum):
    program = (
        "import pathlib, sys; from arknode.devnet.server import serve;"
        "serve(pathlib.Path(sys.argv[1]), 0, on_ready=lambda s: print(s.url, flush=True))"
    )
    command, pipe = [sys.executable, "-c", program, tmp_path], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            with client_of(process.stdout.readline().strip()) as client:
                tip = client.post("/devnet/mine", json={"blocks": 3}).json()["hash"]
                with client.stream("GET", EVENTS):
                    process.send_signal(signum)
                    status = process.wait(30)
        finally:
            process.kill()
        assert (status, process.stderr.read()) == (-9 if signum == signal.SIGKILL else 0, "")
    with Devnet(tmp_path) as devnet:
        assert devnet.chain.tip.hash == tip
