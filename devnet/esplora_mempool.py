"""The dialect of mempool's Node backend, as its differences from that of electrs.

It is the backend at its least helpful: a release with no routes by script hash and no
`/fee-estimates`, in front of Bitcoin Core and an Electrum server, which name no spenders.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable

from arknode.devnet import esplora_json as shapes
from arknode.devnet.chain import Chain
from arknode.devnet.wire import Request, Response
from arknode.protocol.address import onchain_script
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.script import is_op_return

HISTORY_PAGE = 10
_NO_SUCH_TX = "No such mempool or blockchain transaction"

Electrs = Callable[[Request], Response]


def handle(chain: Chain, request: Request, electrs: Electrs) -> Response:
    # Its proxy serves every route both under /api and under /api/v1.
    if request.path.startswith("/v1"):
        request = request.at(request.path.removeprefix("/v1"))
    match request.method, request.path.strip("/").split("/"):
        case "GET", ["fees", "recommended"]:
            return _fees(chain)
        case "GET", ["tx", txid, "outspends"]:
            return _outspends(chain, txid)
        case "GET", ["tx", txid] | ["tx", txid, "hex" | "status"]:
            known = chain.transaction(txid.lower())
            return electrs(request) if known else _error(404, _NO_SUCH_TX)
        case "GET", ["address", address, "txs"]:
            try:
                script = onchain_script(address, Network.REGTEST)
            except ProtocolError:
                return electrs(request)
            return _history(chain, script, dict(request.query).get("after_txid"))
        case "GET", ["address", _] | ["address", _, "utxo"] | ["mempool", "txids"]:
            return electrs(request)
        case (
            "GET",
            ["blocks", *_]
            | ["block-height", _]
            | ["block", _]
            | ["block", _, "raw" | "header" | "txids"],
        ):
            answer = electrs(request)  # A block that is not there is a failure like any other.
            return _error(500, "Failed to get block") if answer.status == 404 else answer
        case "POST", ["tx"] | ["txs", "package"]:
            return _without_reason(electrs(request))
    page = f"<!DOCTYPE html><html><body><pre>Cannot {request.method} /api/v1{request.path}</pre>"
    return Response(404, f"{page}</body></html>".encode(), "text/html")


def _error(status: int, text: str) -> Response:
    return Response.json({"error": text}, status)


def _fees(chain: Chain) -> Response:
    rate = math.ceil(chain.fee_rate)
    names = ("fastestFee", "halfHourFee", "hourFee")
    return Response.json(dict.fromkeys(names, rate) | {"economyFee": min(rate, 2), "minimumFee": 1})


def _outspends(chain: Chain, txid: str) -> Response:
    """Whatever is not in the UTXO set counts as spent, an OP_RETURN output too."""
    record = chain.transaction(txid.lower())
    if record is None:
        return _error(500, "Failed to get transaction outspends")
    tx = record.tx
    return Response.json(
        [
            {"spent": is_op_return(out.script) or chain.outspend(tx.outpoint(vout)) is not None}
            for vout, out in enumerate(tx.outputs)
        ]
    )


def _history(chain: Chain, script: bytes, after: str | None) -> Response:
    """The mempool and the chain in one list. After a txid that is not in it, it starts again."""
    records = chain.history(script)[::-1]
    txids = [record.tx.txid for record in records]
    start = txids.index(after) + 1 if after in txids else 0
    return Response.json(list(map(shapes.transaction, records[start : start + HISTORY_PAGE])))


def _without_reason(answer: Response) -> Response:
    """Of Core's error it passes on the number alone."""
    method, found, error = answer.body.decode().partition(" RPC error: ")
    if answer.status != 400 or not found:
        return answer
    return _error(400, f'{method} RPC error: {{"code":{json.loads(error)["code"]}}}')
