"""Checking a host's actors and handlers before anything runs."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Set

from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.actors.runtime.turn import NoHandler, is_address
from arknode.messages.codec import is_ours
from arknode.messages.errors import InvalidInput
from arknode.messages.runtime import Effect


def check_actors(actors: Iterable[DurableActor], own_kinds: Set[str]) -> None:
    guests: dict[str, DurableActor] = {}
    for actor in actors:
        kind = getattr(actor, "kind", None) if isinstance(actor, DurableActor) else None
        if not (isinstance(kind, str) and kind and is_address(kind) and "/" not in kind):
            raise InvalidInput("each actor is a DurableActor object whose kind is one ASCII word")
        if kind in guests or kind in own_kinds:
            raise InvalidInput(f"the actor kind {kind!r} is taken")
        guests[kind] = actor
    for kind, actor in guests.items():
        if actor.supervisor.partition("/")[0] not in {*guests, *own_kinds}:
            raise InvalidInput(f"the supervisor of {kind!r}, {actor.supervisor!r}, is no actor")


def merge_handlers(*offers: Mapping[type[Effect], Handler]) -> dict[type[Effect], Handler]:
    handlers: dict[type[Effect], Handler] = {}
    for offered in offers:
        for effect, handler in offered.items():
            if not (_is_effect(effect) and callable(handler)):
                raise InvalidInput("handlers maps each Effect class to a function")
            if effect in handlers:
                raise InvalidInput(f"the effect {effect.__name__} is the node's own")
            handlers[effect] = handler
    return handlers


def check_handlers(actors: Iterable[DurableActor], handled: Container[type[Effect]]) -> None:
    for actor in actors:
        needed = actor.needs_handlers
        if not (isinstance(needed, tuple | list) and all(map(_is_effect, needed))):
            raise InvalidInput(f"needs_handlers of {actor.kind!r} is a tuple of Effect classes")
        for effect in needed:
            if effect not in handled and not is_ours(effect):
                raise InvalidInput(f"{actor.kind!r} cannot start, as {NoHandler(effect)}")


def _is_effect(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Effect)
