import json

import pytest

from arknode.devnet.wire import Response
from arknode.messages.operator import BatchFinalized, StreamEnded, StreamOpened
from tests.adapters.arkade.samples import STALE_DIGEST, failure, script, status, txid, vtxo
from tests.adapters.canned import frame, stream_of

EVENTS, TOPICS = "/v1/batch/events", "/v1/batch/updateTopics"
SUBSCRIBE, SUBSCRIPTION = "/v1/indexer/script/subscribe", "/v1/indexer/script/subscription/"
STARTED = {"streamStarted": {"id": "s"}}
DONE = {"batchFinalized": {"id": "b", "commitmentTxid": txid(1)}}
STALE_ID = (5, "subscription s not found", 50, "SUBSCRIPTION_NOT_FOUND")


def listen(server, subscribe, subjects):
    heard = []
    subscribe(subjects, heard.append)
    assert heard == []
    server.settle()
    return heard


@pytest.mark.rule("FF9")
def test_the_batch_stream_is_open_only_once_the_operator_says_so(server, client):
    stream = server.answers[EVENTS] = stream_of({"heartbeat": {}})
    heard = listen(server, client.batch_events, ["a", "b"])
    assert heard == []
    for event in (STARTED, {"treeNoncesAggregated": {"id": "b"}}, {"new": 1}, STARTED, DONE):
        stream.send(frame(event))
    server.settle()
    assert heard == [StreamOpened(), BatchFinalized("b", txid(1))]
    assert server.seen[0].query == (("topics", "a"), ("topics", "b"))
    assert server.seen[0].headers["accept"] == "text/event-stream"


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (b"event: EOS\ndata: \n\n", "ended the stream"),
        (frame(status(14, "shutting down"), "failure"), "shutting down"),
        (b"data: {\n\n", "malformed"),
        (frame({"treeSignature": {"id": "b", "txid": txid(1), "signature": "00"}}), "signature"),
    ],
)
def test_nothing_follows_the_end_of_a_stream(server, client, last, reason):
    stream = server.answers[EVENTS] = stream_of(STARTED, last, DONE)
    opened, ended = listen(server, client.batch_events, [])
    assert opened == StreamOpened()
    assert reason in ended.reason
    assert stream.closed


def test_a_closed_stream_reports_nothing_more(server, client):
    source = server.answers[EVENTS] = stream_of(STARTED, DONE)
    heard = []
    stream = client.batch_events([], lambda event: (heard.append(event), stream.close()))
    server.settle()
    assert heard == [StreamOpened()]
    assert source.closed


@pytest.mark.parametrize("in_stream", [False, True])
def test_a_stale_digest_is_renewed_once(server, client, in_stream):
    def stale(_):
        in_frame = stream_of(frame(STALE_DIGEST, "failure"))
        return in_frame if in_stream else Response.json(STALE_DIGEST, 400)

    server.answers[EVENTS] = (stale, stream_of(STARTED), stale)
    assert listen(server, client.batch_events, []) == [StreamOpened()]
    assert server.seen[-1].headers["x-digest"] == "d1"
    (ended,) = listen(server, client.batch_events, [])
    assert "DIGEST_MISMATCH" in ended.reason


@pytest.mark.parametrize("count", [2, 500])
def test_topics_that_fit_no_url_are_posted_before_the_stream_counts_as_open(server, client, count):
    topics = [f"{txid(n)}:0" for n in range(count)]
    server.answers[EVENTS] = lambda r: Response.text("", 414) if r.query else stream_of(STARTED)
    server.answers[TOPICS] = ({}, failure(404, 5, "no such stream"))
    assert listen(server, client.batch_events, topics) == [StreamOpened()]
    assert json.loads(server.seen[-1].body) == {"streamId": "s", "overwrite": {"topics": topics}}
    assert [type(event) for event in listen(server, client.batch_events, topics)] == [StreamEnded]


def test_a_subscription_reports_our_coins_only(server, client):
    swept_stub = {"outpoint": {"txid": txid(5), "vout": 0}, "script": "", "amount": "0"}
    event = {"newVtxos": [vtxo(1), vtxo(3)], "spentVtxos": [vtxo(2)], "sweptVtxos": [swept_stub]}
    server.answers[SUBSCRIBE] = {"subscriptionId": "s"}
    server.answers[SUBSCRIPTION + "s"] = stream_of({"heartbeat": {}}, {"event": event})
    opened, activity = listen(server, client.script_events, [script(1), script(2)])
    assert opened == StreamOpened()
    assert [(v.script, v.spent) for v in activity.vtxos] == [(script(1), False), (script(2), True)]


def test_many_scripts_join_one_subscription_before_it_counts_as_open(server, client):
    scripts = [script(n) for n in range(5_001)]
    server.answers[SUBSCRIBE] = ({"subscriptionId": "s"},) * 3 + (failure(404, *STALE_ID),)
    server.answers[SUBSCRIPTION] = stream_of()
    assert listen(server, client.script_events, scripts) == [StreamOpened()]
    first, second = (json.loads(request.body) for request in server.seen[:2])
    assert first["scripts"] + second["scripts"] == [each.hex() for each in scripts]
    assert (first["subscriptionId"], second["subscriptionId"]) == ("", "s")
    assert [type(event) for event in listen(server, client.script_events, scripts)] == [StreamEnded]


@pytest.mark.rule("FF17")
@pytest.mark.parametrize("in_stream", [False, True])
def test_a_forgotten_subscription_ends_its_stream(server, client, in_stream):
    in_frame = stream_of(frame(status(*STALE_ID), "failure"))
    server.answers[SUBSCRIBE] = {"subscriptionId": "s"}
    server.answers[SUBSCRIPTION] = in_frame if in_stream else failure(404, *STALE_ID)
    _, ended = listen(server, client.script_events, [script(1)])
    assert "subscription s not found" in ended.reason
    assert len(server.seen) == 2


def test_a_subscription_id_cannot_lead_to_another_path(server, client):
    server.answers[SUBSCRIBE] = {"subscriptionId": "../../admin"}
    (ended,) = listen(server, client.script_events, [script(1)])
    assert "subscriptionId" in ended.reason
    assert len(server.seen) == 1


@pytest.mark.rule("A11")
def test_a_stream_that_is_answered_with_one_reply_ends_and_says_so(server, client):
    server.answers = {EVENTS: STARTED, SUBSCRIBE: {"subscriptionId": "s"}, SUBSCRIPTION: {}}
    for subscribe, subjects in ((client.batch_events, ["a"]), (client.script_events, [script(1)])):
        assert "in place of an event stream" in listen(server, subscribe, subjects)[-1].reason
