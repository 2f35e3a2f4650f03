"""Taking a dump: everything in it comes from one read transaction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

from arknode import config, engine
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.wallet.terms import objection
from arknode.dump import funds
from arknode.dump.actors import Describer
from arknode.dump.census import Census, Query
from arknode.dump.findings import explain
from arknode.dump.model import VERSION, Dump, Totals, Trouble
from arknode.dump.queues import Queues
from arknode.dump.records import Rows, problem_in
from arknode.link import Link
from arknode.messages.errors import ArknodeError, InvalidInput
from arknode.messages.runtime import ROOT, Problem
from arknode.messages.wallet import WalletState
from arknode.storage import runtime as tables
from arknode.storage.actions import INCOMING
from arknode.storage.balance import read_balance
from arknode.storage.migrations import META
from arknode.storage.wallet import IDENTITY, TERMS, TIP

T = TypeVar("T")

LISTED = 100
"""Entries in each list beside the actors; `Totals` has their full sizes."""


def take(link: Link, query: Query) -> Dump:
    _check(query)
    classes, policy, failing = _engine_of(link)
    running = link.is_running()
    with link.store.read() as view:
        rows, now = Rows(view), link.now(view)
        queues, operations = Queues(rows), funds.open_operations(rows)
        census = Census(rows, classes, queues)
        describer = Describer(rows, census, queues, operations)
        found = list(islice(census.matching(query), query.limit + 1))
        actors = tuple(describer.describe(*entry) for entry in found[: query.limit])
        kinds, identity, tip = tuple(census.kinds()), rows.get(IDENTITY), rows.get(TIP)
        incoming, held = _listed(funds.claims(rows)), _listed(funds.held(rows))
        expiries = funds.expiries(rows, policy)
        troubles = _listed(chain(failing, _troubles(rows, census, queues)))
        dump = Dump(
            version=VERSION,
            at=now,
            network=identity.network if identity else "",
            height=tip.header.block.height if tip else None,
            running=running,
            starts=META.get(view, "boot"),
            redacted=False,
            findings=(),
            balance={**read_balance(view, now).as_json()},
            totals=Totals(
                actors=sum(kind.count for kind in kinds),
                operations=len(operations),
                incoming=INCOMING.count(view),
                mail=queues.mail_count.total(),
                effects=queues.effect_count,
                dead_letters=queues.dead_count,
                commands=tables.POSTS.count(view),
                unreadable=len(rows.unreadable),
            ),
            operations=_listed(operations),
            incoming=incoming,
            held=held,
            expiries=expiries,
            troubles=troubles,
            dead_letters=_listed(chain(*queues.dead.values())),
            unreadable=_listed(rows.unreadable.values()),
            kinds=kinds,
            actors=actors,
            next=actors[-1].address if actors and len(found) > len(actors) else None,
        )
    return replace(dump, findings=explain(dump))


def _check(query: Query) -> None:
    if type(query.limit) is not int or not 0 <= query.limit < 1 << 31:
        raise InvalidInput("the limit is a number of actors, zero or more")
    for text in (query.address, query.kind, query.state, query.after):
        if not (
            isinstance(text, str) and text.isascii() and text.isprintable() and len(text) < 257
        ):
            raise InvalidInput(f"{text!a:.80} names no actor, kind or state")


def _engine_of(link: Link) -> tuple[Mapping[str, DurableActor], Policy, list[Trouble]]:
    """Only the node's own process knows a host's classes, and that its disk refuses writes."""
    if inside := link.inside():
        dispatcher, policy = inside
        failing = [Trouble(ROOT, Problem.of(dispatcher.problem))] if dispatcher.problem else []
        return dispatcher.actors, policy, failing
    policy, failing = Policy(), []
    try:
        policy = config.load(link.directory).policy
    except ArknodeError as error:
        failing.append(Trouble(ROOT, Problem.of(error)))
    return {actor.kind: actor for actor in engine.own_actors(policy)}, policy, failing


def _troubles(rows: Rows, census: Census, queues: Queues) -> Iterator[Trouble]:
    for address, effects in queues.effects.items():
        yield from (Trouble(address, effect.problem) for effect in effects if effect.problem)
    for kind in census.order:
        state = census.state_of(kind).value
        if problem := problem_in(state):
            yield Trouble(kind, problem)
        offered = state.offered if isinstance(state, WalletState) else None
        if offered and (known := rows.get(TERMS)) and (problem := objection(known, offered)):
            yield Trouble(kind, problem)


def _listed(items: Iterable[T]) -> tuple[T, ...]:
    return tuple(islice(items, LISTED))
