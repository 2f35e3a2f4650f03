"""Taking a dump: everything in it comes from one read transaction."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.supervision import Root
from arknode.actors.wallet.terms import objection
from arknode.dump import funds, page, tracing
from arknode.dump.actors import Describer
from arknode.dump.census import Census, Query
from arknode.dump.findings import explain
from arknode.dump.model import VERSION, DeadLetterInfo, Dump, OperationTrace, Totals, Trouble
from arknode.dump.queues import Queues, dead_letters
from arknode.dump.records import Rows, problem_in
from arknode.dump.redaction import PSEUDONYM, Redactor
from arknode.engine import wiring
from arknode.engine.link import Link
from arknode.home import config
from arknode.messages.codec import CodecError
from arknode.messages.errors import ArknodeError, NotFound
from arknode.messages.runtime import ROOT, Problem
from arknode.messages.scanner import SCANNER
from arknode.messages.wallet import WalletState
from arknode.storage import runtime as tables
from arknode.storage.actions import ACTIONS, HISTORY, OPEN
from arknode.storage.balance import expiry_time, read_balance
from arknode.storage.exits import JOBS
from arknode.storage.meta import META
from arknode.storage.mirror import MIRROR, mirror_problem
from arknode.storage.receiver import INCOMING
from arknode.storage.scanner import HALT, halt_problem
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, TERMS, TIP
from arknode.storage.webhooks import webhook_troubles

T = TypeVar("T")

LISTED = 100
"""Entries in each list beside the actors; `Totals` has their full sizes."""
TRACED = 12
"""Open operations, latest ones, and a host's latest causes, whose traces a web page holds."""


class Snapshot:
    def __init__(self, link: Link, view: View, running: bool, redact: bool) -> None:
        self._link, self._rows, self._running = link, Rows(view), running
        self._has_wallet = tables.SYSTEM.is_empty(view)
        self._redactor = self._new_redactor() if redact else None

    def dump(
        self, address: str = "", kind: str = "", state: str = "", limit: int = 100, after: str = ""
    ) -> Dump:
        if isinstance(address, str):
            address = address.partition("…")[0]  # As the text form abridges it.
        dump = self._hidden(self._take(Query(address, kind, state, after, limit)))
        return replace(dump, redacted=self._redactor is not None, findings=explain(dump))

    def trace(self, id: str) -> OperationTrace:
        if _is_pseudonym(id):
            id = self._behind(id, chain(ACTIONS.keys(self._rows.view), self._causes()))
        return self._hidden(tracing.gather(self._rows, id))

    def page(self, dump: Dump) -> str:
        view = self._rows.view
        recent = (id for _, id in HISTORY.items(view, reverse=True))
        ids = dict.fromkeys(chain(islice(OPEN.keys(view), TRACED), islice(recent, TRACED)))
        traces = [self.trace(id) for id in ids if self._rows.get(ACTIONS, id)]
        traces += map(self.trace, islice(self._causes(), TRACED))
        return page.render(dump, traces, self._link.flows.diagrams if dump.wallet else ())

    def dead_letters(self) -> list[DeadLetterInfo]:
        return list(dead_letters(self._rows))

    def _take(self, query: Query) -> Dump:
        rows, view = self._rows, self._rows.view
        classes, policy, failing = _engine_of(self._link, self._has_wallet)
        queues, operations = Queues(rows), funds.open_operations(rows)
        census = Census(rows, classes, queues)
        describer = Describer(rows, census, queues, operations)
        address, after = (self._revealed(census, text) for text in (query.address, query.after))
        matches = census.matching(replace(query, address=address, after=after))
        found = list(islice(matches, query.limit + 1))
        actors = tuple(describer.describe(*entry) for entry in found[: query.limit])
        kinds, identity, tip = tuple(census.kinds()), rows.get(IDENTITY), rows.get(TIP)
        now = self._link.now(view)
        return Dump(
            version=VERSION,
            at=now,
            network=identity.network if identity else "",
            height=tip.header.block.height if tip else None,
            running=self._running,
            starts=META.get(view, "boot"),
            redacted=False,
            findings=(),
            balance={**read_balance(view, now).as_json()},
            operations=_listed(operations),
            incoming=_listed(funds.claims(rows)),
            held=_listed(funds.held(rows)),
            expiries=funds.expiries(rows, policy, expiry_time(view, now)),
            exits=dict(Counter(job.phase.value for job in rows.values(JOBS))),
            troubles=_listed(chain(failing, _troubles(rows, census, queues, now))),
            setbacks=_listed(funds.setbacks(rows, now)),
            dead_letters=_listed(chain(*queues.dead.values())),
            kinds=kinds,
            actors=actors,
            next=actors[-1].address if len(found) > len(actors) else None,
            wallet=self._has_wallet,
            traces=tuple(islice(self._causes(), TRACED)),
            # These two come last, as they tell of every row that was read above.
            unreadable=_listed(rows.unreadable.values()),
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
        )

    def _causes(self) -> Iterable[str]:
        """Only a store that has had a host's actors is searched for their traces."""
        view = self._rows.view
        own = wiring.own_kinds() if self._has_wallet else {ROOT}
        return () if own >= set(tables.KINDS.keys(view)) else tracing.hosts_causes(self._rows)

    def _new_redactor(self) -> Redactor:
        rows = self._rows
        return Redactor(rows.get(IDENTITY) if self._has_wallet else rows.get(tables.SYSTEM))

    def _hidden(self, value: T) -> T:
        return self._redactor.redact(value) if self._redactor else value

    def _revealed(self, census: Census, address: str) -> str:
        """The owner of a wallet can look up what a redacted dump of it names."""
        kind, _, key = address.partition("/")
        if not (_is_pseudonym(key) and kind in census.lineage):
            return address
        return f"{kind}/{self._behind(key, (a[len(kind) + 1 :] for a in census.addresses(kind)))}"

    def _behind(self, pseudonym: str, names: Iterable[str]) -> str:
        redactor = self._new_redactor()
        for name in names:
            if redactor.pseudonym(name) == pseudonym:
                return name
        raise NotFound(f"nothing in this wallet goes by {pseudonym} now")


def _is_pseudonym(text: str) -> bool:
    return isinstance(text, str) and PSEUDONYM.fullmatch(text) is not None


def _engine_of(
    link: Link, has_wallet: bool
) -> tuple[Mapping[str, DurableActor], Policy, list[Trouble]]:
    """Only the node's own process knows a host's classes, and that its disk refuses writes."""
    if inside := link.inside():
        dispatcher, policy = inside
        failing = [Trouble(ROOT, Problem.of(dispatcher.problem))] if dispatcher.problem else []
        return dispatcher.actors, policy, failing
    policy, failing = Policy(), []
    if not has_wallet:
        return {ROOT: Root()}, policy, failing
    try:
        policy = config.load(link.directory).policy
    except ArknodeError as error:
        failing.append(Trouble(ROOT, Problem.of(error)))
    return {actor.kind: actor for actor in wiring.own_actors(policy)}, policy, failing


def _troubles(rows: Rows, census: Census, queues: Queues, now: float) -> Iterator[Trouble]:
    if rows.get(MIRROR) and (problem := mirror_problem(rows.view, now)):
        yield Trouble("mirror", problem)
    if rows.get(HALT) and (halt := halt_problem(rows.view)):
        yield Trouble(SCANNER, halt)
    with contextlib.suppress(CodecError):  # The census tells of a row that cannot be read.
        yield from (Trouble(*each) for each in webhook_troubles(rows.view, now))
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
