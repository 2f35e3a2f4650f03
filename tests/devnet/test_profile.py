"""A devnet can be as unkind as the public network, wholly or one trait at a time."""

import json
import random

import httpx
import pytest

from arknode.adapters.transport import Request as NodeRequest
from arknode.devnet.clock import START, ManualClock
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.devnet.profile import MAINNET, Profile
from arknode.devnet.server import serve_in_background
from arknode.devnet.wire import Request
from arknode.sim.transport import SimTransport
from tests.devnet.client import Client

TIP = "/esplora/blocks/tip/height"


@pytest.fixture
def mainnet():
    with Devnet(None, ManualClock(), random.Random(1), like="mainnet") as devnet:
        yield devnet


def statuses(devnet, path, count=1, client="a"):
    return [devnet.handle(Request("GET", path, client=client)).status for _ in range(count)]


def test_it_publishes_mainnets_terms(mainnet):
    info = json.loads(mainnet.handle(Request("GET", "/v1/info")).body)
    names = ("unilateralExitDelay", "boardingExitDelay", "sessionDuration", "vtxoMaxAmount")
    assert [info[name] for name in names] == ["605184", "7776256", "60", "50000000"]
    assert info["checkpointTapscript"].startswith("039e0440b275")
    assert (info["fees"]["intentFee"]["onchainOutput"], info["serviceStatus"]) == ("200.0", {})
    (retired,) = info["deprecatedSigners"]
    assert 0 < int(retired["cutoffDate"]) < START
    assert statuses(mainnet, "/esplora/fee-estimates") == [404]
    assert mainnet.profile == MAINNET


def test_each_trait_is_a_switch_of_its_own(devnet, mainnet):
    devnet.configure(dialect="mempool", max_expiry_gap=512)
    assert devnet.profile == Profile.of(dialect="mempool", max_expiry_gap=512) != Profile()
    mainnet.configure(dialect="electrs", offboard=True)
    assert statuses(mainnet, "/esplora/fee-estimates") == [200]
    assert mainnet.profile == Profile.of("mainnet", dialect="electrs", offboard=True)


@pytest.mark.parametrize(
    ("traits", "text"),
    [
        ({"like": "moon"}, "can be like mainnet, not 'moon'"),
        ({"dialekt": "mempool"}, "no trait or setting named 'dialekt'"),
        ({"dialect": "blockbook"}, "choose electrs or mempool"),
        ({"block_seconds": 0.5}, "at least 1"),
        ({"explorer_limit": -1}, "a rate limit"),
    ],
)
def test_a_wrong_trait_is_named(traits, text):
    with pytest.raises(DevnetError, match=text):
        Devnet(None, ManualClock(), **traits)


def test_a_kept_devnet_gains_one_retired_signer_and_keeps_its_own(tmp_path):
    seen = []
    for like in (None, "mainnet", "mainnet"):
        with Devnet(tmp_path, ManualClock(), like=like) as devnet:
            seen.append((devnet.operator.keys.signer, len(devnet.operator.keys.deprecated)))
    assert seen == [(seen[0][0], count) for count in (0, 1, 1)]


def test_a_block_comes_every_ten_minutes_and_no_sooner(mainnet):
    chain, began = mainnet.chain, mainnet.chain.height
    deposit = Client(mainnet, "alice").deposit(10_000).outpoint
    mainnet.advance(599)
    assert (chain.height, mainnet.next_deadline()) == (began, START + 600)
    mainnet.advance(1)
    assert chain.confirmations(deposit.txid) == 1
    mainnet.advance(86_400)
    assert chain.height == began + 145
    assert chain.median_time == mainnet.clock.now() - 5 * 600
    chain.max_backlog = 10
    mainnet.advance(86_400)
    assert (chain.height, chain.tip.time) == (began + 155, mainnet.clock.now())


def test_the_explorer_serves_each_client_700_requests_an_hour(mainnet):
    assert set(statuses(mainnet, TIP, 400)) == {200}
    mainnet.advance(1_800)
    assert statuses(mainnet, TIP, 301) == [200] * 300 + [429]
    assert statuses(mainnet, TIP, client="b") == statuses(mainnet, "/devnet/clock") == [200]
    mainnet.advance(1_800)
    assert statuses(mainnet, TIP, 401) == [200] * 400 + [429]
    traffic = mainnet.explorer_traffic
    assert (traffic.served["a"], traffic.refused["a"], traffic.peak) == (1_100, 2, 700)


def test_the_operators_proxy_shuts_a_client_out_for_ten_seconds(mainnet):
    statuses(mainnet, "/v1/info", 100)
    mainnet.advance(9)
    reply = SimTransport(mainnet, client="a").request(NodeRequest("GET", "/v1/info"))
    assert (reply.status, reply.retry_after) == (429, 10)
    mainnet.advance(9)
    assert statuses(mainnet, "/v1/info") + statuses(mainnet, "/v1/info", client="b") == [429, 200]
    mainnet.advance(1)
    assert statuses(mainnet, "/v1/info") == [200]


def test_retry_after_is_sent_over_http():
    with (
        serve_in_background(clock=ManualClock(), like="mainnet", operator_limit=1) as server,
        httpx.Client(base_url=server.url, trust_env=False) as http,
    ):
        first, second = http.get("/v1/info"), http.get("/v1/info")
    assert (first.status_code, "retry-after" in first.headers) == (200, False)
    assert (second.status_code, second.headers["retry-after"]) == (429, "10")
