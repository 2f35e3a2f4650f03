import base64
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from arknode import InvalidInput, Node, NotFound, Refused
from arknode.actors.runtime.threads import WORKERS_PER_LANE
from arknode.actors.webhooks.actor import MAX_WEBHOOKS
from arknode.devnet.server import serve_in_background
from arknode.sim.transport import Delivery, Reply
from tests.books import crash_at_every_commit
from tests.node.cli.shell import User, until

URL = "http://127.0.0.1:1/hooks/hidden-path/?key=hidden-key"


class Receiver:
    """Stands where the simulated network would lead."""

    def __init__(self, node, **options):
        self.reply, self.tried, self.accepted = Reply(204), [], []
        self.secret = node.webhooks.add("shop", URL, **options).secret
        node.process.intercept = self

    def __call__(self, request):
        if isinstance(request, Delivery) or "webhook-id" not in request.headers:
            return None
        message = Webhook(self.secret).verify(request.body, dict(request.headers))
        self.tried.append((request.headers["webhook-id"], message))
        if self.reply.status == 204:
            self.accepted.append(message["data"])
        return self.reply


def events(node, after=0):
    return [event.as_json() for event in node.events(after)]


def alerts(node):
    return {a.code: a.message for a in node.health().alerts if a.code.startswith("webhook")}


def test_each_event_from_now_on_is_signed_and_comes_once_in_order(world, alice, bob):
    alice.grant(50_000)
    start, receiver = events(alice)[-1]["cursor"], Receiver(alice)
    for _ in range(3):
        alice.send(bob.address(), 1_000, label='"é"').result()
    world.run(1)
    assert receiver.accepted == events(alice, start) and len(receiver.accepted) >= 3
    ids, messages = zip(*receiver.tried, strict=True)
    assert len(set(ids)) == len(ids) and not any("." in id for id in ids)
    assert messages[0]["type"] == "sent" and messages[0]["timestamp"].endswith("Z")
    (hook,) = alice.webhooks.list()
    assert (hook.state, hook.cursor, hook.lag) == ("current", events(alice)[-1]["cursor"], 0)


def test_a_failing_endpoint_holds_back_later_events_and_no_payment(world, alice, bob):
    receiver = Receiver(alice)
    receiver.reply = Reply(500)
    alice.grant(50_000)
    alice.send(bob.address(), 1_000).result()
    assert not alerts(alice)
    world.run(100)
    alice.process.restart()
    world.run(200)
    assert len(receiver.tried) == 5  # At 0, 5, 20, 65 and 200 seconds.
    assert len({id for id, _ in receiver.tried}) == 1
    assert "answered 500" in alerts(alice)["webhook_lagging"]
    assert any("webhook shop is 30" in found.message for found in alice.dump().findings)
    receiver.reply = Reply(204)
    world.run(400)
    assert receiver.accepted == events(alice) and not alerts(alice)


def test_a_wait_that_the_endpoint_asks_for_is_kept_up_to_an_hour(world, alice):
    receiver = Receiver(alice)
    receiver.reply = Reply(429, retry_after=1e9)
    alice.grant(50_000)
    world.advance(3_500)
    world.settle()
    assert len(receiver.tried) == 1
    world.run(200)
    assert len(receiver.tried) == 2


def test_no_event_is_lost_to_a_restart_at_any_commit(world):
    node = world.wallet("shop", batch_size=1)
    node.grant(50_000, 20_000)
    receivers = []

    def scene():
        if receivers:
            node.webhooks.remove("shop")
        receivers.append(Receiver(node, after=0))
        return node

    def check(node, _):
        assert list({e["cursor"]: e for e in receivers[-1].accepted}.values()) == events(node)

    assert crash_at_every_commit(scene, lambda _: world.run(1), check) >= 4


def test_neither_the_secret_nor_the_url_is_stored_dumped_or_logged(world, alice, caplog):
    caplog.set_level(logging.DEBUG, "arknode")
    receiver = Receiver(alice)
    receiver.reply = Reply(500, receiver.secret.encode())
    alice.grant(50_000)
    world.run(100)
    shown = [alice.dump_html(), alice.dump(), alice.health(), alice.webhooks.list(), caplog.text]
    everything = str(shown).encode() + (alice.directory / "store" / "data.mdb").read_bytes()
    assert b"http://127.0.0.1:1" in everything
    key = receiver.secret.removeprefix("whsec_")
    for needle in (key.encode(), base64.b64decode(key), b"hidden-"):
        assert needle not in everything
    (file,) = (alice.directory / "webhooks").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    alice.webhooks.remove("shop")
    tried = len(receiver.tried)
    alice.grant(1_000)
    world.run(200)
    assert not file.exists() and len(receiver.tried) == tried and not alice.dead_letters()


def test_bad_input_is_refused_and_leaves_no_file(alice):
    for name, url, options in [
        ("a b", URL, {}),
        ("a", "ftp://127.0.0.1/", {}),
        ("a", f"{URL}#x", {}),
        ("a", "http://shop.invalid/", {}),
        ("a", URL, {"after": 7}),
        ("a", URL, {"after": -1}),
    ]:
        with pytest.raises(InvalidInput):
            alice.webhooks.add(name, url, **options)
    for call in (alice.webhooks.remove, alice.webhooks.retry):
        with pytest.raises(NotFound):
            call("a")
    for number in range(MAX_WEBHOOKS):
        alice.webhooks.add(str(number), URL)
    for name, why in (("0", "exists"), ("more", "at most")):
        with pytest.raises(Refused, match=why):
            alice.webhooks.add(name, URL)
    assert len(list((alice.directory / "webhooks").iterdir())) == MAX_WEBHOOKS


def test_over_real_sockets_no_redirect_is_followed_and_a_hang_delays_no_payment(tmp_path):
    heard, free = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            heard.append((self.path, body, dict(self.headers)))
            if self.path == "/hang":
                free.wait(120)
                return
            self.send_response(307 if self.path == "/moved" else 204)
            self.send_header("location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with serve_in_background() as server, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as shop:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        user, base = User(tmp_path / "user", server), f"http://127.0.0.1:{shop.server_port}"
        user.init()
        try:
            with Node.open(user.directory) as node:
                secret = user.json("webhook", "add", "good", f"{base}/in/?a=b")["secret"]
                user.json("webhook", "add", "moved", f"{base}/moved")
                user.fund()
                until(lambda: node.webhooks.list()[0].cursor)
                until(lambda: "no redirect" in user("webhook", "list").out)
                for name in ("good", "moved"):
                    user.json("webhook", "remove", name)
                for number in range(WORKERS_PER_LANE):
                    node.webhooks.add(str(number), f"{base}/hang", after=0)
                until(lambda: [path for path, *_ in heard].count("/hang") == WORKERS_PER_LANE)
                assert node.send(node.receive(), 1_000).result(25).status == "successful"
                assert {hook.attempts for hook in node.webhooks.list()} == {0}
        finally:
            free.set()
            shop.shutdown()
    assert {path for path, *_ in heard} == {"/in/?a=b", "/moved", "/hang"}
    _, body, headers = next(each for each in heard if each[0] == "/in/?a=b")
    assert Webhook(secret).verify(body, headers) == json.loads(body)
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body + b" ", headers)
