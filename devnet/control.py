"""The routes under /devnet/, with which people and tests steer the network."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Protocol

from arknode.devnet.chain import Chain
from arknode.devnet.clock import Clock
from arknode.devnet.errors import DevnetError
from arknode.devnet.operator import Operator
from arknode.devnet.wire import Request, Response
from arknode.protocol.address import ArkAddress, onchain_script
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.tx import TxOut

if TYPE_CHECKING:
    from arknode.devnet.lightning.site import Site

MAX_BLOCKS = 20_000  # The server answers nobody else while it mines.


class Steerable(Protocol):
    chain: Chain
    clock: Clock
    operator: Operator

    @property
    def site(self) -> Site: ...

    def advance(self, seconds: float) -> None: ...


def problem(status: int, message: str) -> Response:
    """An error that is neither the operator's nor Esplora's."""
    return Response.json({"message": message}, status)


def handle(devnet: Steerable, request: Request) -> Response:
    try:
        answer = _route(devnet, request)
    except (DevnetError, ProtocolError) as error:
        return problem(400, str(error))
    if answer is None:
        return problem(404, f"the devnet has no route {request.method} {request.path}")
    return Response.json(answer)


def _route(devnet: Steerable, request: Request) -> dict[str, object] | None:
    chain, clock, operator = devnet.chain, devnet.clock, devnet.operator
    match request.method, request.path.removeprefix("/devnet/"):
        case "GET", "clock":
            return {"now": clock.now(), "mode": clock.mode}
        case "POST", "fund":
            script = onchain_script(_field(request, "address", "text", str), Network.REGTEST)
            outpoint = chain.fund(script, _field(request, "sats", "a whole number", int))
            return {"txid": outpoint.txid, "vout": outpoint.vout}
        case "POST", "note":
            return {"note": operator.note(_field(request, "sats", "a whole number", int))}
        case "POST", "issue":
            script = ArkAddress.decode(_field(request, "address", "text", str)).script
            said = {k: str(v) for k, v in _field(request, "metadata", "an object", dict).items()}
            units = _field(request, "units", "a whole number", int)
            coin = operator.issue(TxOut(operator.settings.dust, script), units, metadata=said)
            return {"asset": next(iter(coin.assets)), "outpoint": coin.outpoint}
        case "POST", "mine":
            blocks = _field(request, "blocks", "a whole number", int)
            if not 1 <= blocks <= MAX_BLOCKS:
                raise DevnetError(f"blocks must be from 1 to {MAX_BLOCKS}")
            chain.mine(blocks)
            return {"height": chain.height, "hash": chain.tip.hash}
        case "POST", "advance":
            devnet.advance(_field(request, "seconds", "a number", int, float))
            return {"now": clock.now(), "height": chain.height, "median_time": chain.median_time}
        case "POST", "operator":
            running = _field(request, "running", "true or false", bool)
            if running != operator.running:
                (operator.start if running else operator.stop)()
            return {"running": operator.running}
        case "POST", "lightning/invoice":
            sats, memo = (
                _field(request, "sats", "a whole number", int),
                _field(request, "description", "text", str),
            )
            return {"invoice": devnet.site.lightning.invoice(sats, memo)}
        case "POST", "lightning/pay" | "lightning/status" as route:
            lightning, invoice = devnet.site.lightning, _field(request, "invoice", "text", str)
            found = (lightning.pay if route.endswith("pay") else lightning.payment)(invoice)
            return {"state": found.state, "preimage": found.preimage and found.preimage.hex()}
        case "POST", "lightning/faults":
            return devnet.site.solver().faults.set(_field(request, "faults", "a list", list))
    return None


def _field(request: Request, name: str, wanted: str, *kinds: type) -> Any:
    try:
        body = json.loads(request.body)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise DevnetError("the request body must be a JSON object")
    if type(body.get(name)) not in kinds:  # Exactly, as true would pass for a whole number.
        raise DevnetError(f"{name} must be given, as {wanted}")
    return body[name]
