"""A Nostr relay for swap messages alone, behind which the devnet's solvers listen."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from arknode.devnet.lightning.solver import Solver
from arknode.devnet.network import Devnet
from arknode.protocol import nostr
from arknode.protocol.errors import ProtocolError

_MAX_SUBSCRIPTIONS = 64


class Connection:
    """One client. Only solvers are reached, and only their answers are delivered."""

    def __init__(self) -> None:
        self._subscriptions: dict[str, list[dict[str, Any]]] = {}

    def receive(self, text: str, devnet: Devnet) -> list[list[Any]]:
        """The messages to send back."""
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None
        match message:
            case ["REQ", str(name), *filters] if len(self._subscriptions) < _MAX_SUBSCRIPTIONS:
                self._subscriptions[name] = [each for each in filters if isinstance(each, dict)]
                return [["EOSE", name]]
            case ["CLOSE", str(name)]:
                self._subscriptions.pop(name, None)
                return []
            case ["EVENT", {"id": str(event_id)} as event]:
                for solver in devnet.site.solvers.values():
                    with suppress(ProtocolError):
                        return [["OK", event_id, True, ""], *self._answer(solver, event)]
                return [["OK", event_id, False, "invalid: not a swap message for a solver here"]]
        return [["NOTICE", "this relay takes REQ, CLOSE and EVENT"]]

    def _answer(self, solver: Solver, event: object) -> list[list[Any]]:
        author, text = nostr.unseal(solver.secret, json.dumps(event))
        if solver.faults.silent:
            return []
        answer = json.loads(nostr.seal(solver.secret, author, json.dumps(solver.answer(text))))
        facts = {"kinds": answer["kind"], "authors": answer["pubkey"], "#p": author.hex()}
        return [
            ["EVENT", name, answer]
            for name, filters in self._subscriptions.items()
            if any(_matches(each, facts) for each in filters)
        ]


def _matches(wanted: dict[str, Any], facts: dict[str, object]) -> bool:
    lists = ((wanted[name], fact) for name, fact in facts.items() if name in wanted)
    return all(isinstance(allowed, list) and fact in allowed for allowed, fact in lists)
