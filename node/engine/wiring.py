"""Wiring: every actor and effect handler of a node, on one dispatcher."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType

import arknode.actors
from arknode.actors.effects.environment import Environment, NodeClock, Signer
from arknode.actors.exit.actor import Exiter
from arknode.actors.policy import Policy
from arknode.actors.root.actor import NodeRoot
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
    """A host program's own actors, effect handlers and exit policies."""

    actors: Iterable[DurableActor] = ()
    handlers: Mapping[type[Effect], Handler] = field(default_factory=dict)
    exit_resolvers: Iterable[ExitResolver] = ()


def environment(store: Store, outside: Outside, signer: Signer, policy: Policy) -> Environment:
    with store.read() as view:
        clock = NodeClock(outside.time, clock_offset(view))
    return Environment(outside.operator, outside.chain, signer, store, clock, policy)


def own_actors(policy: Policy) -> list[DurableActor]:
    return [NodeRoot(), *(actor for wiring in _wirings() for actor in wiring.actors(policy))]


@functools.cache
def own_kinds() -> frozenset[str]:
    return frozenset(actor.kind for actor in own_actors(Policy()))


def own_handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {kind: run for wiring in _wirings() for kind, run in wiring.handlers(env).items()}


def own_exit_resolvers() -> list[ExitResolver]:
    """A folder that brings exit policies lists their resolvers as `EXIT_RESOLVERS`."""
    return [each for wiring in _wirings() for each in getattr(wiring, "EXIT_RESOLVERS", ())]


@functools.cache
def _wirings() -> list[ModuleType]:
    """Each actor's folder says what it brings. The wallet's comes last, as it resumes the rest."""
    folders = [found.name for found in pkgutil.iter_modules(arknode.actors.__path__) if found.ispkg]
    names = [
        f"arknode.actors.{folder}.wiring"
        for folder in sorted(folders, key=lambda f: (f == "wallet", f))
    ]
    return [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]


def assemble(
    env: Environment,
    outside: Outside,
    executor: Executor,
    extensions: Extensions | None = None,
    batch_size: int = 256,
) -> Dispatcher:
    extensions = extensions or Extensions()
    actors, handlers = own_actors(env.policy), own_handlers(env)
    actors += check_guests(extensions.actors).values()
    for effect, handler in extensions.handlers.items():
        if not (isinstance(effect, type) and issubclass(effect, Effect) and callable(handler)):
            raise InvalidInput("handlers maps each Effect class to a function")
        if effect in handlers:
            raise InvalidInput(f"the effect {effect.__name__} is the node's own")
        handlers[effect] = handler
    exiter = next(actor for actor in actors if isinstance(actor, Exiter))
    exiter.resolvers.add([*own_exit_resolvers(), *extensions.exit_resolvers])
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
