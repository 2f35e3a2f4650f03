"""Statements, and their files. Labels come from other people, and must stay text in those."""

from __future__ import annotations

import csv
import io
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from arknode.dump.inert import inert
from arknode.messages.actions import Kind
from arknode.messages.plain import AsJson
from arknode.protocol.delay import DAY

_COLUMNS = ("time", "id", "kind", "amount", "fee", "balance", "note")
_TEXT_COLUMNS = ("txid", "key", "label", "address")
_WALLET, _OPENING = "Assets:Arknode", "Equity:Opening-Balances"
_RECEIVED, _SENT, _FEES = "Income:Arknode", "Expenses:Arknode:Payments", "Expenses:Arknode:Fees"


@dataclass(frozen=True, slots=True)
class StatementLine(AsJson):
    """A movement, or one recipient of it. It changes the balance by `amount` less `fee`."""

    at: int
    """When it was booked."""
    id: str
    kind: Kind
    amount: int
    fee: int
    balance: int
    """After this line."""
    incoming: bool
    reversal: bool
    """It takes back an earlier line, or a part of one, as after a reorg."""
    estimated: bool
    """A restore found it, so its kind and its time are estimates."""
    txid: str
    key: str
    label: str
    address: str


@dataclass(frozen=True, slots=True)
class Statement(AsJson):
    """`opening + received - sent - fees == closing`, and the next period opens with that."""

    since: int
    until: int
    """The first second past it."""
    closed: bool
    """It has ended and no restore is under way, so it will read the same whenever it is asked."""
    opening: int
    received: int
    sent: int
    fees: int
    closing: int
    unbooked: int
    """If it runs to the present: what pending operations have put in the balance or taken out."""
    lines: tuple[StatementLine, ...]

    def as_csv(self) -> str:
        return statement_csv(self)

    def as_beancount(self) -> str:
        return statement_beancount(self)


def as_cell(text: str) -> str:
    """A payer's URI can choose the label, and a spreadsheet would run one that is a formula.

    Some spreadsheets split on semicolons whatever the file uses, which starts a new cell.
    """
    formula = r"(^|;)(?=[\s\"\u200c\u200d]*[-=+@\uff0d\uff1d\uff0b\uff20])"
    return re.sub(formula, r"\1'", inert(text))


def statement_csv(statement: Statement) -> str:
    """The opening and closing rows hold only a balance, so that each column can be summed."""
    out = io.StringIO()
    writer = csv.DictWriter(out, (*_COLUMNS, *_TEXT_COLUMNS), lineterminator="\n")
    writer.writeheader()
    first, last = _moment(_begins(statement)), _moment(statement.until - 1)
    writer.writerow({"time": first, "kind": "opening", "balance": statement.opening})
    for line in statement.lines:
        cells = (_moment(line.at), line.id, line.kind, line.amount, line.fee, line.balance)
        texts = {name: as_cell(getattr(line, name)) for name in _TEXT_COLUMNS}
        writer.writerow(dict(zip(_COLUMNS, (*cells, note_of(line)), strict=True)) | texts)
    writer.writerow({"time": last, "kind": "closing", "balance": statement.closing})
    return out.getvalue()


def statement_beancount(statement: Statement) -> str:
    """A whole ledger in sats, which ends by asserting the closing balance."""
    first = _day(_begins(statement))
    opens = [f"{first} open {name} SAT" for name in (_WALLET, _OPENING, _RECEIVED, _SENT, _FEES)]
    blocks: list[Iterable[str]] = [[f"{first} commodity SAT", *opens]]
    if opening := statement.opening:
        postings = _postings({_WALLET: opening, _OPENING: -opening})
        blocks.append([f'{first} * "Opening balance"', *postings])
    blocks += map(_transaction, statement.lines)
    # Beancount checks a balance as its day begins.
    blocks.append([f"{_day(statement.until - 1 + DAY)} balance {_WALLET} {statement.closing} SAT"])
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def note_of(line: StatementLine) -> str:
    return "reversal" if line.reversal else "estimated" if line.estimated else ""


def _transaction(line: StatementLine) -> Iterator[str]:
    yield f"{_day(line.at)} * {_quoted(line.label or line.kind)}"
    facts = {name: getattr(line, name) for name in ("id", "kind", "txid", "key", "address")}
    facts |= {"time": _moment(line.at), "remark": note_of(line)}
    yield from (f"  {name}: {_quoted(value)}" for name, value in facts.items() if value)
    other = _RECEIVED if line.incoming else _SENT
    yield from _postings({_WALLET: line.amount - line.fee, other: -line.amount, _FEES: line.fee})


def _postings(amounts: dict[str, int]) -> Iterator[str]:
    return (f"  {account:26}{sats:>17} SAT" for account, sats in amounts.items() if sats)


def _quoted(text: str) -> str:
    return '"' + inert(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _begins(statement: Statement) -> int:
    """One that runs from the start begins with its first line, and not in 1970."""
    first = statement.lines[0].at if statement.lines else max(0, statement.until - 1)
    return statement.since or first


def _moment(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(max(0, at)))


def _day(at: int) -> str:
    return _moment(at)[:10]
