"""Invoices made through the HTTP API, and opening a wallet that holds many."""

from __future__ import annotations

import asyncio
import json
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from starlette.responses import JSONResponse

from arknode import Node
from arknode.messages.tokens import Scope
from arknode.server import Limits, Server
from arknode.server.auth import needs
from bench.measure import Row, Spent, note_cpu, spending
from bench.stage import NINETY_DAYS, WAIT, Stage, check, expect, stage

CLIENTS, PRICE = 16, 1_000
ROUNDS, SECONDS = 7, 0.5
SATS = 1_000_000


def run(scratch: Path, count: int = 10_000) -> Iterator[Row]:
    with stage(scratch, "wall", batch_expiry=NINETY_DAYS) as network:
        yield _over_http(network)
        yield _open_and_pay(network, count)


def _over_http(network: Stage) -> Row:
    """The empty route passes the same checks of host, token, scope and size, and does nothing."""

    async def empty() -> JSONResponse:
        return JSONResponse({})

    slices: dict[str, list[Spent]] = {"/v1/invoices": [], "/v1/empty": []}
    ids = set()
    with (
        network.wallet("shop") as node,
        Server(node, "127.0.0.1:0", limits=Limits(rate=1e9, burst=10**9)) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as clients,
    ):
        server._app.post("/v1/empty", dependencies=[needs(Scope.RECEIVE)])(empty)
        server._app.router.routes.insert(0, server._app.router.routes.pop())  # Quickest found.
        token = node.tokens.create("bench", "receive").token
        node.sync(WAIT)
        for _ in range(1 + ROUNDS):
            for path, spents in slices.items():
                with spending(time.process_time, network.cpu_seconds) as spent:
                    replies = clients.submit(_load, server.url, path, token).result()
                    spent.operations = len(replies)
                spents.append(spent)
                ids |= {json.loads(reply).get("id") for reply in replies}
        made = sum(spent.operations for spent in slices["/v1/invoices"])
        stored = {invoice.id for invoice in node.invoices.list(limit=made + 1)}
        check(len(stored) == made and stored == ids - {None}, "an invoice is not on disk")
    invoices, nothing = (spents[1:] for spents in slices.values())
    note_cpu("a request", {"an invoice": invoices, "the empty route": nothing})
    ours, peer = (statistics.median(each.rate for each in side) for side in (invoices, nothing))
    return Row(f"invoices over HTTP, {CLIENTS} clients, vs an empty route", ours, peer, 0.25)


def _load(url: str, path: str, token: str) -> list[bytes]:
    """Bare sockets, since an HTTP library would be slower than the empty route."""
    place, body, replies = urlsplit(url), json.dumps({"amount": PRICE, "expires": "1h"}), []
    request = (
        f"POST {path} HTTP/1.1\r\nhost: {place.netloc}\r\nauthorization: Bearer {token}\r\n"
        f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    ).encode()

    async def client(until: float) -> None:
        reader, writer = await asyncio.open_connection(place.hostname, place.port)
        while time.monotonic() < until:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            check(head.startswith(b"HTTP/1.1 200"), f"{path} answered {reply!r}")
            replies.append(reply)
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(client(time.monotonic() + SECONDS) for _ in range(CLIENTS)))

    asyncio.run(together())
    return replies


def _open_and_pay(network: Stage, count: int) -> Row:
    with network.wallet("payee") as node:
        payee = node.address()
    wallets = {f"{size:,}": _fill(network, size) for size in (count, count // 10)}
    visits: dict[str, list[Spent]] = {name: [] for name in wallets}
    for _ in range(ROUNDS):
        for name, directory in wallets.items():
            visits[name].append(_visit(network, directory, payee))
    with Node.open(node.directory) as node:
        expect(node, len(wallets) * ROUNDS * PRICE)
    note_cpu("opening and paying", visits)
    large, small = (statistics.median(each.seconds for each in side) for side in visits.values())
    name = "open and pay: {} invoices and addresses vs {}".format(*wallets)
    return Row(name, large * 1000, small * 1000, 2, " ms", at_most=True)


def _fill(network: Stage, count: int) -> Path:
    with network.wallet(f"of-{count}") as node, ThreadPoolExecutor(64) as pool:
        network.grant(node.address(), SATS)
        expect(node, SATS)
        made = pool.map(lambda _: node.invoices.create(PRICE, expires="30d").address, range(count))
        given = node.new_addresses(f"customer-{number}" for number in range(count))
        addresses = {*made, *(each.address for each in given)}
        check(len(addresses) == 2 * count, "an address was given out twice")
        node.sync(WAIT)
        return node.directory


def _visit(network: Stage, directory: Path, payee: str) -> Spent:
    """It subscribes and catches up meanwhile, and ends that before the next wallet is timed."""
    with spending(time.process_time, network.cpu_seconds) as spent:
        node = Node.open(directory)
        node.send(payee, PRICE).result(WAIT)
        spent.operations = 1
    with node:
        node.sync(WAIT)
    return spent
