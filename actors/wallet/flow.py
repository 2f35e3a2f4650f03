"""What the wallet brings to a node."""

from __future__ import annotations

from arknode.actors.flow import Flow
from arknode.actors.wallet.actor import Wallet
from arknode.actors.wallet.postponing import timer_of
from arknode.messages.actions import Action, Stage
from arknode.messages.wallet import WALLET, FetchTerms, TermsFetched
from arknode.storage.actions import WATCHERS
from arknode.storage.coins import UTXOS
from arknode.storage.runtime import TIMERS
from arknode.storage.txn import View


def _knows(view: View, action: Action) -> bool:
    utxos = (UTXOS.get(view, outpoint) for outpoint in (*action.inputs, *action.outputs))
    watched = any(utxo and action.id in (utxo.holder, utxo.arrival) for utxo in utxos)
    postponed = TIMERS.has(view, f"{WALLET} {timer_of(action.id)}")
    funded = any(WATCHERS.has(view, f"{part} {WALLET}") for part in action.parts)
    return action.stage is Stage.QUEUED or watched or postponed or funded


FLOW = Flow(
    actors=lambda policy: [Wallet(policy)],
    handlers=lambda env: {FetchTerms: lambda effect, emit: TermsFetched(env.operator.terms())},
    knows={WALLET: _knows},
)
