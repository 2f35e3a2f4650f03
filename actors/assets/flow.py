"""What assets bring to a node."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from arknode.actors.assets.actor import Assets
from arknode.actors.assets.effects import look_up
from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind
from arknode.messages.assets import ASSETS, AssetsArrived, LookUpAsset
from arknode.messages.vtxo import Admit, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage import assets as tables
from arknode.storage.txn import View


def _on_coin(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    if isinstance(event, Admit) and event.vtxo.assets:
        assets = tuple(asset for asset, _ in event.vtxo.assets)
        if not all(tables.DETAILS.has(turn.txn, asset) for asset in assets):
            turn.tell(ASSETS, AssetsArrived(assets))


def _returning(view: View, action: Action) -> int:
    return action.change if action.kind is Kind.BURN else 0


def _check_balances(view: View) -> Iterator[Finding]:
    if not tables.INDEXED.has(view, ""):
        return
    held = tables.derived(view)
    sizes = {key: "" for at, holding in held.items() for key in tables.size_keys(at, holding)}
    yield from compare(view, tables.BY_UNITS, sizes)
    if dict(tables.HOLDINGS.items(view)) != held:
        yield Finding("index_mismatch", tables.HOLDINGS.name, "it differs from the coins")
    totals = tables.totals_of(held.values())
    for key in sorted({*totals, *tables.UNITS.keys(view)}):
        if (stored := tables.UNITS.get(view, key)) != totals[key]:
            message = f"it says {stored} units, and its coins carry {totals[key]}"
            yield Finding("balance_mismatch", f"asset {key}", message)


FLOW = Flow(
    actors=lambda policy: [Assets(policy)],
    handlers=lambda env: {LookUpAsset: partial(look_up, env)},
    on_coin=_on_coin,
    returning=_returning,
    checks=(_check_balances,),
)
