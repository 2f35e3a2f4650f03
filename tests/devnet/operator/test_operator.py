import json
import random
import re
import shutil

import pytest
from jsonschema import Draft202012Validator

from arknode.devnet.clock import ManualClock
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.devnet.wire import Request, Stream
from arknode.protocol.intent import IntentKind
from arknode.protocol.tx import TxOut
from tests.conformance.vectors import load
from tests.devnet.client import Client, read, refused, run
from tests.devnet.coins import MINE


def tour(devnet):
    """Use every route, and return each request with the JSON messages that answered it."""
    log, handle = [], devnet.handle

    def recording(request):
        reply = handle(request)
        if isinstance(reply, Stream):
            frames, send = list(reply.frames), reply.send
            reply.send = lambda frame: (frames.append(frame), send(frame))
            log.append((request, 200, frames))
        else:
            log.append((request, reply.status, [reply.body]))
        return reply

    devnet.handle = recording
    devnet.operator.rotate_signer()
    alice = Client(devnet, "alice")
    scripts = [alice.script.hex()]
    alice.get("/v1/txs")
    alice.get("/v1/indexer/subscription", filter__scripts__add=scripts)
    subscription = alice.post("/v1/indexer/script/subscribe", scripts=scripts)
    alice.get("/v1/indexer/script/subscription/" + subscription["subscriptionId"])
    alice.post("/v1/indexer/subscription/update", filter={}, **subscription)
    coins, outputs = [*alice.granted(1_000, 1_000), alice.deposit(1_000)], [alice.output(3_000)]
    alice.post("/v1/batch/estimateFee", intent=alice.proof(IntentKind.ESTIMATE_FEE, coins, outputs))
    absent = alice.join(coins, outputs, quit_at="batchStarted")
    stream_id = read(absent.stream)[0][1]["id"]
    alice.post("/v1/batch/updateTopics", streamId=stream_id, modify={"addTopics": ["x"]})
    devnet.tick()
    devnet.advance(13)
    alice.post("/v1/intent", intent=alice.proof(IntentKind.GET_INTENT, coins))
    alice.post("/v1/batch/deleteIntent", intent=alice.proof(IntentKind.DELETE, coins))
    joined = run(alice.join(coins, outputs))
    alice.get("/v1/intent", txid=next(iter(devnet.operator.records.intents)))
    transfer = alice.transfer(joined.new_coins, outputs)
    reply = alice.submit(transfer)
    alice.post("/v1/tx/pending", intent=alice.proof(IntentKind.GET_PENDING_TX, joined.new_coins))
    alice.finalize(transfer, reply)
    with refused("VTXO_ALREADY_SPENT"):
        alice.register(coins, outputs)
    devnet.advance(devnet.operator.settings.batch_expiry + 60)
    alice.post("/v1/indexer/script/unsubscribe", scripts=scripts, **subscription)
    for path in (
        *(f"commitmentTx/{joined.txid}{end}" for end in ("", "/connectors", "/forfeitTxs")),
        *(f"batch/{joined.txid}/0/{end}" for end in ("tree", "tree/leaves", "sweepTxs")),
        f"vtxo/{transfer.txid}/0/chain",
        f"virtualTx/{transfer.txid}",
        "vtxos",
    ):
        alice.get(f"/v1/indexer/{path}", scripts=scripts, page__size=10)
    return [
        (request, status, [json.loads(text.removeprefix(b"data: ")) for text in texts])
        for request, status, texts in log
    ]


def test_same_seed_gives_the_same_bytes(devnet):
    with Devnet(None, ManualClock(), random.Random(1)) as twin:
        assert tour(devnet) == tour(twin)
        assert devnet.chain.tip.hash == twin.chain.tip.hash


def strict(schemas):
    """Protobuf JSON as arkd writes it: every field and no other, and 64-bit numbers as text."""

    def field(schema):
        if "$ref" in schema:
            return {"anyOf": [{"$ref": schema["$ref"]}, {"type": "null"}]}
        if schema.get("format") in ("int64", "uint64"):
            return {"type": "string", "pattern": r"^-?\d+$"}
        return schema

    def message(name, schema):
        if name == "Any" or "enum" in schema:
            return schema
        fields = {key: field(value) for key, value in schema.get("properties", {}).items()}
        count = {"minProperties": 1, "maxProperties": 1}
        shape = count if "heartbeat" in fields else {"required": list(fields)}
        return {"type": "object", "properties": fields, "additionalProperties": False, **shape}

    return {name: message(name, schema) for name, schema in schemas.items()}


@pytest.mark.parametrize("service", ["service", "indexer"])
def test_replies_fit_arkds_openapi_description(devnet, service):
    spec, log = load(f"openapi/{service}.openapi.json"), tour(devnet)
    components = {"components": {"schemas": strict(spec["components"]["schemas"])}}
    unused = []
    for template, methods in spec["paths"].items():
        pattern = re.sub(r"\{[^}]+\}", "[^/]+", template)
        for method, operation in methods.items():
            calls = [
                (status, messages)
                for request, status, messages in log
                if request.method == method.upper() and re.fullmatch(pattern, request.path)
            ]
            unused += [] if any(messages for _, messages in calls) else [template]
            for status, messages in calls:
                response = operation["responses"]["200" if status == 200 else "default"]
                (content,) = response["content"].values()
                for message in messages:
                    Draft202012Validator(content["schema"] | components).validate(message)
    assert unused == (["/v1/indexer/asset/{asset_id}"] if service == "indexer" else [])


def test_mangled_requests_are_refused_and_never_crash_it(devnet):
    requests = {request.path: request for request, _, _ in tour(devnet)}
    for request in requests.values():
        fields = json.loads(request.body or b"{}")
        for junk in (None, 1, "zz", "cHNidP8=", ["zz"], [1], {"proof": "zz", "a": "zz"}, {}):
            for name in fields:
                body = json.dumps(fields | {name: junk}).encode()
                reply = devnet.operator.handle(Request("POST", request.path, body=body))
                assert reply.status == 200 or json.loads(reply.body)["message"]
        if request.method == "POST":
            assert devnet.operator.handle(Request("POST", request.path, body=b"[")).status == 400
    assert devnet.operator.handle(Request("GET", "/v1/nothing")).status == 404


def test_files_as_a_kill_leaves_them_hold_all_that_was_answered(tmp_path):
    with Devnet(tmp_path / "live", ManualClock()) as devnet:
        alice = Client(devnet, "alice")
        boarded = run(alice.join([alice.deposit(3_000)], [alice.output(3_000)]))
        first, second = alice.pay(boarded.new_coins, (alice, 1_000), (alice, 2_000))
        transfer = alice.transfer([first], [alice.output(1_000)])
        reply = alice.submit(transfer)
        run(alice.join([second], [alice.output(2_000)], quit_at="batchFinalization"))
        before = alice.info, alice.vtxos()
        shutil.copytree(tmp_path / "live", tmp_path / "killed")
    with Devnet(tmp_path / "killed", ManualClock()) as devnet:
        alice = Client(devnet, "alice")
        assert (alice.info, alice.vtxos()) == before
        assert alice.amounts(pendingOnly=True) == [1_000]
        alice.finalize(transfer, reply)
        assert run(alice.join([second], [alice.output(2_000)])).txid
        devnet.advance(devnet.operator.settings.batch_expiry + 60)
        assert all(vtxo["isSwept"] for vtxo in alice.vtxos())


def test_stop_loses_the_running_batch_and_frees_its_coins(operator, alice, bob):
    coins = alice.granted(1_000)
    joined = run(alice.join(coins, [alice.output(1_000)], quit_at="batchFinalization"))
    operator.stop()
    operator.start()
    assert (joined.stream.closed, read(joined.stream)) == (True, [])
    alice.pay(coins, (bob, 1_000))


def test_grant_keeps_the_order_of_its_outputs(devnet, operator, alice):
    outputs = [alice.output(1_000 + number) for number in range(37)]
    vtxos = operator.grant(outputs)
    assert [vtxo.output for vtxo in vtxos] == outputs
    assert devnet.chain.confirmations(vtxos[0].commitment_txids[0]) == 6
    for bad in ([], [alice.output(329)], [TxOut(1_000, MINE[:-1])]):
        with pytest.raises(DevnetError, match="a grant needs"):
            operator.grant(bad)
