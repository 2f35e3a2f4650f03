"""What the wallet brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.flow import Flow
from arknode.actors.rules.routes import Payments, Place, Route
from arknode.actors.wallet.actor import Wallet
from arknode.actors.wallet.postponing import timer_of
from arknode.messages.actions import Action, PayRoute, Stage
from arknode.messages.pay import Quotes
from arknode.messages.wallet import (
    WALLET,
    FetchTerms,
    OperatorIsBack,
    PingOperator,
    Send,
    TermsFetched,
)
from arknode.messages.wallet import Route as SendRoute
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


def _out_of_round(view: View, paid: Payments, quotes: Quotes | None) -> Send:
    return Send(paid)


def _in_round(view: View, paid: Payments, quotes: Quotes | None) -> Send:
    return Send(paid, SendRoute.IN_ROUND)


def _round_to_chain(view: View, paid: Payments, quotes: Quotes | None) -> Send | None:
    is_priced = quotes and quotes.operator_answers
    return Send(paid, SendRoute.IN_ROUND, onchain=True) if is_priced else None


def _ping(env: Environment) -> OperatorIsBack:
    env.operator.terms()
    return OperatorIsBack()


FLOW = Flow(
    actors=lambda policy: [Wallet(policy)],
    handlers=lambda env: {
        FetchTerms: lambda effect, emit: TermsFetched(env.operator.terms()),
        PingOperator: lambda effect, emit: _ping(env),
    },
    knows={WALLET: _knows},
    routes=(
        Route(10, PayRoute.OUT_OF_ROUND, Place.ARK, Place.ARK, _out_of_round),
        Route(20, PayRoute.ROUND, Place.ARK, Place.ARK, _in_round),
        Route(40, PayRoute.ROUND, Place.ARK, Place.CHAIN, _round_to_chain),
    ),
)
