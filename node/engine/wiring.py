"""Wiring: every actor and effect handler of a node, on one dispatcher."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import arknode.actors
from arknode.actors.effects.clock import NodeClock
from arknode.actors.effects.environment import Environment, Signer
from arknode.actors.exit.actor import Exiter
from arknode.actors.flow import Flow, Flows
from arknode.actors.policy import Custody, Policy
from arknode.actors.rules import custody
from arknode.actors.rules.exit_policy import ExitResolver
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.follower import Follower
from arknode.actors.runtime.outbox import Executor, Handler
from arknode.adapters.signer import SeedSigner
from arknode.adapters.watch_only import NoSigner
from arknode.engine import guests
from arknode.engine.outside import Outside
from arknode.messages.errors import ArknodeError
from arknode.messages.runtime import Effect
from arknode.protocol.network import Network
from arknode.storage.balance import node_time
from arknode.storage.store import Store
from arknode.storage.wallet import IDENTITY, TIP

_CUSTODY: dict[type, Custody] = {SeedSigner: Custody.SEED, NoSigner: Custody.NONE}


@dataclass(frozen=True, slots=True)
class Extensions:
    """A host program's own actors, effect handlers, exit policies and flows."""

    actors: Sequence[DurableActor] = ()
    handlers: Mapping[type[Effect], Handler] = field(default_factory=dict)
    exit_resolvers: Iterable[ExitResolver] = ()
    flows: Sequence[Flow] = ()

    def all_actors(self, policy: Policy) -> list[DurableActor]:
        return [*(actor for flow in self.flows for actor in flow.actors(policy)), *self.actors]

    def all_flows(self) -> Flows:
        return Flows((*own_flows(), *self.flows))


def environment(store: Store, outside: Outside, signer: Signer, policy: Policy) -> Environment:
    """Its clock is set, for which a server is asked only if the host's time is in doubt."""
    with store.read() as view:
        host = outside.time()
        clock = NodeClock(outside.time, outside.steady, node_time(view, host) - host)
        network, last = IDENTITY.need(view).network, TIP.need(view).header
    if network is Network.REGTEST:  # It may have jumped ahead since this wallet last ran.
        with contextlib.suppress(ArknodeError):
            clock.follow(outside.chain.clock())
    clock.check(last, outside.chain, outside.operator)
    policy = custody.under(_CUSTODY.get(type(signer), Custody.SIGNER), policy)
    ports = (outside.operator, outside.chain)
    return Environment(*ports, signer, store, clock, policy, outside.services)


@functools.cache
def own_flows() -> Flows:
    """Each folder's `flow.FLOW`, in the order of their starts."""
    folders = (found.name for found in pkgutil.iter_modules(arknode.actors.__path__) if found.ispkg)
    # The wallet comes last, as it resumes the rest.
    names = [f"arknode.actors.{f}.flow" for f in sorted(folders, key=lambda f: (f == "wallet", f))]
    return Flows(importlib.import_module(n).FLOW for n in names if importlib.util.find_spec(n))


def own_actors(policy: Policy) -> list[DurableActor]:
    return own_flows().actors(policy)


@functools.cache
def own_kinds() -> frozenset[str]:
    return frozenset(actor.kind for actor in own_actors(Policy()))


def assemble(
    env: Environment,
    outside: Outside,
    executor: Executor,
    extensions: Extensions | None = None,
    batch_size: int = 256,
    follower: Follower | None = None,
) -> Dispatcher:
    extensions = extensions or Extensions()
    flows = extensions.all_flows()
    actors = [*flows.actors(env.policy), *extensions.actors]
    guests.check_actors(extensions.all_actors(env.policy), own_kinds())
    handlers = guests.merge_handlers(*(flow.handlers(env) for flow in flows), extensions.handlers)
    guests.check_handlers(actors, handlers)
    exiter = next(actor for actor in actors if isinstance(actor, Exiter))
    exiter.resolvers.add(resolver for flow in flows for resolver in flow.exit_resolvers)
    exiter.resolvers.add(extensions.exit_resolvers)
    parts = (env.store, actors, handlers, executor, env.clock, outside.rng, batch_size)
    return Dispatcher(*parts, steady=outside.steady, follower=follower)
