"""Routes for what is no plain method in Python: a handle's wait, an iterator, or a file."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from arknode.api.inputs import Amount
from arknode.api.invoice_views import Invoice
from arknode.api.lightning_views import SolverInfo
from arknode.api.operation import Operation
from arknode.api.views import Movement
from arknode.messages.actions import Event, Status
from arknode.messages.errors import InvalidInput, Timeout
from arknode.messages.plain import AsJson
from arknode.node import Node
from arknode.protocol.network import Network

_PAGE = 256


@dataclass(frozen=True, slots=True)
class About(AsJson):
    network: Network
    now: int
    version: str


@dataclass(frozen=True, slots=True)
class Recipient(AsJson):
    """One row of a list. A URI may hold its amount."""

    address: str
    amount: Amount | None = None
    label: str = ""


def about(node: Node) -> About:
    """The node's network, time and version."""
    return About(node.network, node.now(), _VERSION)


def get_operation(node: Node, id: str) -> Movement:
    """How an operation stands."""
    return node.operation(id).movement


def wait_for_operation(node: Node, id: str, timeout: float | None = None) -> Movement:
    """Wait until an operation ends, or waits for something slow such as a block."""
    movement = node.operation(id).wait(timeout)
    if movement.status is Status.PENDING and not movement.waiting_for:
        raise Timeout(f"operation {id} is still at work")
    return movement


def operation_result(node: Node, id: str, timeout: float | None = None) -> Movement:
    """Wait for an operation's success. Its failure is an error, with the cause as its code."""
    return node.operation(id).result(timeout)


def get_invoice(node: Node, id: str) -> Invoice:
    """How an invoice stands."""
    return node.invoices.get(id)


def use_solver(node: Node, card: str) -> SolverInfo:
    """Add a solver, or renew it, by the JSON text of its signed card."""
    if not card.strip().startswith("{"):  # A caller must not make the node read a file or a URL.
        raise InvalidInput("over HTTP a card is its JSON text, and not a path or a URL")
    return node.lightning.use(card)


def event_page(
    node: Node, after: int = 0, follow: bool = False, timeout: float | None = None
) -> list[Event]:
    """Up to 256 events past a cursor. With `follow`, wait until there is one."""
    events = node.events(after, follow=follow, timeout=timeout)
    if next(events, None) is None and follow:
        raise Timeout("no event has come")
    return list(islice(node.events(after), _PAGE))


def event_cursor(node: Node) -> int:
    """The cursor of the newest event."""
    return node.events().skip_to_end().cursor


def dump_page(
    node: Node,
    address: str = "",
    kind: str = "",
    state: str = "",
    limit: int = 100,
    after: str = "",
    redact: bool = False,
) -> str:
    """The dump as one self-contained web page."""
    return node.dump_html(address, kind=kind, state=state, limit=limit, after=after, redact=redact)


def pay_csv(
    node: Node,
    csv: bytes,
    key: str | None = None,
    label: str | None = None,
    max_fee: Amount | None = None,
    dry_run: bool = False,
) -> Operation:
    """Pay every row of a CSV file."""
    with _as_file(csv) as path:
        return node.pay(path, key=key, label=label, max_fee=max_fee, dry_run=dry_run)


def csv_recipients(node: Node, csv: bytes) -> list[Recipient]:
    """The rows of a CSV file, checked. It pays nothing."""
    with _as_file(csv) as path:
        return [Recipient(*row) for row in node.read_recipients(path)]


@contextlib.contextmanager
def _as_file(data: bytes) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        file.write(data)
        file.flush()
        yield Path(file.name)


_VERSION = version("arknode")
