"""The commands for being a delegate."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import output, running, session
from arknode.cli.delegate import commands

if TYPE_CHECKING:
    from arknode.node import Node


@commands.command()
def serve(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:7002",
    fee: Annotated[int | None, typer.Option(metavar="SATS", help="For each request.")] = None,
    max_requests: Annotated[int | None, typer.Option(metavar="N", help="Held at a time.")] = None,
    max_coins: Annotated[int | None, typer.Option(metavar="N", help="In one request.")] = None,
    max_batch: Annotated[int | None, typer.Option(metavar="N", help="Requests in a batch.")] = None,
    keep_days: Annotated[
        int | None, typer.Option(metavar="N", help="Keep finished requests for this long.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="N", min=0.01, help="Calls a second from one address.")
    ] = None,
    tls_cert: Annotated[
        str | None, typer.Option(metavar="FILE", help="Serve over TLS, with this PEM chain.")
    ] = None,
    tls_key: Annotated[str | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Serve beyond loopback without TLS.")
    ] = False,
) -> None:
    """Run the wallet, and renew other people's coins while they are away."""
    from dataclasses import replace

    from arknode.server import DelegateServer, DelegateSettings
    from arknode.server.delegate import LIMITS

    named = {
        "fee": fee,
        "max_requests": max_requests,
        "max_coins": max_coins,
        "max_batch": max_batch,
        "keep_days": keep_days,
    }
    settings = DelegateSettings(**{name: it for name, it in named.items() if it is not None})
    limits = replace(LIMITS, rate=rate or LIMITS.rate)

    @contextlib.contextmanager
    def serving(node: Node) -> Iterator[None]:
        with DelegateServer(
            node,
            listen,
            settings,
            tls_cert=tls_cert,
            tls_key=tls_key,
            insecure=insecure,
            limits=limits,
        ) as server:
            output.note(f"Delegate: {server.url}, for {output.sats(settings.fee)} a request")
            output.note(f"Its key: {server.key}")
            yield

    running.stay_up(serving)


@commands.command()
def requests(
    status: Annotated[str | None, typer.Option(metavar="NAME", help="Only those.")] = None,
    limit: Annotated[int, typer.Option(metavar="N")] = 50,
    after: Annotated[str, typer.Option(metavar="ID", help="The last of the page before.")] = "",
) -> None:
    """Show how `delegate serve` stands, and the requests that it holds."""
    with session.reader() as wallet:
        server = wallet.delegate_server.status()
        found = wallet.delegate_server.requests(status, limit=limit, after=after)
    counts = ", ".join(f"{count:,} {name}" for name, count in server.requests.items() if count)
    summary = {
        "serving": "yes" if server.serving else "no: run `arknode delegate serve`",
        "key": server.key,
        "fee": output.sats(server.settings.fee),
        "requests": counts or "none",
        **({"next due": output.when(server.next_due)} if server.next_due else {}),
        **({"problem": server.problem.message} if server.problem else {}),
    }
    rows = (
        (
            it.id,
            it.status,
            len(it.coins),
            output.when(it.next_try) if it.next_try else "",
            it.problem.message if it.problem else "",
        )
        for it in found
    )
    output.show(
        {"server": server.as_json(), "requests": [it.as_json() for it in found]},
        output.fields(summary),
        output.table(("id", "status", "coins", "next try", "problem"), rows, empty="None listed."),
    )
