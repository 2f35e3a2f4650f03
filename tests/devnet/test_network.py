import json

import pytest

from arknode.devnet.clock import START
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.devnet.wire import Request
from arknode.protocol.address import onchain_address
from arknode.protocol.network import Network
from tests.devnet.coins import MINE

ADDRESS = onchain_address(MINE, Network.REGTEST)


def ask(devnet, path, **body):
    method = "POST" if body else "GET"
    reply = devnet.handle(Request(method, path, body=json.dumps(body).encode() if body else b""))
    return reply.status, json.loads(reply.body)


def test_funding_is_due_at_once_and_buried_by_the_next_tick(devnet):
    _, paid = ask(devnet, "/devnet/fund", address=ADDRESS, sats=21_000)
    assert devnet.next_deadline() == START
    devnet.tick()
    assert devnet.chain.confirmations(paid["txid"]) == 6
    _, (coin,) = ask(devnet, f"/esplora/address/{ADDRESS}/utxo")
    assert (coin["txid"], coin["vout"], coin["value"]) == (paid["txid"], paid["vout"], 21_000)
    assert (devnet.next_deadline() or START + 1) > START


def test_advance_moves_the_published_clock_and_the_median_time(devnet):
    later = START + 3_600
    assert ask(devnet, "/devnet/mine", blocks=2)[1]["height"] == 112
    moved = {"now": later, "height": 118, "median_time": later}
    assert ask(devnet, "/devnet/advance", seconds=3_600) == (200, moved)
    assert ask(devnet, "/devnet/clock") == (200, {"now": later, "mode": "manual"})


def test_bad_controls_are_refused_by_name_and_change_nothing(devnet):
    cases = [
        ("fund", {"sats": 1_000}, "address must be given, as text"),
        ("fund", {"address": ADDRESS, "sats": 1.5}, "sats must be given, as a whole number"),
        ("fund", {"address": ADDRESS, "sats": 1}, "the least that this address can take is 330"),
        ("fund", {"address": ADDRESS, "sats": 10**30}, "the faucet can spend only"),
        ("fund", {"address": onchain_address(MINE, Network.BITCOIN), "sats": 1_000}, "regtest"),
        ("mine", {"blocks": True}, "blocks must be given"),
        ("mine", {"blocks": 0}, "from 1 to 20000"),
        ("mine", {"blocks": 10**9}, "from 1 to 20000"),
        ("advance", {"seconds": -1}, "only moves forward"),
        ("advance", {"seconds": 10**12}, "behind the real time"),
        ("operator", {"running": "no"}, "true or false"),
    ]
    for route, body, complaint in cases:
        status, answer = ask(devnet, f"/devnet/{route}", **body)
        assert (status, complaint in answer["message"]) == (400, True), answer
    for body in (b"", b"[]", b"\xff", b"[" * 100_000):
        assert devnet.handle(Request("POST", "/devnet/mine", body=body)).status == 400
    assert ask(devnet, "/devnet/mine")[0] == 404
    assert (devnet.chain.height, devnet.clock.now()) == (110, START)
    assert devnet.chain.mempool() == []


def test_stopped_operator_answers_503_while_the_chain_goes_on(devnet):
    stream = devnet.handle(Request("GET", "/v1/batch/events"))
    assert ask(devnet, "/devnet/operator", running=False) == (200, {"running": False})
    assert stream.closed
    assert ask(devnet, "/v1/info")[0] == 503
    _, paid = ask(devnet, "/devnet/fund", address=ADDRESS, sats=1_000)
    devnet.tick()
    assert ask(devnet, f"/esplora/tx/{paid['txid']}/status")[1]["confirmed"]
    ask(devnet, "/devnet/operator", running=True)
    assert ask(devnet, "/v1/info")[1]["network"] == "regtest"


def test_directory_holds_one_devnet_at_a_time_and_keeps_it(tmp_path):
    with Devnet(tmp_path) as first:
        first.advance(100_000)
        with pytest.raises(DevnetError, match="another devnet is already running"):
            Devnet(tmp_path)
        tip, key = first.chain.mine()[0], ask(first, "/v1/info")[1]["signerPubkey"]
    with Devnet(tmp_path) as second:
        assert (second.chain.tip, ask(second, "/v1/info")[1]["signerPubkey"]) == (tip, key)
        assert second.clock.now() >= START + 100_000


def test_wall_clock_devnet_refuses_to_advance():
    with Devnet(clock="wall") as devnet:
        status, answer = ask(devnet, "/devnet/advance", seconds=1)
    assert (status, "follows the real time" in answer["message"]) == (400, True)
