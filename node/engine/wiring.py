"""Wiring: every actor and effect handler of a node, on one dispatcher."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import arknode.actors
from arknode.actors.effects.environment import Environment, NodeClock, Signer
from arknode.actors.exit.actor import Exiter
from arknode.actors.flow import Flow, Flows
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import ExitResolver
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.runtime.outbox import Executor, Handler
from arknode.actors.runtime.turn import is_address
from arknode.engine.outside import Outside
from arknode.messages.errors import InvalidInput
from arknode.messages.runtime import Effect
from arknode.storage.balance import clock_offset
from arknode.storage.store import Store


@dataclass(frozen=True, slots=True)
class Extensions:
    """A host program's own actors, effect handlers, exit policies and flows."""

    actors: Iterable[DurableActor] = ()
    handlers: Mapping[type[Effect], Handler] = field(default_factory=dict)
    exit_resolvers: Iterable[ExitResolver] = ()
    flows: Sequence[Flow] = ()

    def all_flows(self) -> Flows:
        return Flows((*own_flows(), *self.flows))


def environment(store: Store, outside: Outside, signer: Signer, policy: Policy) -> Environment:
    with store.read() as view:
        clock = NodeClock(outside.time, clock_offset(view))
    return Environment(outside.operator, outside.chain, signer, store, clock, policy)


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
) -> Dispatcher:
    extensions = extensions or Extensions()
    flows = extensions.all_flows()
    actors = [*flows.actors(env.policy), *extensions.actors]
    check_guests(actors[len(own_kinds()) :])
    handlers: dict[type[Effect], Handler] = {}
    for offered in (*(flow.handlers(env) for flow in flows), extensions.handlers):
        for effect, handler in offered.items():
            if not (isinstance(effect, type) and issubclass(effect, Effect) and callable(handler)):
                raise InvalidInput("handlers maps each Effect class to a function")
            if effect in handlers:
                raise InvalidInput(f"the effect {effect.__name__} is the node's own")
            handlers[effect] = handler
    exiter = next(actor for actor in actors if isinstance(actor, Exiter))
    exiter.resolvers.add(resolver for flow in flows for resolver in flow.exit_resolvers)
    exiter.resolvers.add(extensions.exit_resolvers)
    return Dispatcher(env.store, actors, handlers, executor, env.clock, outside.rng, batch_size)


def check_guests(actors: Iterable[DurableActor]) -> dict[str, DurableActor]:
    guests: dict[str, DurableActor] = {}
    for actor in actors:
        kind = getattr(actor, "kind", None) if isinstance(actor, DurableActor) else None
        if not (isinstance(kind, str) and kind and is_address(kind) and "/" not in kind):
            raise InvalidInput("each actor is a DurableActor object whose kind is one ASCII word")
        if kind in guests or kind in own_kinds():
            raise InvalidInput(f"the actor kind {kind!r} is taken")
        guests[kind] = actor
    kinds = {*guests, *own_kinds()} if guests else ()
    for kind, actor in guests.items():
        if actor.supervisor.partition("/")[0] not in kinds:
            raise InvalidInput(f"the supervisor of {kind!r}, {actor.supervisor!r}, is no actor")
    return guests
