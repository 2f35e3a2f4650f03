"""The commands of the host that holds the seed for a watch-only node."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import invocation, output, secret, session
from arknode.cli.options import WALLET

if TYPE_CHECKING:
    from arknode.adapters.signing.ledger import Held
    from arknode.home.signer import SignerHome

app = typer.Typer()
group = typer.Typer(help="Sign for a watch-only node, within limits.", no_args_is_help=True)
app.add_typer(group, name="signer", rich_help_panel=WALLET)

Id = Annotated[str, typer.Argument(metavar="ID", help="From `signer status`.")]
_BEAT_SECONDS = 1


def _home() -> SignerHome:
    from arknode.home.signer import SignerHome

    return SignerHome(invocation.directory())


@group.command()
def serve(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")],
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="In PEM.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Listen beyond loopback without TLS.")
    ] = False,
) -> None:
    """Hold the seed, and sign what passes the limits in signer.toml."""
    from arknode.adapters.signing.server import SignerServer
    from arknode.home.signer import LIMITS
    from arknode.messages.errors import Refused

    if bool(tls_cert) != bool(tls_key):
        raise invocation.usage("--tls-cert and --tls-key go together")
    tls, stopping = (tls_cert, tls_key) if tls_cert and tls_key else None, threading.Event()
    with _home() as home:
        if not home.token_hash():
            raise Refused("no node could connect yet: run `arknode signer token`", "no_token")
        service = home.service(secret.passphrase())
        with SignerServer(service, listen, tls, insecure) as server, session.on_stop(stopping.set):
            output.note(f"Signing at {server.url}, within {home.directory / LIMITS}.")
            shown = set[str]()
            while not stopping.wait(_BEAT_SECONDS):
                held = home.ledger.held()
                for line in (
                    line for each in held if each.id not in shown for line in _lines(each)
                ):
                    output.note(line)
                shown = {request.id for request in held}
    output.show({"url": server.url}, "Stopped.")


@group.command()
def token() -> None:
    """Make the node's token, in place of any other. It is shown once."""
    with _home() as home:
        made = home.new_token()
    output.show({"token": made}, made)


@group.command()
def status() -> None:
    """Show the limits, the day's use of them, and what waits for approval."""
    from arknode.api.views import as_json

    with _home() as home:
        limits, ledger = home.pinned().limits, home.ledger
        used, held, reach = ledger.usage(), ledger.held(), ledger.reach()
    data = {
        "limits": as_json(limits),
        "used": as_json(used),
        "held": [as_json(request) for request in held],
        "highest_keys": [{"epoch": epoch, "index": index} for epoch, index in reach.items()],
    }
    output.show(
        data,
        f"Paid in the last 24 h: {output.sats(used.paid)} of {output.sats(limits.max_per_day)}, "
        f"at most {output.sats(limits.max_payment)} each.",
        f"Fees in the last 24 h: {output.sats(used.fees)} of {output.sats(limits.fees_per_day)}.",
        (f"Highest key signed to, in epoch {epoch}: {index}." for epoch, index in reach.items()),
        [line for request in held for line in _lines(request)] or ["Nothing waits for approval."],
    )


@group.command()
def approve(id: Id) -> None:
    """Let one held request through, once."""
    _decide(id, approved=True)


@group.command()
def deny(id: Id) -> None:
    """Refuse a held request, so that its operation fails."""
    _decide(id, approved=False)


@group.command()
def pin() -> None:
    """Ask the operator for its terms, and sign under those from now on."""
    _home().close()
    with session.node() as node:
        for problem in node.sync().problems:
            if "operator" in problem.code or problem.code == "wrong_network":
                raise problem.error()
        terms = node.operator_terms()
    output.show(terms.as_json(), f"Pinned the terms of the operator key {terms.signer}.")


def _decide(id: str, approved: bool) -> None:
    from arknode.adapters.signing.ledger import Verdict
    from arknode.api.views import as_json

    with _home() as home:
        held = home.ledger.decide(id.strip(), Verdict.APPROVED if approved else Verdict.DENIED)
    output.show(as_json(held), _lines(held))


def _lines(held: Held) -> list[str]:
    return [
        f"{held.id}  {held.verdict}: {held.what}, with a fee of {output.sats(held.fee)}",
        *(f"  {output.sats(paid.amount)} to {paid.address}" for paid in held.payments),
        f"  Held because {held.reason}.",
    ]
