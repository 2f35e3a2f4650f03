"""A shop on invoices, which ships and refunds each order once wherever it is killed.

    pip install fastapi uvicorn
    python examples/shop.py WALLET_DIR --port 8000

The node keeps the orders and their refunds, under keys that make every request safe to repeat.
The shop keeps only its shipments, each saved in one transaction with the event's cursor.
"""

import argparse
import asyncio
import contextlib
import socket
import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from arknode import ArknodeError, InvalidInput, Node, NotFound, Refused

SCHEMA = "CREATE TABLE IF NOT EXISTS shipments (id TEXT PRIMARY KEY, cursor INTEGER)"
STATUSES = ((InvalidInput, 422), (NotFound, 404), (Refused, 409), (ArknodeError, 503))


class Order(BaseModel):
    price: int


class Refund(BaseModel):
    to: str


async def ship_paid_orders(node: Node, db: sqlite3.Connection) -> None:
    (cursor,) = db.execute("SELECT coalesce(max(cursor), 0) FROM shipments").fetchone()
    async for event in node.events(after=cursor, follow=True):
        if event.kind in ("invoice_paid", "invoice_overpaid"):
            with db:  # An order can be paid twice over, and is shipped once.
                db.execute(
                    "INSERT OR IGNORE INTO shipments VALUES (?, ?)", (event.key, event.cursor)
                )


def make_app(node: Node, db: sqlite3.Connection) -> FastAPI:
    """It has no login, so it listens on loopback. A real shop must check who asks for a refund."""
    invoices = node.invoices.aio

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with node:  # On SIGTERM uvicorn ends the lifespan, which closes it in good order.
            shipping = asyncio.create_task(ship_paid_orders(node, db))
            yield
            shipping.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(ArknodeError)
    async def refuse(_: Request, error: ArknodeError) -> JSONResponse:
        status = next(status for kind, status in STATUSES if isinstance(error, kind))
        return JSONResponse({"code": error.code, "detail": error.message}, status)

    @app.put("/orders/{id}")
    async def open_order(id: str, order: Order) -> Any:
        await invoices.create(order.price, key=id, label=f"Order {id}", expires="1h")
        return await show_order(id)

    @app.get("/orders/{id}")
    async def show_order(id: str) -> Any:
        shipped = db.execute("SELECT 1 FROM shipments WHERE id = ?", (id,)).fetchone()
        return (await invoices.get(key=id)).as_json() | {"shipped": bool(shipped)}

    @app.post("/orders/{id}/refund")
    async def refund(id: str, refund: Refund) -> Any:
        await invoices.refund((await invoices.get(key=id)).id, refund.to)
        return await show_order(id)

    @app.get("/health")
    async def health() -> JSONResponse:
        report = await node.aio.health()
        return JSONResponse({"level": report.level}, 200 if report.ok else 503)

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="A shop that is paid in Ark or on chain.")
    parser.add_argument("wallet", type=Path, help="a directory made by `arknode init`")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    args = parser.parse_args()
    node, db = Node.open(args.wallet), sqlite3.connect(args.wallet / "shop.sqlite")
    db.execute(SCHEMA)
    with socket.create_server(("127.0.0.1", args.port)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(uvicorn.Config(make_app(node, db), log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
