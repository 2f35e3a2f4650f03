"""What the wallet brings to a node."""

from __future__ import annotations

from arknode.actors.effects.environment import Environment
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.actors.wallet.actor import Wallet
from arknode.messages.runtime import Effect
from arknode.messages.wallet import FetchTerms, TermsFetched


def actors(policy: Policy) -> list[DurableActor]:
    return [Wallet(policy)]


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {FetchTerms: lambda effect, emit: TermsFetched(env.operator.terms())}
