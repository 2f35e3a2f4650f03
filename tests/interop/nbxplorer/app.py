"""NBXplorer's routes and its websocket."""

import asyncio
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.routing import WebSocketRoute

from tests.interop.nbxplorer.explorer import Explorer
from tests.interop.stack.bitcoind import FEE_RATE
from tests.interop.stack.routing import route

BTC = "/v1/cryptos/BTC"
SCHEME = BTC + "/derivations/{scheme}"
POLL_SECONDS = 0.5


def nbxplorer_app(bitcoind, index):
    explorer = Explorer(bitcoind, index)
    routes = [
        route("GET", BTC + "/status", explorer.status),
        route("POST", BTC + "/rpc", explorer.rpc),
        route("GET", BTC + "/fees/{blocks}", lambda _blocks: {"feeRate": FEE_RATE}),
        route("GET", BTC + "/transactions/{txid}", explorer.transaction),
        route("POST", BTC + "/transactions", explorer.broadcast),
        route("POST", SCHEME, explorer.track),
        route("GET", SCHEME + "/utxos", explorer.account_utxos),
        route("GET", SCHEME + "/scripts/{script}", explorer.key_path),
        route("GET", SCHEME + "/addresses/unused?feature?skip", explorer.unused_address),
        route("POST", "/v1/groups", explorer.create_group),
        route("DELETE", "/v1/groups/{group}", explorer.delete_group),
        route("DELETE", "/v1/groups/{group}/children", explorer.unwatch),
        route("POST", BTC + "/groups/{group}/addresses", explorer.watch),
        route("GET", BTC + "/groups/{group}/utxos", explorer.group_utxos),
        # The index holds the whole chain, so a scan has nothing left to find.
        route("POST", SCHEME + "/utxos/scan", explorer.track),
        route("GET", SCHEME + "/utxos/scan/status", lambda _scheme: {"status": "Complete"}),
        route("POST", BTC + "/rescan-utxos", lambda _body: {}),
        WebSocketRoute("/v1/cryptos/connect", partial(announce_payments, explorer)),
    ]
    return Starlette(routes=routes)


async def announce_payments(explorer, socket):
    """Announce a payment to a watched address when it is first seen and when it confirms."""
    await socket.accept()
    announced = set(await run_in_threadpool(explorer.watched_payments))
    hung_up = asyncio.ensure_future(socket.receive())  # arkd-wallet sends nothing else.
    while not hung_up.done():
        for txid, block in await run_in_threadpool(explorer.watched_payments):
            if (txid, block) not in announced:
                announced.add((txid, block))
                data = {"blockId": block, "transactionData": {"transactionHash": txid}}
                await socket.send_json({"type": "newtransaction", "data": data})
        await asyncio.wait([hung_up], timeout=POLL_SECONDS)
