"""The commands that let the node work: for a moment, or until it is stopped."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import invocation, operations, output, secret, session
from arknode.cli.history import event_line
from arknode.cli.options import WALLET
from arknode.messages.errors import AlreadyRunning, StoreError, Timeout, Unreachable

if TYPE_CHECKING:
    from arknode.api.events import EventStream
    from arknode.node import Node

app = typer.Typer()

_FIRST_LOOK_SECONDS = 5
_BEAT_SECONDS = 0.2


@app.command(rich_help_panel=WALLET)
def sync(
    full: Annotated[bool, typer.Option("--full", help="Ask about every coin again.")] = False,
) -> None:
    """Catch up, refresh what is due, and drive all work until it must wait."""
    from arknode.api.views import as_json

    with session.node(automatic=True) as node:
        with output.progress("Syncing"):
            synced = node.sync(full=full)
        waiting, balance = node.pending(), node.balance()
    data = {
        "pending": synced.pending,
        "problems": [as_json(problem) for problem in synced.problems],
        "balance": balance.as_json(),
    }
    for problem in synced.problems:
        if problem.code == "chain_unreachable":
            raise Unreachable(problem.message, problem.code)
    for problem in synced.problems:
        output.warn(problem.message)
    output.show(
        data,
        f"{output.sats(balance.spendable)} spendable of {output.sats(balance.total)}; "
        f"{synced.pending or 'nothing'} pending.",
        (f"  {m.id}  {operations.name_of(m)}, waiting for {m.waiting_for}" for m in waiting),
    )


@app.command(rich_help_panel=WALLET)
def run(
    metrics_port: Annotated[
        int | None,
        typer.Option(
            "--metrics-port", metavar="PORT", help="Serve Prometheus metrics on loopback."
        ),
    ] = None,
    metrics_host: Annotated[
        str | None, typer.Option(metavar="HOST", help="Serve them there instead, with no token.")
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option("--mirror", metavar="DIR", help="Keep a current copy there, on another disk."),
    ] = None,
    mirror_wait: Annotated[
        bool, typer.Option("--mirror-wait", help="Let no payment leave before the mirror has it.")
    ] = False,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve the HTTP API there.")
    ] = None,
    tls_cert: Annotated[
        str | None, typer.Option(metavar="FILE", help="Serve it over TLS, with this PEM chain.")
    ] = None,
    tls_key: Annotated[str | None, typer.Option(metavar="FILE", help="Its key.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Serve it beyond loopback without TLS.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Answer to this name too, as behind a proxy."),
    ] = None,
) -> None:
    """Stay up: receive, refresh in time, and serve the other commands."""
    if listen is None and (tls_cert or tls_key or insecure or allow_host):
        raise invocation.usage("the options of the HTTP API go with --listen HOST:PORT")
    if metrics_host is not None and metrics_port is None:
        raise invocation.usage("--metrics-host goes with --metrics-port")

    @contextlib.contextmanager
    def serving(node: Node) -> Iterator[None]:
        if listen is None:
            yield
            return
        from arknode.server import Server

        hosts = allow_host or ()
        with Server(
            node, listen, tls_cert=tls_cert, tls_key=tls_key, insecure=insecure, hosts=hosts
        ) as server:
            output.note(f"HTTP API: {server.url}")
            yield

    with contextlib.ExitStack() as stack:
        if metrics_port is not None:
            from arknode.metrics import HOST, MetricsServer

            wallet = stack.enter_context(session.reader())
            host = HOST if metrics_host is None else metrics_host
            metrics = stack.enter_context(MetricsServer(wallet, metrics_port, host))
            output.note(f"Metrics: {metrics.url}")
        stay_up(serving, mirror, mirror_wait)


def stay_up(
    serving: Callable[[Node], contextlib.AbstractContextManager[None]],
    mirror: str | None = None,
    mirror_wait: bool = False,
) -> None:
    """Run the node within `serving`, and print its events, until a signal comes."""
    stopping = threading.Event()
    with session.reader() as wallet, contextlib.ExitStack() as stack:
        cursor = wallet.events().skip_to_end().cursor
        node = _start(mirror, mirror_wait)
        stack.callback(session.close, node)
        stack.enter_context(serving(node))
        # Signals are caught only until closing begins, so a second need not wait for a round.
        with session.on_stop(stopping.set):
            _say(f"Running the {node.network} wallet in {node.directory}. Ctrl-C stops it.")
            with contextlib.suppress(Timeout):
                for problem in node.sync(_FIRST_LOOK_SECONDS).problems:
                    output.warn(problem.message)
            events = node.events(cursor, follow=True, timeout=_BEAT_SECONDS)
            for line in _lines_until(stopping, events, _mirror_watch(node)):
                _say(line)
        stack.close()
        pending = len(wallet.pending())
    output.show({"pending": pending}, f"Stopped; {pending or 'nothing'} pending.")


def _start(mirror: str | None, mirror_wait: bool) -> Node:
    from arknode.node import Node

    directory = invocation.directory()
    with session.turn():
        if session.is_running():
            message = f"a node is already running in {directory}, and other commands will use it"
            raise AlreadyRunning(message)
        return Node.open(
            directory,
            passphrase=secret.passphrase(),
            mirror=mirror,
            mirror_wait=mirror_wait or None,
        )


def _mirror_watch(node: Node) -> Callable[[], None]:
    """Gives what says how the mirror stands, whenever that has changed."""
    said = ""

    def look() -> None:
        nonlocal said
        if (status := node.mirror.status()) and status.on:
            well = f"Mirroring to {status.path}{'; payments wait for it' if status.waits else ''}."
            if (text := status.problem.message if status.problem else well) != said:
                (output.warn if status.problem else _say)(said := text)

    return look


def _lines_until(
    stopping: threading.Event, events: EventStream, each_beat: Callable[[], None]
) -> Iterator[str]:
    """A full disk does not end the node, which goes on by itself once there is room."""
    last = ""
    while not stopping.is_set():
        try:
            each_beat()
            event, last = next(events, None), ""
        except StoreError as error:
            if error.message != last:
                output.warn(last := error.message)
            stopping.wait(1)
        else:
            if event:
                yield event_line(event)


def _say(line: str) -> None:
    """Under --json, stdout is kept for the one object that ends the run."""
    if invocation.wants_json():
        output.note(line)
    else:
        output.show({}, line)
