import itertools
import random

import pytest

from arknode.actors.ports import ArkCode, IndexerPrivate, OperatorRefused
from arknode.adapters.arkade import indexer
from arknode.devnet.wire import Response
from arknode.messages.errors import Unreachable
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt_fields import LeafSignature
from arknode.protocol.vtxo_script import collaborative_closure, default_tree
from tests.adapters.arkade import samples
from tests.adapters.arkade.samples import PROOF, failure, link, page_of, psbt, script, txid, vtxo

VTXOS, CHAIN, TXS = "/v1/indexer/vtxos", "/v1/indexer/vtxo/", "/v1/indexer/virtualTx/"
COIN = Outpoint.of(txid(1), 1)
SCRIPTS = [script(n) for n in range(300)]


def one_coin_a_script(request):
    asked = [bytes.fromhex(value) for name, value in request.query if name == "scripts"]
    return page_of("vtxos", [vtxo(SCRIPTS.index(each)) for each in asked], request)


@pytest.mark.rule("FF18")
def test_pages_short_urls_and_rate_limits_still_give_every_coin(server, client):
    turns = itertools.count()

    def grudging(request):
        if len(request.query) > 20:
            return Response.text("URI Too Long", 414)
        return Response.text("slow down", 429) if next(turns) % 3 else one_coin_a_script(request)

    server.answers[VTXOS] = grudging
    assert [coin.script for coin in client.vtxos_on(SCRIPTS * 2)] == SCRIPTS
    server.seen.clear()
    client.vtxos_on(SCRIPTS)
    assert max(len(request.query) for request in server.seen) <= 20


@pytest.mark.rule("FF18")
@pytest.mark.parametrize(
    "bad",
    [
        Response.text("slow down", 429),
        Response.text("URI Too Long", 414),
        failure(500, 13, "database is locked"),
        {},
        {"vtxos": [], "page": None},
        {"vtxos": [], "page": {"current": 2, "total": 2}},
        {"vtxos": [vtxo(1)], "page": {"current": 1, "total": 2}},
        {"vtxos": [vtxo(1, amount="-5")], "page": {"current": 2, "total": 2}},
    ],
)
def test_one_bad_page_fails_the_whole_query(server, client, bad):
    first = {"vtxos": [vtxo(0)], "page": {"current": 1, "total": 2}}
    server.answers[VTXOS] = lambda r: first if ("page.index", "1") in r.query else bad
    with pytest.raises(Unreachable):
        client.vtxos_on(SCRIPTS[:6])


@pytest.mark.rule("FF18")
def test_pages_cut_from_a_shuffled_list_give_every_coin_or_none(server, client):
    rng, rows = random.Random(1), [vtxo(n, on=script(0)) for n in range(9)]
    server.answers[VTXOS] = lambda request: page_of("vtxos", rng.sample(rows, 9), request)
    assert {len(client.vtxos_on([script(0)])) for _ in range(10)} == {9}
    server.answers[VTXOS] = lambda request: page_of("vtxos", rows[:8] + rows[:1], request)
    with pytest.raises(Unreachable, match="may leave something out"):
        client.vtxos_on([script(0)])


@pytest.mark.rule("FF18")
def test_coins_of_one_second_that_straddle_a_page_are_all_found(server, client):
    rng, rows = random.Random(1), [vtxo(n, on=script(0)) for n in range(2_050)]

    def as_arkd(request):
        shuffled = rows[:-100] + rng.sample(rows[-100:], 100)
        return page_of("vtxos", shuffled, request, int(dict(request.query)["page.size"]))

    server.answers[VTXOS] = as_arkd
    assert len(client.vtxos_on([script(0)])) == 2_050
    assert len(server.seen) == 3


def test_pages_without_end_are_given_up(server, client, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_PAGES", 20)
    server.answers[VTXOS] = lambda request: page_of("vtxos", [vtxo(1)] * 100, request, size=1)
    with pytest.raises(Unreachable, match="do not end"):
        client.vtxos_at([COIN])
    assert len(server.seen) == 20


def test_only_what_was_asked_for_comes_back(server, client):
    server.answers[VTXOS] = {"vtxos": [vtxo(1), vtxo(2)], "page": None}
    server.answers[TXS] = {"txs": [psbt(1).to_base64(), psbt(2).to_base64()]}
    unknown = Outpoint.of(txid(3), 0)
    assert [coin.outpoint for coin in client.vtxos_at([COIN, unknown, COIN])] == [COIN]
    assert [coin.outpoint for coin in client.vtxos_on([script(1)])] == [COIN]
    assert client.virtual_txs([psbt(2).txid, txid(3)]) == {psbt(2).txid: psbt(2)}


def test_an_empty_question_is_not_asked(server, client):
    assert (client.vtxos_at([]), client.vtxos_on([]), client.virtual_txs([])) == ((), (), {})
    assert server.seen == []


def test_a_change_in_the_very_second_named_is_included(server, client):
    server.answers[VTXOS] = one_coin_a_script
    client.vtxos_on([script(1)], changed_since=1_700_000_000)
    assert dict(server.seen[0].query)["after"] == "1699999999999"


def test_ancestors_are_listed_once_without_commitments(server, client):
    links = [link(1), link(2, "CHECKPOINT"), *[link(3, "TREE"), link(4, "COMMITMENT")] * 2]
    server.answers[CHAIN] = lambda request: page_of("chain", links, request)
    assert client.ancestors(COIN, None, 9) == ([txid(1), txid(2), txid(3)], "")
    server.seen.clear()
    assert client.ancestors(COIN, None, 2) == ([txid(1), txid(2)], "")
    assert len(server.seen) == 1


def test_a_private_indexer_is_read_with_a_proof_and_then_its_token(server, client):
    server.answers[CHAIN] = (
        failure(500, 13, "missing auth"),
        {"chain": [link(1)], "authToken": "a+b/c=", "nextPageToken": "more"},
        {"chain": [link(2)], "authToken": "", "nextPageToken": ""},
    )
    server.answers[TXS] = (failure(500, 13, "auth token expired"), {"txs": []})
    with pytest.raises(IndexerPrivate):
        client.ancestors(COIN, None, 10)
    assert client.ancestors(COIN, PROOF, 10) == ([txid(1), txid(2)], "a+b/c=")
    assert [dict(request.query) for request in server.seen[1:]] == [
        {"intent.proof": PROOF[0].to_base64(), "intent.message": PROOF[1]},
        {"pageToken": "more", "token": "a+b/c="},
    ]
    with pytest.raises(IndexerPrivate):
        client.virtual_txs([txid(1)], "old")
    client.virtual_txs([txid(1)], "a+b/c=")
    assert ("token", "a+b/c=") in server.seen[-1].query


def test_a_cursor_that_leads_nowhere_is_given_up(server, client):
    server.answers[CHAIN] = {"chain": [link(1)], "nextPageToken": "again"}
    with pytest.raises(Unreachable, match="do not end"):
        client.ancestors(COIN, PROOF, 10)


def test_the_chain_of_an_unknown_coin_is_a_refusal(server, client):
    server.answers[CHAIN] = failure(500, 13, "vtxo not found for outpoint: [x]")
    with pytest.raises(OperatorRefused) as caught:
        client.ancestors(COIN, None, 10)
    assert caught.value.number == ArkCode.VTXO_NOT_FOUND


def test_stripped_signatures_mean_that_the_indexer_wants_a_proof(server, client):
    owner, signer = samples.FORFEIT[1:], samples.OLD_SIGNER[1:]
    tree = default_tree(owner, signer, Delay.seconds(512))
    leaf = tree.leaf(collaborative_closure(tree).script)

    def fetch(tx):
        server.answers[TXS] = {"txs": [tx.to_base64()]}
        return client.virtual_txs([tx.txid])

    def signed_by(key):
        signature = LeafSignature(key, leaf.hash, bytes(64))
        return psbt(1, leaves=(leaf,), leaf_signatures=(signature,))

    for stripped in (psbt(1, key_signature=None), signed_by(owner)):
        with pytest.raises(IndexerPrivate):
            fetch(stripped)
    assert len(fetch(signed_by(signer))) == 1
    server.answers[CHAIN] = {"chain": [link(1)], "authToken": ""}
    client.ancestors(COIN, PROOF, 10)
    assert len(fetch(signed_by(owner))) == 1  # It is public, so a proof would not help.


@pytest.mark.rule("FF18")
def test_shuffled_pages_give_every_coin_or_an_error_and_never_a_part(world, alice, monkeypatch):
    coins, script = set(alice.grant(*[1_000] * 30)), alice.script()
    client, faults = alice.process.env.operator, world.operator.faults
    faults.shuffled_pages = True
    monkeypatch.setattr(indexer, "PAGE_SIZES", (7, 11, 17, 25, 37))
    for _ in range(10):
        assert {each.outpoint for each in client.vtxos_on([script])} == coins

    faults.page_cap, outcomes = 10, set()  # Now no page can hold them all.
    monkeypatch.setattr(indexer, "PAGE_SIZES", (10,) * 3)
    for _ in range(30):
        try:
            outcomes.add(frozenset(each.outpoint for each in client.vtxos_on([script])))
        except Unreachable as error:
            outcomes.add(error.message.rpartition(": ")[2])
    assert outcomes == {frozenset(coins), "its pages overlap, so they may leave something out"}


def test_rows_that_are_sifted_out_still_count_towards_a_whole_answer(server, client, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_RESULTS", 2)
    rows = [vtxo(n, on=script(0)) for n in range(1, 10)]
    server.answers[VTXOS] = lambda request: page_of("vtxos", rows, request)
    (kept,) = client.vtxos_on([script(0)], keep=lambda coin: coin.outpoint == COIN)
    assert kept.outpoint == COIN
    with pytest.raises(Unreachable, match="do not end"):
        client.vtxos_on([script(0)])
    server.answers[VTXOS] = lambda request: page_of("vtxos", rows[:8] + rows[1:2], request)
    with pytest.raises(Unreachable, match="may leave something out"):
        client.vtxos_on([script(0)], keep=lambda coin: False)
