"""Both transports, against the devnet's solver and relay on loopback."""

import json
import socket
import threading
from contextlib import closing

import pytest

from arknode.actors.lightning.port import Addresses, Solvers
from arknode.adapters.http import HttpTransport
from arknode.adapters.services import Services
from arknode.adapters.services.solvers import SolverClient
from arknode.devnet.server import serve_in_background
from arknode.messages.errors import InvalidInput, Refused, Unreachable
from arknode.protocol import bolt11, nostr, rfq
from arknode.protocol.solver_card import Card
from arknode.sim.wallet import plug_in
from tests.devnet.client import Client
from tests.devnet.lightning.swapper import paying

needs_nostr = pytest.mark.skipif(not nostr.available(), reason="needs the lightning extra")
TRANSPORTS = ["http", pytest.param("nostr", marks=needs_nostr)]
STATUS = rfq.StatusRequest("00" * 32).to_json()


@pytest.fixture(scope="module")
def served():
    with serve_in_background() as server:
        yield server


@pytest.fixture
def services(served):
    with closing(Services(HttpTransport)) as services:
        yield services
    served.call(lambda devnet: devnet.solver.faults.clear())


@pytest.fixture
def dead_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def card(served, url, *relays):
    return json.dumps(served.call(lambda devnet: devnet.solver.card(url, relays)))


def relay(served):
    return served.call(lambda devnet: devnet.relay)


def request(devnet, name, sats=5_000):
    return paying(Client(devnet, "alice"), devnet.lightning.invoice(sats), name)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_quotes_statuses_and_refusals_come_back(served, services, transport):
    solvers = services(Solvers)
    text = solvers.card(f"{served.url}/solver?transport={transport}")
    assert (Card.parse(text).url is None) == (transport == "nostr")
    asked = served.call(lambda devnet: request(devnet, transport))
    tiny = served.call(lambda devnet: request(devnet, "tiny", 1))
    quote, status, refusal = (
        rfq.read_reply(solvers.ask(text, message.to_json()))
        for message in (asked, rfq.StatusRequest(asked.rfq_id), tiny)
    )
    assert (quote.from_amount, status.state) == (5_016, "quoted")
    assert refusal.reason == "amount_out_of_range"
    assert solvers.ask(text, STATUS) is None


@pytest.mark.rule("LF9")
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_silent_solver_is_named(served, services, transport):
    solvers = SolverClient(services, relay_seconds=0.2)
    text = solvers.card(f"{served.url}/solver?transport={transport}")
    served.call(lambda devnet: devnet.solver.faults.set(["silent"]))
    with pytest.raises(Unreachable, match=r"solver devnet does not answer: .*127.0.0.1"):
        solvers.ask(text, STATUS)


@needs_nostr
@pytest.mark.rule("LF9")
def test_one_way_that_works_is_enough(served, services, dead_port):
    url, dead_relay = f"http://127.0.0.1:{dead_port}", f"ws://127.0.0.1:{dead_port}"
    assert services(Solvers).ask(card(served, url, dead_relay, relay(served)), STATUS) is None
    with pytest.raises(Unreachable, match=f"no relay can be reached: 127.0.0.1:{dead_port}"):
        services(Solvers).ask(card(served, None, dead_relay), STATUS)


@needs_nostr
@pytest.mark.rule("L3")
def test_an_answer_from_another_key_is_ignored(served, services, monkeypatch):
    seal, ours = nostr.seal, served.call(lambda devnet: devnet.solver.secret)
    monkeypatch.setattr(
        nostr, "seal", lambda key, *rest: seal(key[::-1] if key == ours else key, *rest)
    )
    monkeypatch.setattr("arknode.devnet.lightning.relay._matches", lambda *_: True)
    with pytest.raises(Unreachable, match="no answer came"):
        SolverClient(services, 0.5).ask(card(served, None, relay(served)), STATUS)


@needs_nostr
@pytest.mark.timeout(120)
def test_a_node_that_stops_does_not_wait_for_the_relay(served, services):
    text = card(served, None, relay(served))
    served.call(lambda devnet: devnet.solver.faults.set(["silent"]))
    threading.Timer(0.1, services.close).start()
    with pytest.raises(Unreachable):
        SolverClient(services, 1_000).ask(text, STATUS)


def test_a_missing_card_and_a_missing_extra_are_named(served, services, monkeypatch):
    with pytest.raises(Refused, match="HTTP 404"):
        services(Solvers).card(f"{served.url}/solvers/nobody")
    monkeypatch.setattr(nostr, "available", lambda: False)
    with pytest.raises(Refused, match=r"arknode\[lightning\]"):
        services(Solvers).ask(card(served, None, "ws://127.0.0.1:9"), STATUS)


def test_the_devnets_address_is_private(served, services):
    address = f"bob@{served.url.removeprefix('http://')}"
    with pytest.raises(Refused, match="private_lnurl"):
        services(Addresses).invoice(address, 700)
    assert bolt11.decode(services(Addresses).invoice(address, 700, allow_private=True)).sats == 700


def test_a_simulated_node_reaches_each_solver_and_none_without_tls(world):
    solvers, dear = plug_in(world)[0].services(Solvers), world.devnet.site.solver("dear")
    dear.terms.fee_flat, message = 100, request(world.devnet, "sim").to_json()
    cards = [solvers.card(world.devnet.url + path) for path in ("/solver", "/solvers/dear")]
    assert [solvers.ask(text, message)["from_amount"] for text in cards] == [5_016, 5_116]
    with pytest.raises(InvalidInput, match="TLS"):
        solvers.card("http://solver.test/solver")
    with pytest.raises(InvalidInput, match="TLS"):
        solvers.ask(json.dumps(dear.card("http://solver.test/solver")), message)
