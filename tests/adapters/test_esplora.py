"""What is Esplora's own; the contract tests have the rest."""

import pytest

from arknode.actors.ports import ChainRejected, NoFeeEstimate
from arknode.adapters.esplora import EsploraChain
from arknode.devnet.wire import Response
from arknode.messages.chain import Block, Sighting
from arknode.messages.errors import Unreachable
from arknode.protocol.encoding import sha256
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from tests.adapters.canned import Canned
from tests.devnet.coins import MINE, output, spend

HASH = "ab" * 32
COIN = Outpoint.of(HASH, 0)
TX = spend((COIN, TxOut(10_000, MINE)))
CALLS = {
    "tip": (),
    "header": (5,),
    "sighting": (HASH,),
    "transaction": (HASH,),
    "spender": (COIN,),
    "unspent": ([MINE],),
    "used": ([MINE],),
    "contents": (HASH,),
    "broadcast": ([TX],),
}


@pytest.fixture
def server():
    return Canned("/api")


@pytest.fixture
def source(server):
    return EsploraChain(server.transport)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "answer",
    [
        Response.text("<html>404 Not Found</html>", 404),
        Response.text("<html>400 Bad Request</html>", 400),
        Response.text("slow down", 429),
        Response.text("Bad Gateway", 502),
        Response.text("<html>Log in to this network</html>"),
        Response.json({}),
    ],
)
def test_a_proxys_answer_is_never_taken_for_the_chains(server, source, call, answer):
    server.answers["/"] = answer
    with pytest.raises(Unreachable) as caught:
        getattr(source, call)(*CALLS[call])
    assert caught.value.code == "chain_unreachable"


def test_a_transaction_must_be_the_one_asked_for(server, source):
    server.answers["/"] = Response.text(TX.hex())
    assert source.transaction(TX.txid) == TX
    with pytest.raises(Unreachable, match="another transaction"):
        source.transaction(HASH)


def test_an_unchanged_tip_costs_one_small_request(server, source):
    server.answers["/api/blocks/tip/hash"] = Response.text(HASH)
    server.answers["/api/block/"] = {"id": HASH, "height": 5, "timestamp": 9, "mediantime": 7}
    assert source.tip() == source.tip()
    assert server.transport.requests == {"/blocks/tip/hash": 2, f"/block/{HASH}": 1}


@pytest.mark.parametrize(
    ("estimates", "blocks", "rate"),
    [
        ({"1": 30.5, "6": 12, "144": 2.0}, 1, 30.5),
        ({"1": 30.5, "6": 12, "144": 2.0}, 100, 12),
        ({"2": 8.0, "6": 4.0}, 1, 8),
        ({"1": 0.1}, 1, 1),
    ],
)
def test_the_fee_rate_is_that_of_the_nearest_sooner_target(server, source, estimates, blocks, rate):
    server.answers["/api/fee-estimates"] = estimates
    assert source.fee_rates(blocks) == (rate,)


@pytest.mark.parametrize("estimates", [{}, {"1": 0}, Response.text("", 404)])
def test_no_rate_is_made_up_for_a_server_that_has_none(server, source, estimates):
    server.answers |= {"/": Response.text("", 404), "/api/fee-estimates": estimates}
    with pytest.raises(NoFeeEstimate):
        source.fee_rates(1)


def test_recommended_fees_stand_in_and_the_missing_route_is_asked_for_once(server, source):
    rates = {"fastestFee": 40, "halfHourFee": 30, "hourFee": 20, "economyFee": 2, "minimumFee": 1}
    server.answers |= {"/": Response.text("", 404), "/api/v1/fees/recommended": rates}
    assert source.fee_rates(1, 2, 3, 6, 144) == (40, 40, 30, 20, 2)
    assert source.fee_rates(1) == (40,)
    assert server.transport.requests == {"/fee-estimates": 1, "/v1/fees/recommended": 2}


def test_a_transaction_that_waits_costs_one_request_and_is_still_seen_to_move(server, source):
    waiting = {"confirmed": False}
    mined = {"confirmed": True, "block_height": 5, "block_hash": HASH, "block_time": 9}
    gone = Response.text("Transaction not found", 404)
    whole, status = f"/tx/{HASH}", f"/tx/{HASH}/status"
    server.answers[f"/api{status}"] = (waiting, mined)
    server.answers[f"/api{whole}"] = ({"status": waiting},) * 2 + (gone, {"status": mined})
    pooled, confirmed = Sighting(HASH), Sighting(HASH, Block(5, HASH, 9))
    assert [source.sighting(HASH) for _ in range(5)] == [pooled, pooled, None, *[confirmed] * 2]
    assert server.transport.requests == {status: 2, whole: 4}


@pytest.mark.parametrize("body", [TX.txid, ""])
def test_any_2xx_is_a_success_once_the_transaction_shows(server, source, body):
    server.answers["/api/tx"] = Response.text(body, 202)
    server.answers["/api/tx/"] = Response.json(
        {"confirmed": False, "status": {"confirmed": False}}, 203
    )
    source.broadcast([TX])
    assert len(server.seen) == (1 if body else 3)


def test_a_wrong_base_path_is_named_as_the_cause(server, source):
    server.answers["/"] = Response(200, b"\n<!doctype html><title>Explorer</title>", "text/html")
    with pytest.raises(Unreachable, match=r"web page; the URL must be that of the API"):
        source.tip()


def test_a_spend_whose_transaction_cannot_be_found_is_not_called_unspent(server, source):
    server.answers["/"] = []
    server.answers[f"/api/tx/{TX.txid}/hex"] = Response.text(TX.hex())
    server.answers[f"/api/tx/{TX.txid}/outspend/"] = {"spent": True}
    with pytest.raises(Unreachable, match="is spent, and cannot show by what"):
        source.spender(TX.outpoint(0))


def test_a_history_with_a_gap_lists_no_coins(server, source):
    root = f"/api/scripthash/{sha256(MINE).hex()}"
    server.answers[root] = {"chain_stats": {"tx_count": 3}, "mempool_stats": {"tx_count": 0}}
    server.answers[f"{root}/utxo"] = Response.text("Too many history entries", 400)
    server.answers[f"{root}/txs"] = []
    with pytest.raises(Unreachable, match="0 of a script's 3 transactions"):
        source.unspent([MINE])


@pytest.mark.parametrize("rate", [float("nan"), float("inf"), -1, 1e30, "5"])
def test_an_absurd_fee_rate_is_not_used(server, source, rate):
    server.answers["/api/fee-estimates"] = {"1": rate}
    with pytest.raises(Unreachable):
        source.fee_rates(1)


@pytest.mark.parametrize(("code", "error"), [(-26, ChainRejected), (-28, Unreachable)])
def test_only_a_verdict_on_the_transaction_rejects_it(server, source, code, error):
    verdict = f'sendrawtransaction RPC error: {{"code":{code},"message":"why, 10-28 < 40"}}'
    server.answers["/api/tx"] = Response.text(verdict, 400)
    server.answers["/api/tx/"] = Response.text("Transaction not found", 404)
    with pytest.raises(error, match="why"):
        source.broadcast([TX])


def test_a_server_without_package_relay_is_named_as_the_cause(server, source):
    server.answers["/"] = Response.text("endpoint does not exist", 404)
    server.answers["/api/tx/"] = Response.text("Transaction not found", 404)
    with pytest.raises(ChainRejected, match="does not relay packages"):
        source.broadcast([TX, spend(output(TX))])


def test_the_clock_is_read_at_the_servers_root_and_outlasts_an_outage(server, source):
    server.answers["/devnet/clock"] = (Response.text("", 503), {"now": 1_600_000_000.5})
    with pytest.raises(Unreachable):
        source.clock()
    assert source.clock() == 1_600_000_000.5


@pytest.mark.parametrize("answer", [Response.text("", 404), Response.text("<html>")])
def test_a_missing_clock_is_asked_for_once(server, source, answer):
    server.answers["/"] = answer
    assert (source.clock(), source.clock(), len(server.seen)) == (None, None, 1)
