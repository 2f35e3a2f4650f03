"""Answering the commands that scripts run most, without loading the parser or the node's classes.

A running node has both loaded, so it is offered the command line (see `_visit`). It gives back only
a success. Whatever else happens, this process does the command itself, so errors, prompts and a
frozen or dying node are all dealt with in one place.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

import msgpack

from arknode.cli import invocation, output
from arknode.engine import sockets
from arknode.engine.shutdown import interrupt, on_stop

READING, PAYING = ("health", "history", "status", "vtxos"), ("send",)
SILENCE_SECONDS = 2.0
_VALUED = {"--dir": "dir", "--passphrase-file": "passphrase_file"}


def run(args: list[str]) -> int | None:
    """None if nothing was printed or changed, so that the command is still to do."""
    if os.environ.get("ARKNODE_DEBUG") or os.environ.get("_ARKNODE_COMPLETE"):
        return None
    words = _take_globals(args)
    if words == ["balance"]:
        from arknode.cli._balance import show, stored

        show(*stored())
        return 0
    is_local = invocation.given.get("dir") != "" and not any(w.startswith("--url") for w in words)
    is_offered = is_local and words and words[0] in (*READING, *PAYING)
    if is_offered and (status := _offer(args, words[0] in PAYING)) is not None:
        return status
    invocation.begin(args)
    return None


def overrides() -> dict[str, str]:
    """The variables that change settings, by which `health` judges. No secret is among them."""
    unlike = ("ARKNODE_DIR", "ARKNODE_DEBUG", "PASS", "TOKEN")
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("ARKNODE_") and not any(part in name for part in unlike)
    }


def _take_globals(args: list[str]) -> list[str]:
    """Gives the other words. Among those it can guess wrong, so the node checks it by its parse."""
    words, rest = [], iter(args)
    for arg in rest:
        name, equals, attached = arg.partition("=")
        if name in _VALUED and (value := attached if equals else next(rest, None)) is not None:
            invocation.given[_VALUED[name]] = value
        elif arg != "--json":
            words.append(arg)
    return words


def _offer(args: list[str], pays: bool) -> int | None:
    said = None
    parcel: list[Any] | None = None
    with (
        contextlib.suppress(OSError, UnicodeError),
        contextlib.ExitStack() as stack,
        sockets.new_socket() as unconnected,
    ):
        request = msgpack.packb([args, dict(invocation.given), overrides()])
        unconnected.settimeout(0)
        with sockets.address(invocation.directory(), sockets.COMMANDS) as address:
            unconnected.connect(address)
        if pays:
            stack.enter_context(on_stop(interrupt))
        node = sockets.Connection(unconnected)
        node.send("command", sockets.INSTALLATION, request)
        update: Callable[[str], None] | None = None
        while said is None:
            match node.receive(SILENCE_SECONDS):
                case ["busy", text] if text:
                    update = update or stack.enter_context(output.progress(text))
                    update(text)
                case ["posting", *parcel]:  # From here on the command must never start afresh.
                    node.send("post it")
                case ["done", packed]:
                    said = msgpack.unpackb(packed)
    if said is not None:
        output.repeat(said)
        return 0
    return None if parcel is None else _see_through(parcel)


def _see_through(parcel: list[Any]) -> int:
    """As if this process had posted it: under the same id, which no node handles twice."""
    import typer

    from arknode.api.operation import Operation
    from arknode.cli import operations, session
    from arknode.cli._standby import Standby
    from arknode.engine.link import Parcel
    from arknode.messages.actions import Action
    from arknode.node import Node

    link = Standby.to(invocation.directory())
    try:
        with session.using(Node(link)):
            action = link.see_through(Parcel(*parcel))
            assert isinstance(action, Action)
            operations.report(Operation(link, action))
    except typer.Exit as ended:
        return ended.exit_code
    return 0
