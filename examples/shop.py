"""A shop that takes Ark payments, and pays each refund exactly once wherever it is killed.

    pip install fastapi uvicorn
    python examples/shop.py WALLET_DIR --port 8000

Two habits make it safe. An event's cursor is saved in the same transaction as what the event
changes. A refund is written down first and then paid under a key, so repeating it is harmless.
"""

import argparse
import asyncio
import contextlib
import secrets
import socket
import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, PositiveInt

from arknode import ArknodeError, Event, InvalidInput, Node, Refused

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, price INTEGER, address TEXT, paid INTEGER DEFAULT 0,
    refund TEXT, refund_to TEXT, refund_amount INTEGER);
CREATE TABLE IF NOT EXISTS receipts (operation TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS progress (cursor INTEGER);
INSERT INTO progress SELECT 0 WHERE NOT EXISTS (SELECT * FROM progress);
"""
REFUND = "refund-"
RETRY_SECONDS = 5


class Shop:
    """Only the event loop touches the database, and it never waits inside a transaction."""

    def __init__(self, node: Node, db: sqlite3.Connection) -> None:
        self.node, self.db = node, db
        db.row_factory = sqlite3.Row
        db.executescript(SCHEMA)

    def order(self, id: str) -> dict[str, Any]:
        row = self.db.execute("SELECT * FROM orders WHERE id = ?", (id,)).fetchone()
        if row is None:
            raise HTTPException(404, "no such order")
        return dict(row)

    async def open_order(self, price: int) -> dict[str, Any]:
        id = secrets.token_hex(8)
        address = await self.node.aio.receive(id, price)
        with self.db:
            self.db.execute(
                "INSERT INTO orders (id, price, address) VALUES (?, ?, ?)", (id, price, address)
            )
        return self.order(id)

    async def refund(self, id: str, to: str) -> dict[str, Any]:
        order = self.order(id)
        if not order["paid"]:
            raise HTTPException(409, "nothing has been paid")
        if order["refund"] is None:
            await self.node.aio.send(to, order["paid"], dry_run=True)  # Refuses a bad address.
            with self.db:  # The first request fixes the terms, so every repeat is the same one.
                self.db.execute(
                    "UPDATE orders SET refund = 'owed', refund_to = ?, refund_amount = ?"
                    " WHERE id = ? AND refund IS NULL",
                    (to, order["paid"], id),
                )
        await self.pay_refund(self.order(id))
        return self.order(id)

    async def pay_refund(self, order: dict[str, Any]) -> None:
        key = REFUND + order["id"]
        await self.node.aio.send(order["refund_to"], order["refund_amount"], key=key)

    async def pay_what_is_owed(self) -> None:
        while True:
            for row in self.db.execute("SELECT * FROM orders WHERE refund = 'owed'").fetchall():
                with contextlib.suppress(ArknodeError):  # It stays owed.
                    await self.pay_refund(dict(row))
            await asyncio.sleep(RETRY_SECONDS)

    async def follow_events(self) -> None:
        (cursor,) = self.db.execute("SELECT cursor FROM progress").fetchone()
        async for event in self.node.events(after=cursor, follow=True):
            with self.db:
                self.book(event)
                self.db.execute("UPDATE progress SET cursor = ?", (event.cursor,))

    def book(self, event: Event) -> None:
        if event.kind == "received":
            # A wallet that is restored from a backup reports its later receipts again.
            new = self.db.execute("INSERT OR IGNORE INTO receipts VALUES (?)", (event.operation,))
            if new.rowcount:
                self.db.execute(
                    "UPDATE orders SET paid = paid + ? WHERE id = ?", (event.amount, event.label)
                )
        elif event.kind in ("sent", "failed", "cancelled") and event.key.startswith(REFUND):
            id = event.key.removeprefix(REFUND)
            self.db.execute("UPDATE orders SET refund = ? WHERE id = ?", (event.kind, id))


class NewOrder(BaseModel):
    price: PositiveInt


class Refund(BaseModel):
    to: str


def make_app(wallet: Path) -> FastAPI:
    """It has no login, so it listens on loopback. A real shop must check who asks for a refund."""

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with await asyncio.to_thread(Node.open, wallet) as node:
            with contextlib.closing(sqlite3.connect(wallet / "shop.sqlite")) as db:
                app.state.shop = shop = Shop(node, db)
                chores = asyncio.gather(shop.follow_events(), shop.pay_what_is_owed())
                yield
                chores.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await chores

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(ArknodeError)
    async def refuse(_: Request, error: ArknodeError) -> JSONResponse:
        refused = 422 if isinstance(error, InvalidInput) else 409
        status = refused if isinstance(error, Refused) else 503
        return JSONResponse({"code": error.code, "detail": error.message}, status)

    @app.post("/orders")
    async def open_order(order: NewOrder) -> Any:
        return await app.state.shop.open_order(order.price)

    @app.get("/orders/{id}")
    async def show_order(id: str) -> Any:
        return app.state.shop.order(id)

    @app.post("/orders/{id}/refund")
    async def refund(id: str, refund: Refund) -> Any:
        return await app.state.shop.refund(id, refund.to)

    @app.get("/health")
    async def health() -> JSONResponse:
        report = await app.state.shop.node.aio.health()
        return JSONResponse({"level": report.level}, 200 if report.ok else 503)

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="A shop that takes Ark payments.")
    parser.add_argument("wallet", type=Path, help="a directory made by `arknode init`")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    args = parser.parse_args()
    with socket.create_server(("127.0.0.1", args.port)) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        # On SIGTERM uvicorn ends the lifespan, which closes the node in good order.
        uvicorn.Server(uvicorn.Config(make_app(args.wallet), log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
