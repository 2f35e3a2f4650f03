"""Targets for what servers say. Each runs a real client, with one of its answers replaced."""

import json
from functools import partial
from hashlib import sha256

from arknode.actors.offboard.port import Offboards
from arknode.adapters.arkade import ArkadeClient
from arknode.adapters.bitcoind import BitcoindChain
from arknode.adapters.esplora import EsploraChain
from arknode.adapters.sse import FrameParser
from arknode.adapters.transport import TransportError
from arknode.devnet.wire import Response
from arknode.messages.codec import CodecError, Record, encode
from arknode.messages.errors import ArknodeError
from arknode.messages.operator import StreamEnded
from arknode.messages.runtime import Problem
from arknode.protocol.offboard import PREFIX, Order
from tests.adapters.arkade import samples as said
from tests.adapters.canned import Canned, frame, stream_of
from tests.fuzz.harness import Sample, Target
from tests.fuzz.mutation import edit_bytes, edit_json, edit_string, json_bytes, to_bytes
from tests.fuzz.wire import BARE, json_floods, signed_psbts
from tests.protocol.spending import PAYEE

COIN, BLOCK, PARENT = BARE.outpoint(0), said.txid(11), said.psbt(1).tx
PAGE = {"current": 1, "next": 1, "total": 1}
OFFER = {"baseFee": 200, "fixedVbytes": 212, "feeRate": "2", "brackets": [{"blocks": 9, "ppm": 1}]}
PACKAGE = {"package_msg": "success", "tx-results": {BARE.txid: {"txid": BARE.txid, "error": ""}}}


def storable(result):
    """What a client returns goes into a message, so the codec must take it."""
    for each in result if isinstance(result, tuple) else [result]:
        try:
            if isinstance(each, Record):
                encode(each)
        except CodecError as error:
            raise AssertionError(f"a client returned what cannot be stored: {error}") from error


def exchanges(connect, answers, calls):
    """A sample for each answer that each call reads. `connect` takes a function of a route."""

    def sound(route):
        value = answers[route]
        return Response.text(value) if isinstance(value, str) else Response.json(value)

    def run(call, route, data):
        storable(call(connect(lambda at: Response(200, data) if at == route else sound(at))))

    def routes_of(call):
        asked = []
        call(connect(lambda route: asked.append(route) or sound(route)))
        return {route: answers[route] for route in asked}

    found = []
    for call in calls:
        for route, value in routes_of(call).items():
            how = (edit_string, to_bytes) if isinstance(value, str) else (edit_json, json_bytes)
            found.append(Sample(partial(run, call, route), value, *how, name=route))
    return found


def serving(client, routes):
    def connect(answer):
        server = Canned()
        server.answers = {route: lambda _, route=route: answer(route) for route in routes}
        return client(server.transport)

    return connect


def refusal(client, call, status, data):
    """A sound refusal is an error too, so here the typed error is the expected result."""
    try:
        call(serving(client, ["/"])(lambda _: Response(status, data)))
    except ArknodeError as error:
        storable(Problem.of(error))


def operator_replies():
    ark_tx, chain = signed_psbts()[0], f"/v1/indexer/vtxo/{COIN.txid}"
    answers = {
        "/v1/info": said.INFO | {"serviceStatus": {PREFIX: json.dumps(OFFER)}},
        "/v1/batch/registerIntent": {"intentId": "i"},
        "/v1/tx/submit": said.COSIGNED,
        "/v1/tx/pending": {"pendingTxs": [said.COSIGNED]},
        "/v1/indexer/vtxos": {"vtxos": [said.vtxo(1), said.vtxo(2, said.script(1))], "page": PAGE},
        "/v1/indexer/virtualTx": {"txs": [ark_tx.to_base64()], "page": PAGE},
        chain: {
            "chain": [said.link(1), said.link(2, "COMMITMENT")],
            "authToken": "t",
            "page": PAGE,
        },
        f"{PREFIX}/prepare": {"offboardTx": BARE.hex(), "connectors": [str(COIN)]},
        f"{PREFIX}/finish": {"signedOffboardTx": BARE.hex()},
    }
    order = Order(inputs=(COIN,), output=BARE.outputs[0], rate=2.0, whole=True)
    calls = (
        lambda client: client.terms(),
        lambda client: client.register_intent(said.PROOF, ""),
        lambda client: client.submit_transfer(ark_tx, [], ""),
        lambda client: client.pending_transfers(said.PROOF),
        lambda client: client.vtxos_on([said.script(1)]),
        lambda client: client.virtual_txs([ark_tx.txid]),
        lambda client: client.ancestors(COIN, None, 100),
        lambda client: client.ancestors(COIN, said.PROOF, 100),
        lambda client: client.extension(Offboards).prepare(order, []),
        lambda client: client.extension(Offboards).finish(BARE.txid, []),
    )
    refuse = partial(refusal, ArkadeClient, lambda client: client.ack("i"), 400)
    statuses = (said.STALE_DIGEST, said.status(3, "no", 999, "NEW", vtxo_outpoint=str(COIN)))
    return [
        *exchanges(serving(ArkadeClient, answers), answers, calls),
        *(Sample(refuse, status, edit_json, json_bytes) for status in statuses),
    ]


class StreamBroke(ArknodeError):
    """A stream reports its error as its last event."""


def listen(batches, data):
    server, heard = Canned(), []
    server.answers["/v1/indexer/script/subscribe"] = {"subscriptionId": "s"}
    server.answers["/v1/"] = stream_of({"streamStarted": {"id": "s"}}, data)
    client = ArkadeClient(server.transport)
    if batches:
        client.batch_events(["topic"], heard.append)
    else:
        client.script_events([said.script(1)], heard.append)
    server.settle()
    storable(tuple(heard))
    assert not any(isinstance(event, StreamEnded) for event in heard[:-1])
    if isinstance(heard[-1], StreamEnded):
        raise StreamBroke(heard[-1].reason)


def operator_events():
    def framed(event):
        return b"data: " + json_bytes(event) + b"\n\n"

    lists = {name: [said.vtxo(1)] for name in ("newVtxos", "spentVtxos", "sweptVtxos")}
    events = [*((True, {k: v}) for k, v in said.BATCH_EVENTS.items()), (False, {"event": lists})]
    return [Sample(partial(listen, on), event, edit_json, framed) for on, event in events]


def frames(data):
    """The frames are the same however the network cuts the bytes up."""

    def read(size):
        parser, found = FrameParser(limit=1 << 16), []
        try:
            for at in range(0, len(data), size):
                found.extend(parser.feed(data[at : at + size]))
        except TransportError:
            return None
        return found

    whole, cut = read(len(data) or 1), read(3 + len(data) // 100)
    assert whole == cut or len(data) > 1 << 16


def event_streams():
    streams = (frame({"a": 1}, "failure") * 2, b": hi\r\n\r\ndata:a\rdata: b\r\nid: 1\r\n\r\n")
    return [Sample(frames, stream, edit_bytes) for stream in streams]


CHAIN_CALLS = (
    lambda chain: chain.tip(),
    lambda chain: chain.header(7),
    lambda chain: chain.sighting(BARE.txid),
    lambda chain: chain.transaction(BARE.txid),
    lambda chain: chain.spender(COIN),
    lambda chain: chain.unspent([PAYEE]),
    lambda chain: chain.used([PAYEE]),
    lambda chain: chain.fee_rates(3),
    lambda chain: chain.broadcast([BARE]),
    lambda chain: chain.broadcast([PARENT, BARE]),
    lambda chain: chain.clock(),
)


def esplora_replies():
    status = {"confirmed": True, "block_height": 7, "block_hash": BLOCK, "block_time": 1_700}
    by_script = f"/scripthash/{sha256(PAYEE).hexdigest()}"
    answers = {
        "/blocks/tip/hash": BLOCK,
        "/block-height/": BLOCK,
        "/block/": {"id": BLOCK, "height": 7, "timestamp": 1_700, "mediantime": 1_600},
        f"/tx/{BARE.txid}/status": {"confirmed": False},
        f"/tx/{BARE.txid}/hex": BARE.hex(),
        f"/tx/{BARE.txid}/outspend": {"spent": True, "txid": PARENT.txid, "status": status},
        "/tx/": {"status": status},
        f"{by_script}/utxo": [{"txid": BARE.txid, "vout": 0, "value": 1_000, "status": status}],
        by_script: {"chain_stats": {"tx_count": 1}, "mempool_stats": {"tx_count": 0}},
        "/fee-estimates": {"1": 20.5, "6": 3},
        "/tx": BARE.txid,
        "/txs/package": PACKAGE,
        "/devnet/clock": {"now": 1_700.5},
    }
    refuse = partial(refusal, EsploraChain, lambda chain: chain.broadcast([BARE]), 400)
    verdict = {"code": -26, "message": "dust"}
    return [
        *exchanges(serving(EsploraChain, answers), answers, CHAIN_CALLS),
        Sample(refuse, verdict, edit_json, lambda v: b"RPC error: " + json_bytes(v)),
    ]


def bitcoind_replies():
    coin = {"txid": BARE.txid, "vout": 0, "amount": 0.00001, "blockhash": BLOCK}
    spend = {"prevout_txid": BARE.txid, "prevout_vout": 0, "spend_txid": PARENT.txid}
    header = {"hash": BLOCK, "height": 7, "time": 1_700, "mediantime": 1_600, "confirmations": 1}
    results = {
        "getnetworkinfo": {"version": 290_000},
        "getindexinfo": {"txindex": {"synced": True}},
        "getblockchaininfo": {"initialblockdownload": True, "chain": "regtest"}
        | {"blocks": 7, "bestblockhash": BLOCK},
        "getbestblockhash": BLOCK,
        "getblockhash": BLOCK,
        "getblockheader": header,
        "getrawtransaction": {"hex": BARE.hex(), "blockhash": BLOCK},
        "gettxspendingprevout": [{"txid": BARE.txid, "vout": 0}],
        "gettxout": None,
        "scantxoutset": {"success": True, "bestblock": BLOCK}
        | {"unspents": [coin | {"scriptPubKey": PAYEE.hex()}]},
        "getdescriptoractivity": {
            "activity": [
                coin | {"type": "receive", "vout": 1, "output_spk": {"hex": PAYEE.hex()}},
                spend | {"type": "spend", "blockhash": BLOCK},
            ]
        },
        "estimatesmartfee": {"feerate": 0.0002},
        "getmempoolinfo": {"mempoolminfee": 0.00001},
        "sendrawtransaction": BARE.txid,
        "submitpackage": PACKAGE,
    }
    answers = {name: {"id": 0, "error": None, "result": each} for name, each in results.items()}
    answers |= {f"batch of {name}": [reply] for name, reply in answers.items()}

    def connect(answer):
        def by_method(request):
            asked = json.loads(request.body)
            is_batch = isinstance(asked, list)
            return answer(f"batch of {asked[0]['method']}" if is_batch else asked["method"])

        server = Canned()
        server.answers["/"] = by_method
        return BitcoindChain(server.transport)

    refuse = partial(refusal, BitcoindChain, lambda chain: chain.broadcast([BARE]), 500)
    verdict = {"id": 0, "error": {"code": -26, "message": "dust"}}
    return [
        *exchanges(connect, answers, CHAIN_CALLS),
        Sample(refuse, verdict, edit_json, json_bytes),
    ]


def body_floods():
    return [text.encode() for text in json_floods()]


def event_floods():
    return [b"data: " + body + b"\n\n" for body in body_floods()]


def stream_floods():
    return [unit * 50_000 for unit in (b"\n", b"\r", b"a", b"data\n", b"data\n\n", b":\n")]


TARGETS = {
    "operator_reply": Target(operator_replies, ArknodeError, body_floods),
    "operator_event": Target(operator_events, StreamBroke, event_floods),
    "event_stream": Target(event_streams, StreamBroke, stream_floods),
    "esplora": Target(esplora_replies, ArknodeError, body_floods),
    "bitcoind": Target(bitcoind_replies, ArknodeError, body_floods),
}
