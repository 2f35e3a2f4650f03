"""A node on another host, with the surface of one in this process."""

from __future__ import annotations

import base64
import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from arknode.api import inputs
from arknode.api.awaitables import Awaitables
from arknode.api.events import EventStream
from arknode.api.lightning_views import SolverInfo
from arknode.api.operation import Operation
from arknode.home import files
from arknode.home.layout import Directory
from arknode.messages.errors import InvalidInput, Refused
from arknode.node import Node
from arknode.protocol.network import Network
from arknode.protocol.recipients import MAX_FILE_SIZE
from arknode.protocol.solver_card import MAX_CARD_BYTES
from arknode.web.handles import RemoteEvents, RemoteOperation
from arknode.web.route import Route, namespace
from arknode.web.routes import BY_NAME
from arknode.web.session import Session


class RemoteNode(Node):
    """Each route of the table becomes a method, and every other member of `Node` a refusal."""

    _has_wallet = True

    def __init__(self, session: Session, wait: bool) -> None:
        self._session, self._closed, self._closing = session, False, threading.RLock()
        try:
            session.network = session.call(BY_NAME["about"], {}, patient=wait).network
        except BaseException:
            session.close()
            raise

    def __repr__(self) -> str:
        return f"<Node at {self._session.url}>"

    @property
    def network(self) -> Network:
        assert self._session.network
        return self._session.network

    @property
    def runs_here(self) -> bool:
        return False

    def close(self, *, wait: bool = True) -> None:
        self._closed = True
        self._session.close()

    def now(self) -> int:
        return int(self._call("about").now)

    def events(
        self, after: int = 0, *, follow: bool = False, timeout: float | None = None
    ) -> EventStream:
        return RemoteEvents(self._session, after, follow, timeout)

    def dump_html(self, address: str = "", *, redact: bool = False, **filters: Any) -> str:
        return str(self._call("dump_page", address, redact=redact, **filters))

    def pay(self, to: Any, amount: inputs.Amount | None = None, **options: Any) -> Operation:
        if not isinstance(to, os.PathLike):
            paid: Operation = self._call("pay", to, amount, **options)
        elif amount is None:
            paid = self._call("pay_csv", files.read(to, MAX_FILE_SIZE), **options)
        else:
            raise InvalidInput("with several recipients, each has its own amount")
        return paid

    def read_recipients(self, path: Directory) -> list[tuple[str, int, str]]:
        rows = self._call("csv_recipients", files.read(path, MAX_FILE_SIZE))
        return [(row.address, row.amount, row.label) for row in rows]

    def submit_psbt(self, psbt: str | bytes) -> Operation:
        if isinstance(psbt, bytes):
            text = base64.b64encode(psbt) if psbt.startswith(b"psbt") else psbt
            psbt = text.decode(errors="replace")
        submitted: Operation = self._call("submit_psbt", psbt)
        return submitted

    def _call(self, name: str, /, *args: Any, **named: Any) -> Any:
        route = BY_NAME[name]
        given = route.signature.bind(*args, **named).arguments
        if isinstance(to := given.get("to"), Iterable) and not isinstance(to, str):
            given["to"] = [_row(row) for row in inputs.listed(to, "the list")]
        result = self._session.call(route, dict(given))
        if route.signature.return_annotation is Operation:
            return RemoteOperation(self._session, result)
        return result


def _row(row: object) -> dict[str, Any]:
    if not (isinstance(row, tuple | list) and len(row) in (2, 3)):
        raise InvalidInput("a list has rows of (address, amount) or (address, amount, label)")
    return {"address": row[0], "amount": row[1], "label": (row[2] if row[2:] else "") or ""}


class _Namespace:
    def __init__(self, node: RemoteNode) -> None:
        self._call = node._call

    @property
    def aio(self) -> Awaitables:
        return Awaitables(self)


def _use_solver(self: _Namespace, card: str | os.PathLike[str]) -> SolverInfo:
    """A file is read on the caller's host. The server refuses a URL."""
    text = card.strip().lower() if isinstance(card, str) else ""
    if not text.startswith(("{", "http://", "https://")):
        card = files.decode(files.read(card, MAX_CARD_BYTES), "the solver's card")
    solver: SolverInfo = self._call("use_solver", card)
    return solver


_OWN_MEMBERS = {"lightning": {"use": _use_solver}}
"""By namespace, the methods that are more than a route."""


def _calling(route: Route) -> Callable[..., Any]:
    @functools.wraps(route.function)
    def call(self: Any, /, *args: Any, **named: Any) -> Any:
        return self._call(route.name, *args, **named)

    return call


def _refusing(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise Refused(f"{name} works only on the node's own host, not over HTTP", "local_only")

    return refuse


def _fill(remote: type, space: str = "") -> type:
    """Give it each public member of the node, or of one of the node's namespaces."""
    local, prefix = namespace(space), f"{space}." if space else ""
    spaces = {name.partition(".")[0] for name in BY_NAME if "." in name}
    for name in dir(local):
        member, whole = inspect.getattr_static(local, name), prefix + name
        if name.startswith("_") or name == "aio" or name in vars(remote):
            continue
        if whole in BY_NAME:
            setattr(remote, name, _calling(BY_NAME[whole]))
        elif whole in spaces:
            bases = _Namespace, namespace(name)
            made = type(bases[1].__name__, bases, _OWN_MEMBERS.get(name, {}))
            setattr(remote, name, property(_fill(made, name)))
        elif isinstance(member, property):
            setattr(remote, name, property(_refusing(whole)))
        elif inspect.isfunction(member):
            setattr(remote, name, _refusing(whole))
    return remote


_fill(RemoteNode)
