import json

import pytest

from arknode.adapters.arkade import errors, parse
from arknode.adapters.fields import load
from arknode.messages import operator as said
from arknode.messages.errors import ArknodeError, Unreachable
from arknode.protocol.delay import Delay
from arknode.protocol.errors import ProtocolError
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from tests.adapters.arkade import samples
from tests.adapters.arkade.samples import BATCH_EVENTS, INFO, SIGNER, script, txid, vtxo

ODD_VALUES = [
    *(None, True, -1, 0, 2**64, 1.5, float("nan"), float("inf"), [], [[]], {}, {"a": {}}),
    *("", " ", "-1", "0", "9" * 5_000, "zz", "00", "\ud800", "\u0663", "00" * 32, "ff" * 33),
]


def read(parser, value):
    return parser(load(json.dumps(value).encode()))


def mutants(value):
    """The value with each of its parts in turn replaced or left out."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for name, part in value.items():
            yield {key: each for key, each in value.items() if key != name}
            yield from ({odd: part} for odd in ODD_VALUES if isinstance(odd, str))
            yield from (value | {name: mutant} for mutant in mutants(part))
    elif isinstance(value, list) and value:
        yield from ([mutant] for mutant in mutants(value[0]))


def test_terms_are_typed():
    assert read(parse.terms, INFO) == said.Terms(
        network=Network.REGTEST,
        signer=SIGNER[1:],
        forfeit_key=samples.FORFEIT[1:],
        forfeit_script=script(9),
        checkpoint_script=bytes.fromhex(INFO["checkpointTapscript"]),
        exit_delay=Delay.seconds(1024),
        boarding_delay=Delay.blocks(144),
        session_seconds=30,
        dust=330,
        min_vtxo=330,
        max_vtxo=None,
        min_utxo=500,
        max_utxo=0,
        max_weight=40_000,
        fees=FeePrograms(
            offchain_input="1.0", offchain_output="2.0", onchain_input="3.0", onchain_output="4.0"
        ),
        deprecated=(said.DeprecatedSigner(samples.OLD_SIGNER[1:], 1_700_000_000),),
        digest="d1",
        version="v0.9.15",
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"signerPubkey": "02" + "00" * 32}, "signerPubkey is not a public key"),
        ({"forfeitPubkey": None}, "forfeitPubkey is missing"),
        ({"network": "liquid"}, "unknown network"),
        ({"network": "bitcoin"}, "bitcoin"),
        ({"unilateralExitDelay": "0"}, "unilateralExitDelay"),
        ({"boardingExitDelay": "1000"}, "not a possible delay"),
        ({"dust": True}, "dust"),
        ({"checkpointTapscript": "00" * 10_001}, "checkpointTapscript"),
        ({"digest": "a\r\nx-evil: 1"}, "digest"),
    ],
)
def test_unusable_terms_name_their_fault(change, cause):
    with pytest.raises(ProtocolError, match=cause):
        read(parse.terms, INFO | change)


def test_each_batch_event_is_typed():
    assert [read(parse.batch_event, {name: body}) for name, body in BATCH_EVENTS.items()] == [
        said.BatchStarted("b", (txid(1),), 604_672),
        said.TreeTx("b", True, "cHNidP8=", {1: txid(2)}, (f"{txid(1)}:0",)),
        said.TreeSigningStarted("b", (SIGNER,), "cHNidP8="),
        said.TreeNonces("b", txid(2), {SIGNER[1:]: b"\2" * 66}),
        said.TreeSignature("b", txid(2), b"\3" * 64),
        said.BatchFinalization("b", "cHNidP8="),
        said.BatchFinalized("b", txid(3)),
        said.BatchFailed("b", "not enough [2Jacks"),
    ]


def test_a_vtxo_is_typed():
    spent = vtxo(1, isSpent=True, spentBy=txid(2), arkTxid=txid(3), settledBy=txid(4))
    assert read(parse.vtxo, spent) == said.IndexedVtxo(
        *(f"{txid(1)}:1", 21_000, script(1), 1_700_000_000, 1_700_604_672, (txid(7),)),
        preconfirmed=True,
        spent=True,
        spent_by=txid(2),
        ark_txid=txid(3),
        settled_by=txid(4),
    )


def test_a_list_may_hold_ten_thousand_items_and_no_more():
    def started(count):
        return {"batchStarted": {"id": "b", "intentIdHashes": [txid(1)] * count}}

    assert len(read(parse.batch_event, started(10_000)).intent_hashes) == 10_000
    with pytest.raises(ProtocolError, match="at most 10000"):
        read(parse.batch_event, started(10_001))


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5_000, b"1e" + b"9" * 30]
)
def test_what_is_not_json_is_a_typed_error(body):
    with pytest.raises(ProtocolError, match="not JSON"):
        load(body)


@pytest.mark.parametrize(
    ("parser", "sample"),
    [
        (parse.terms, INFO),
        (parse.pending, {"pendingTxs": [samples.COSIGNED]}),
        (parse.vtxos, {"vtxos": [vtxo(1)]}),
        (parse.chain, {"chain": [samples.link(1)]}),
        (parse.virtual_txs, {"txs": [samples.psbt(1).to_base64()]}),
        (parse.stream_id, {"streamStarted": {"id": "s"}}),
        (parse.subscription_id, {"subscriptionId": "s"}),
        (parse.script_activity, {"event": {"spentVtxos": [vtxo(1)], "sweptVtxos": [vtxo(2)]}}),
        (lambda reply: parse.is_last_page(reply, 1), {"page": {"current": 1, "total": 1}}),
        *((parse.batch_event, {name: body}) for name, body in BATCH_EVENTS.items()),
    ],
)
def test_any_damage_gives_a_value_or_a_typed_error(parser, sample):
    assert read(parser, sample)
    refused = []
    for mutant in mutants(sample):
        try:
            read(parser, mutant)
        except ProtocolError as error:
            refused.append(str(error))
    assert refused
    assert all(len(text.encode()) < 400 for text in refused)


def test_any_damage_to_an_error_body_gives_an_error_fit_to_print():
    for mutant in mutants(samples.status(3, "no", 31, "NAME", min_fee="5")):
        error = errors.from_body(json.dumps(mutant).encode(), "damaged")
        assert isinstance(error, ArknodeError)
        assert error.message.isprintable()
        assert len(error.message) < 400


@pytest.mark.rule("O9")
@pytest.mark.parametrize(
    "item",
    [
        lambda size: vtxo(1, bytes(size)),
        lambda size: vtxo(1, commitmentTxids=[txid(7)] * size),
    ],
    ids=["script", "list"],
)
def test_scripts_and_lists_stop_at_ten_thousand(server, client, item):
    server.answers["/v1/indexer/vtxos"] = ({"vtxos": [item(10_000)]}, {"vtxos": [item(10_001)]})
    asked = [Outpoint.of(txid(1), 1)]
    assert len(client.vtxos_at(asked)) == 1
    with pytest.raises(Unreachable, match=r"script is not|at most 10000 items"):
        client.vtxos_at(asked)
