"""Everything of Lightning that one devnet serves, and its routes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from arknode.devnet.errors import DevnetError
from arknode.devnet.lightning.addresses import Addresses
from arknode.devnet.lightning.network import Lightning
from arknode.devnet.lightning.solver import Solver
from arknode.devnet.lightning.wallet import Handle
from arknode.devnet.wire import Request, Response
from arknode.protocol.encoding import sha256
from arknode.protocol.tx import TxOut

FIRST = "devnet"
"""The name of the solver at /solver. Any other is at /solvers/NAME."""


class Site:
    """All keys come from `seed`. `servers` and `refill` are those of `Solver`."""

    def __init__(
        self,
        seed: bytes,
        now: Callable[[], float],
        servers: Handle,
        refill: Callable[[TxOut], object] | None = None,
        directory: Path | None = None,
    ) -> None:
        self._seed, self._servers, self._refill, self._directory = seed, servers, refill, directory
        self.lightning = Lightning(now, sha256(seed), directory=directory)
        self.lightning.on_held = self.wake
        self.addresses = Addresses(self.lightning)
        self.solvers: dict[str, Solver] = {}
        kept = sorted(path.name for path in directory.glob("solvers/*")) if directory else []
        for name in (FIRST, *kept):
            self.solver(name)

    def close(self) -> None:
        for solver in self.solvers.values():
            solver.close()
        self.lightning.close()

    def solver(self, name: str = FIRST) -> Solver:
        """It is made if it is new."""
        if name not in self.solvers:
            if not name.isalnum():
                raise DevnetError("a solver's name has only letters and digits")
            secret = sha256(self._seed + name.encode())
            home = self._directory and self._directory / "solvers" / name
            self.solvers[name] = Solver(
                name, secret, self.lightning, self._servers, self._refill, home
            )
        return self.solvers[name]

    def handle(self, request: Request, url: str, relay: str | None = None) -> Response:
        """`url` and `relay` are where cards say that it is."""
        match request.path.split("/")[1:]:
            case [".well-known", "lnurlp", name]:
                return self.addresses.offer(request, name)
            case ["lnurlp", "invoice"]:
                return self.addresses.invoice(request)
            case ["solver", *rest]:
                solver, url = self.solver(), f"{url}/solver"
            case ["solvers", name, *rest] if name in self.solvers:
                solver, url = self.solvers[name], f"{url}/solvers/{name}"
            case _:
                return Response.json({"error": "not_found"}, 404)
        if any(rest):
            return solver.handle(replace(request, path="/" + "/".join(rest)))
        only = dict(request.query).get("transport")
        relays = [relay] if relay and only != "http" else []
        return Response.json(solver.card(None if only == "nostr" else url, relays))

    def wake(self) -> None:
        for solver in self.solvers.values():
            solver.wake()

    def tick(self) -> None:
        for solver in self.solvers.values():
            solver.tick()

    def next_deadline(self) -> float | None:
        deadlines = (solver.next_deadline() for solver in self.solvers.values())
        return min((at for at in deadlines if at is not None), default=None)
