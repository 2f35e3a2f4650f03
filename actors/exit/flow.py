"""What unilateral exits bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding
from arknode.actors.exit import effects, reserve
from arknode.actors.exit.actor import Exiter
from arknode.actors.exit.machine import MACHINE
from arknode.actors.exit.standard import StandardResolver
from arknode.actors.flow import Flow
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind
from arknode.messages.chain import Header
from arknode.messages.coins import UnilateralExit
from arknode.messages.exit import EXIT, Recheck, ReserveStale
from arknode.messages.vtxo import ExitWanted, ForfeitUndone, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins, exits
from arknode.storage.txn import View


def _on_block(turn: Turn, header: Header) -> None:
    if exits.has_work(turn.txn):
        turn.tell(EXIT, Recheck())
    if reserve.is_stale(turn.txn):
        turn.tell(EXIT, ReserveStale())


def _on_coin(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    """The holder that an exit overrode can still spend the coin, and a reorg can undo that."""
    if exits.JOBS.has(turn.txn, outpoint):
        if not coins.VTXOS.has(turn.txn, outpoint):
            turn.tell(EXIT, Recheck())
    elif isinstance(event, ForfeitUndone):
        coin = coins.VTXOS.get(turn.txn, outpoint)
        if coin and isinstance(coin.state, UnilateralExit):
            turn.tell(EXIT, ExitWanted(outpoint, coin.state.trigger))


def _closer(view: View) -> str:
    """The store cannot close under a measure, and one that is not stored is made again."""
    return EXIT if reserve.is_measuring(view) else ""


def _knows(view: View, action: Action) -> bool:
    jobs = (exits.find_job(view, outpoint) for outpoint in action.inputs)
    return action.kind is not Kind.EXIT or any(job and job.action == action.id for job in jobs)


def _keeps(view: View, txid: str) -> bool:
    return not exits.JOBS.is_empty(view, f"{txid}:") or exits.STEPS.has(view, txid)


def check_fee_coins(view: View) -> Iterator[Finding]:
    for key in exits.FEE_COINS.keys(view):
        if not coins.UTXOS.has(view, key):
            yield Finding("index_mismatch", f"{exits.FEE_COINS.name} {key}", "its coin is gone")


FLOW = Flow(
    actors=lambda policy: [Exiter(policy)],
    handlers=effects.handlers,
    diagram=MACHINE.diagram,
    exit_resolvers=(StandardResolver(),),
    on_block=_on_block,
    on_coin=_on_coin,
    knows={EXIT: _knows},
    keeps=_keeps,
    fee_reserve=reserve.kept,
    closer=_closer,
    checks=(check_fee_coins,),
)
