"""An exchange's books: deposits, withdrawals and a daily statement, right wherever it is killed.

    python examples/exchange.py WALLET_DIR run &
    python examples/exchange.py WALLET_DIR address ann
    python examples/exchange.py WALLET_DIR withdraw w-1 ann DESTINATION 5000
    python examples/exchange.py WALLET_DIR balances

`run` holds the wallet. The other commands stand for web workers, which have checked who is asking.
Each entry has an id of its own, so nothing is booked twice. The exchange bears the fees.
"""

import argparse
import contextlib
import sqlite3
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from arknode import ArknodeError, Event, InvalidInput, Node, NotFound, Operation, Policy

SCHEMA = """
CREATE TABLE IF NOT EXISTS entries (id TEXT PRIMARY KEY, customer TEXT, amount INTEGER);
CREATE INDEX IF NOT EXISTS by_customer ON entries (customer);
CREATE TABLE IF NOT EXISTS withdrawals (
    id TEXT PRIMARY KEY, customer TEXT, destination TEXT, amount INTEGER, state TEXT);
CREATE INDEX IF NOT EXISTS by_state ON withdrawals (state);
CREATE TABLE IF NOT EXISTS progress (one INTEGER PRIMARY KEY, cursor INTEGER);
INSERT OR IGNORE INTO progress VALUES (1, 0);
"""
CUSTOMER = "customer "
NEVER_PAYABLE = ("dust", "amount_too_low", "amount_too_high", "fee_too_high")
RETRY_SECONDS = 3
POLICY = Policy(settle_above=1, auto_board=True, settle_confirmations=6)
"""Each deposit goes into the next batch, and is credited once no reorg can take that back.

A customer who was credited sooner could withdraw what is then lost.
"""


class Exchange:
    def __init__(self, wallet: Path) -> None:
        self.wallet, self.db = wallet, sqlite3.connect(wallet / "exchange.sqlite", timeout=60)
        self.db.executescript(SCHEMA)
        self.retry_at: dict[str, float] = {}

    def balances(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT customer, sum(amount) FROM entries GROUP BY customer"))

    def withdraw(self, id: str, customer: str, destination: str, amount: int) -> None:
        """Debit the customer and write down what is owed, in one step. A repeat does nothing."""
        with self.db:
            row = (id, customer, destination, amount)
            added = "INSERT OR IGNORE INTO withdrawals VALUES (?, ?, ?, ?, 'owed')"
            if self.db.execute(added, row).rowcount:
                self.enter(f"withdrawal {id}", customer, -amount)
                left = "SELECT sum(amount) FROM entries WHERE customer = ?"
                if amount <= 0 or self.db.execute(left, (customer,)).fetchone()[0] < 0:
                    raise ValueError(f"{customer} cannot withdraw {amount} sat")

    def enter(self, id: str, customer: str, amount: int) -> None:
        self.db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", (id, customer, amount))

    def run(self, node: Node) -> None:
        while True:
            (cursor,) = self.db.execute("SELECT cursor FROM progress").fetchone()
            with self.db:
                for event in (events := node.events(after=cursor)):
                    self.credit(event)
                if events.cursor != cursor:
                    self.db.execute("UPDATE progress SET cursor = ?", (events.cursor,))
            for row in self.db.execute("SELECT * FROM withdrawals WHERE state = 'owed'").fetchall():
                if time.monotonic() >= self.retry_at.get(row[0], 0):
                    self.pay_out(node, *row[:4])
            self.write_statements(node)
            time.sleep(0.2)

    def credit(self, event: Event) -> None:
        customer, id = event.label.removeprefix(CUSTOMER), f"deposit {event.operation}"
        if event.kind == "settled" and event.label.startswith(CUSTOMER):
            self.enter(id, customer, event.amount)
        elif event.kind == "lost":  # After a reorg of more than six blocks.
            undo = "SELECT 'lost ' || id, customer, -amount FROM entries WHERE id = ?"
            self.db.execute(f"INSERT OR IGNORE INTO entries {undo}", (id,))

    def pay_out(self, node: Node, id: str, customer: str, destination: str, amount: int) -> None:
        """The money goes back to the customer only when the node says that nothing was paid."""
        try:
            state = outcome(payment(node, f"withdrawal {id}", destination, amount))
        except ArknodeError as error:
            if not (isinstance(error, InvalidInput) or error.code in NEVER_PAYABLE):
                self.retry_at[id] = time.monotonic() + RETRY_SECONDS
                return
            state = "failed"
        if state != "pending":
            with self.db:
                self.db.execute("UPDATE withdrawals SET state = ? WHERE id = ?", (state, id))
                if state == "failed":
                    self.enter(f"returned {id}", customer, amount)

    def write_statements(self, node: Node) -> None:
        """One file for each day that has ended since the last one was written."""
        (folder := self.wallet / "statements").mkdir(exist_ok=True)
        day = datetime.fromtimestamp(node.now(), UTC).date() - timedelta(1)
        newest = max((path.stem for path in folder.glob("*.csv")), default=str(day - timedelta(1)))
        for back in reversed(range((day - datetime.fromisoformat(newest).date()).days)):
            statement = node.books.statement(date := day - timedelta(back), date)
            if not statement.closed:
                return
            (draft := folder / "draft").write_bytes(statement.as_csv().encode())
            draft.replace(folder / f"{date}.csv")


def payment(node: Node, key: str, destination: str, amount: int) -> Operation:
    """The one under that key. It is looked up first, as a repeat would retry an early failure."""
    try:
        return node.operation(key=key)
    except NotFound:
        return node.pay(destination, amount, key=key, label=key)


def outcome(operation: Operation) -> str:
    """A wallet restored from a backup may not know. Then a person must look, so nothing moves."""
    movement = operation.movement
    if movement.status in ("pending", "successful"):
        return str(movement.status)
    is_unknown = movement.problem and movement.problem.code == "outcome_unknown"
    return "unknown" if is_unknown else "failed"


def main() -> None:
    parser = argparse.ArgumentParser(description="An exchange's deposits and withdrawals.")
    parser.add_argument("wallet", type=Path, help="a directory made by `arknode init`")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run")
    commands.add_parser("balances")
    address, withdraw = commands.add_parser("address"), commands.add_parser("withdraw")
    address.add_argument("customer")
    address.add_argument("--onchain", action="store_true")
    for name in ("id", "customer", "destination", "amount"):
        withdraw.add_argument(name, type=int if name == "amount" else str)
    args = parser.parse_args()
    exchange = Exchange(args.wallet)
    if args.command == "run":
        with Node.open(args.wallet, policy=POLICY) as node, contextlib.suppress(KeyboardInterrupt):
            print("running", flush=True)
            exchange.run(node)
    elif args.command == "address":
        with Node.connect(args.wallet) as node:
            print(node.receive(CUSTOMER + args.customer, boarding=args.onchain))
    elif args.command == "withdraw":
        try:
            exchange.withdraw(args.id, args.customer, args.destination, args.amount)
        except ValueError as error:
            parser.exit(1, f"{error}\n")
    else:
        for customer, sats in exchange.balances().items():
            print(customer, sats)


if __name__ == "__main__":
    main()
