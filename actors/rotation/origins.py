"""Which movement first brought a coin into the wallet."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.actors.books.holdings import receipt_id
from arknode.messages.actions import Kind, Status
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS, HISTORY
from arknode.storage.txn import View

_RENEWALS = (Kind.BOARD, Kind.REFRESH, Kind.SWEEP, Kind.EXIT)


def origins(view: View, outpoints: Iterable[Outpoint]) -> dict[Outpoint, str]:
    """Followed back through renewals, as far as the movement that mixed it with other coins."""
    found: dict[Outpoint, str] = {}
    sought: dict[Outpoint, list[Outpoint]] = {}

    def seek(ancestor: Outpoint, heirs: list[Outpoint]) -> None:
        if ACTIONS.has(view, receipt_id(ancestor)):
            found.update(dict.fromkeys(heirs, receipt_id(ancestor)))
        else:
            sought.setdefault(ancestor, []).extend(heirs)

    for outpoint in outpoints:
        seek(outpoint, [outpoint])
    for _, id in HISTORY.items(view, reverse=True):
        if not sought:
            break
        action = ACTIONS.need(view, id)
        if action.status is not Status.SUCCESSFUL:
            continue
        if heirs := [heir for made in action.outputs for heir in sought.pop(made, ())]:
            found.update(dict.fromkeys(heirs, action.origin or id))
            if action.kind in _RENEWALS and len(action.inputs) == 1 and not action.origin:
                seek(action.inputs[0], heirs)
    return found
