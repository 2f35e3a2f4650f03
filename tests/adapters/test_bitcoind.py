"""What is Bitcoin Core's own; the contract tests have the rest."""

import json
from collections import Counter

import pytest

from arknode.actors.ports import NoFeeEstimate
from arknode.adapters import bitcoind_scan
from arknode.adapters.bitcoind import BitcoindChain
from arknode.adapters.url import basic_auth
from arknode.devnet.wire import Response
from arknode.messages.coins import Purpose
from arknode.messages.errors import InvalidInput, Unreachable
from arknode.sim.world import World
from tests.actors.restore.test_scan import script_at
from tests.adapters.canned import Canned
from tests.adapters.chains import core_world
from tests.devnet.coins import MINE, THEIRS, spend
from tests.scenes import restored

HASH = "ab" * 32
HEALTHY = {
    "getnetworkinfo": {"version": 290_000},
    "getindexinfo": {"txindex": {"synced": True}},
    "getblockchaininfo": {
        "chain": "main",
        "initialblockdownload": False,
        "blocks": 5,
        "bestblockhash": HASH,
    },
    "getblockheader": {"hash": HASH, "height": 5, "time": 9, "mediantime": 7},
    "estimatesmartfee": {"feerate": 0.00012345},
    "getmempoolinfo": {"mempoolminfee": 0.00001},
}


def core(**changes):
    def answer(request):
        result = (HEALTHY | changes).get(json.loads(request.body)["method"])
        unknown = {"error": {"code": -5, "message": "No such transaction"}}
        return unknown if result is None else {"result": result}

    server = Canned()
    server.answers["/"] = answer
    return server


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"getindexinfo": {}}, "txindex=1"),
        ({"getindexinfo": {"txindex": {"synced": False}}}, "still building"),
        (
            {"getblockchaininfo": HEALTHY["getblockchaininfo"] | {"initialblockdownload": True}},
            "still downloading blocks, now at height 5",
        ),
        ({"getindexinfo": 7}, "malformed"),
    ],
)
def test_a_core_that_cannot_know_says_so_and_calls_nothing_unknown(changes, cause):
    assert BitcoindChain(core().transport).sighting(HASH) is None
    source = BitcoindChain(core(**changes).transport)
    for call in (source.tip, lambda: source.sighting(HASH)):
        with pytest.raises(Unreachable, match=cause) as caught:
            call()
        assert caught.value.code == "chain_unreachable"


def test_an_old_core_is_named_as_the_cause():
    with pytest.raises(Unreachable, match="Core 29 or later"):
        BitcoindChain(core(getnetworkinfo={"version": 280_100}).transport).tip()


def test_the_fee_rate_is_the_estimate_or_the_mempools_floor():
    assert BitcoindChain(core().transport).fee_rates(6) == (12.345,)
    crowded = core(getmempoolinfo={"mempoolminfee": 0.0002})
    assert BitcoindChain(crowded.transport).fee_rates(6) == (20,)
    young = core(estimatesmartfee={"errors": ["none"]}, getmempoolinfo={"mempoolminfee": 0.000001})
    with pytest.raises(NoFeeEstimate, match="not yet seen enough"):
        BitcoindChain(young.transport).fee_rates(6)
    (lack,) = BitcoindChain(young.transport).lacks()
    assert "fee estimates" in lack.message and not lack.essential


def test_the_cookie_is_read_anew_after_a_restart(tmp_path):
    server, cookie = core(), tmp_path / ".cookie"
    source = BitcoindChain(server.transport, cookie=cookie)
    with pytest.raises(Unreachable, match="is bitcoind running"):
        source.tip()
    for password in ("first", "second"):
        cookie.write_text(f"__cookie__:{password}\n")
        source.tip()
        assert server.seen[-1].headers["authorization"] == basic_auth("__cookie__", password)


def test_another_file_is_not_sent_as_a_cookie(tmp_path):
    server, other = core(), tmp_path / "seed"
    other.write_text("words: abandon abandon")
    with pytest.raises(Unreachable, match="not a bitcoind cookie"):
        BitcoindChain(server.transport, cookie=other).tip()
    assert server.seen == []


@pytest.mark.parametrize("options", [{"user": "u"}, {"user": "u", "password": "p", "cookie": "c"}])
def test_credentials_must_be_whole_and_of_one_kind(options):
    with pytest.raises(InvalidInput):
        BitcoindChain(core().transport, **options)


def test_some_other_server_is_named_as_such():
    server = Canned()
    server.answers["/"] = Response.text("<html>", 404)
    with pytest.raises(Unreachable, match="not a JSON-RPC reply"):
        BitcoindChain(server.transport).tip()


class Spy:
    """Counts single calls, and runs `before[method]` once ahead of that call."""

    def __init__(self, world):
        self._transport, self.now = world.transport, world.transport.now
        self.calls, self.before = Counter(), {}
        self.source = BitcoindChain(self, cookie=world.core.cookie)

    def request(self, request):
        if isinstance(call := json.loads(request.body), dict):
            self.calls[call["method"]] += 1
            self.before.pop(call["method"], lambda: None)()
        return self._transport.request(request)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with core_world(tmp_path_factory.mktemp("core")) as world:
        yield world


def test_a_password_works_and_a_wrong_one_is_named_but_not_shown(world):
    user, password = world.core.cookie.read_text().split(":")
    assert BitcoindChain(world.transport, user=user, password=password).tip().block.height > 100
    with pytest.raises(Unreachable, match="did not accept") as caught:
        BitcoindChain(world.transport, user=user, password="hunter2").tip()
    assert "hunter2" not in str(caught.value)


def test_the_utxo_set_is_scanned_once_a_script_and_again_after_a_reorg(world):
    spy = Spy(world)
    for count in range(1, 4):
        world.pay(THEIRS, 1_000)
        world.mine()
        assert len(spy.source.unspent([THEIRS])) == count
    assert spy.calls["scantxoutset"] == 1
    world.replace_tip()
    assert sum(coin.block is None for coin in spy.source.unspent([THEIRS])) == 1
    assert spy.calls["scantxoutset"] == 2


def test_a_coin_mined_in_the_middle_of_a_call_is_not_missed(world):
    spy, script = Spy(world), b"\x00\x14" + b"\1" * 20
    world.pay(script, 1_000)
    spy.before["getdescriptoractivity"] = world.mine
    (coin,) = spy.source.unspent([script])
    assert coin.block == spy.source.tip().block


def test_a_long_search_for_a_spend_goes_on_from_call_to_call(world, monkeypatch):
    monkeypatch.setattr(bitcoind_scan, "MAX_SEARCH", 4)
    source, coin = world.source(), world.pay(MINE, 10_000)
    source.broadcast([tx := spend(coin)])
    world.mine(10)
    for _ in range(2):
        with pytest.raises(Unreachable, match="still reading blocks"):
            source.spender(coin[0])
        world.mine()
    assert source.spender(coin[0]) == source.sighting(tx.txid)


@pytest.mark.parametrize(("used", "passes"), [(1, 1), (260, 2)])
def test_a_restore_passes_over_the_utxo_set_once_or_twice(tmp_path, used, passes):
    with World(tmp_path) as ark, core_world(tmp_path) as core:
        alice = ark.wallet("alice")
        alice.deposit(30_000, onchain=True)
        for index in range(0, used, 40):
            ark.chain.fund(script_at(alice, index, Purpose.BOARDING), 1_000)
        ark.operator.rotate_signer(int(ark.now) + 10**7)
        ark.settle()
        core.core.call("invalidateblock", core.core.call("getblockhash", 1))
        for height in range(1, ark.chain.height + 1):
            core.core.call("submitblock", ark.chain.block_at(height).raw.hex())
        spy, again = Spy(core), restored(ark, alice, scan=False)
        object.__setattr__(again.process.env, "chain", spy.source)
        assert again.restore().complete
        assert again.balance().total == 30_000 + 1_000 * len(range(0, used, 40))
        assert spy.calls["scantxoutset"] == passes
