"""A payee's URL is a stranger's. Only the last tests open a socket, to their own server."""

import datetime
import json
import ssl
import threading
from http.server import ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from arknode.actors.lightning.port import Addresses
from arknode.adapters.services.addresses import AddressClient, url_of
from arknode.adapters.strangers import MAX_REPLY, Fetcher
from arknode.adapters.transport import Reply, TransportError
from arknode.messages.errors import InvalidInput, Refused, Unreachable
from arknode.protocol import bolt11
from arknode.protocol.embit_bridge import bech32_encode, to_symbols
from arknode.sim.wallet import plug_in
from tests.adapters.scripted import OK, scripted_server

PUBLIC, OFFER_URL = "11.22.33.44", "https://payee.test/.well-known/lnurlp/bob"
PRIVATE = """127.0.0.1 10.0.0.9 192.168.0.9 100.64.0.9 169.254.0.9 0.0.0.0 224.0.0.9 192.0.0.9 ::1
    fd00::9 fe80::9%eth0 ::ffff:10.0.0.9 64:ff9b::a00:9 2002:a00:9:: ::10.0.0.9"""
OFFER = {"tag": "payRequest", "minSendable": 1_001, "maxSendable": 1e30}


def lnurl(url):
    return bech32_encode("lnurl", to_symbols(url.encode()), bech32m=False)


class Web:
    """The resolver and the transport, with no socket."""

    def __init__(self, callback="https://payee.test/pay?id=a%2Bb", **names):
        self.names, self.connected = names, []
        self.pages = {
            OFFER_URL: {**OFFER, "callback": callback},
            "https://payee.test/pay?id=a%2Bb&amount=5000": {"pr": "lnbc1"},
        }

    def resolve(self, host):
        return self.names.get(host.partition(".")[0], [PUBLIC])

    def connect(self, url, address, seconds):
        self.connected.append(address)
        self.base = url
        return self

    def request(self, request):
        page = self.pages[f"{self.base}?{urlencode(request.query)}".rstrip("?")]
        return page if isinstance(page, Reply) else Reply(200, json.dumps(page).encode())

    def close(self):
        pass

    def invoice(self, destination="bob@payee.test", sats=5, **options):
        return AddressClient(Fetcher(self.resolve, self.connect)).invoice(
            destination, sats, **options
        )


def test_each_way_to_write_a_payee_gives_its_invoice():
    scheme = OFFER_URL.replace("https", "lnurlp")
    for text in (" Bob@Payee.test ", f"LIGHTNING:{lnurl(OFFER_URL).upper()}", scheme):
        assert Web().invoice(text) == "lnbc1"
    for text in ("..@payee.test", "a/b@payee.test", "a@b@c", "a@payee.test/x", lnurl("x")[:-1]):
        with pytest.raises(InvalidInput):
            url_of(text)


@pytest.mark.parametrize("address", PRIVATE.split())
def test_a_private_address_is_never_connected_to(address):
    first = Web(payee=[address])
    callback = Web("https://inner.test/pay", inner=[address])
    redirect = Web(inner=[address])
    redirect.pages[OFFER_URL] = Reply(302, location="//inner.test/")
    for web in (first, callback, redirect):
        with pytest.raises(Refused, match="private address"):
            web.invoice()
        assert address not in web.connected
    assert first.invoice(allow_private=True) == "lnbc1"


def test_a_name_that_turns_private_is_caught_at_its_next_use():
    web, answers = Web(), iter([[PUBLIC], ["10.0.0.9"]])
    web.resolve = lambda host: next(answers)
    with pytest.raises(Refused, match="private address"):
        web.invoice()
    assert web.connected == [PUBLIC]


@pytest.mark.parametrize("allow_private", [False, True])
@pytest.mark.parametrize(
    "url", ["http://payee.test/", "file:///x", "https://a:b@payee.test/", "https://a.onion/"]
)
def test_only_https_is_fetched(url, allow_private):
    web = Web()
    with pytest.raises(Refused):
        web.invoice(lnurl(url), allow_private=allow_private)
    assert not web.connected


@pytest.mark.parametrize(
    ("page", "error", "text"),
    [
        (Reply(307, location=OFFER_URL), Refused, "more than 3 times"),
        (Reply(302, location="https://["), Refused, "malformed"),
        ({"status": "ERROR", "reason": "no\x1b[2J user"}, Refused, r"refused: no \[2J user"),
        ({"tag": "withdrawRequest"}, Refused, "not one to pay"),
        ({**OFFER, "minSendable": 5_001}, Refused, "from 6 to"),
        ({**OFFER, "maxSendable": 4_999}, Refused, "to 4 sats, not 5"),
        (OFFER, Refused, "callback"),
        (Reply(404, b"<html>"), Refused, "HTTP 404"),
        (Reply(503), Unreachable, "HTTP 503"),
    ],
)
def test_a_bad_reply_is_named(page, error, text):
    web = Web()
    web.pages[OFFER_URL] = page
    with pytest.raises(error, match=text):
        web.invoice()


def test_a_lookup_that_hangs_is_given_up():
    over = threading.Event()
    with pytest.raises(TransportError, match="cannot be resolved"):
        Fetcher(lambda host: over.wait() and [], Web().connect, 0.01).get(OFFER_URL)
    over.set()


@pytest.mark.rule("LF10")
def test_the_devnet_serves_any_address_to_a_simulated_node(world):
    addresses = plug_in(world)[0].services(Addresses)
    world.devnet.site.addresses.loose = True
    invoice = addresses.invoice("bob@payee.test", 5_000)
    assert (bolt11.decode(invoice).sats, world.lightning.pay(invoice).state) == (5_000, "settled")
    with pytest.raises(Refused, match="private address"):
        addresses.invoice("bob@10.0.0.9", 5_000)


@pytest.fixture
def server():
    with scripted_server() as server:
        yield server


def pinned(seconds=20):
    return Fetcher(lambda host: ["127.0.0.1"], seconds=seconds)


@pytest.mark.parametrize(("seconds", "text"), [(20, "longer than"), (0.2, "in time|no answer")])
def test_a_reply_is_bounded_in_size_and_in_time(server, seconds, text):
    server.script, server.then = OK + b"\r\n" + b"x" * (MAX_REPLY if seconds > 1 else 0), "drip"
    with pytest.raises(TransportError, match=text):
        pinned(seconds).get(f"http://payee.test:{server.server_port}/", allow_private=True)


def test_the_checked_address_is_connected_to_under_the_urls_name(server, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=payee"), datetime.timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("payee.test")]), False)
    pem, bare, both = serialization.Encoding.PEM, serialization.NoEncryption(), tmp_path / "pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, bare)
    both.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    monkeypatch.setenv("SSL_CERT_FILE", str(both))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)

    def accept():
        connection, peer = ThreadingHTTPServer.get_request(server)
        return tls.wrap_socket(connection, server_side=True), peer

    server.get_request, host = accept, f"payee.test:{server.server_port}"
    assert pinned().get(f"https://{host}/a%20b/?c=d", allow_private=True).body == b"hello"
    path, headers, *_ = server.seen.get()
    assert (path, headers["host"]) == ("/a%20b/?c=d", host)
    with pytest.raises(TransportError, match="CERTIFICATE_VERIFY_FAILED"):
        pinned().get(f"https://other.{host}/", allow_private=True)
