"""The verbs that write a delegate's tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice, takewhile

from arknode.actors.runtime.retry import backoff
from arknode.messages.delegate_server import (
    Accept,
    Delegate,
    DelegateSettings,
    OwnersBranch,
    Renewal,
    SignedFor,
    SignedRequest,
    Verdict,
)
from arknode.messages.delegate_server import RenewalStatus as Status
from arknode.messages.errors import Overloaded, Refused
from arknode.messages.runtime import Problem
from arknode.protocol.delay import DAY
from arknode.protocol.tx import Tx
from arknode.storage import delegate_server as tables
from arknode.storage.delegate_server import (
    AGENDA,
    BRANCHES,
    COUNTS,
    HOLDERS,
    RENEWALS,
    SIGNED_FOR,
    SIGNED_REQUESTS,
    agenda,
)
from arknode.storage.txn import Txn, View, ordinal

RETRY = backoff(10, 3_600)
FRESH_TRIES = 3
"""After so many a request lets the others go first, so that hopeless ones delay nobody."""
REPLACED = "replaced"


def accept(txn: Txn, delegate: Delegate, offer: Accept, now: float) -> None:
    new, settings = offer.renewal, delegate.settings
    old = RENEWALS.get(txn, new.id)
    if old and is_repeat(old, new):
        return
    holders = dict.fromkeys(filter(None, (HOLDERS.get(txn, coin) for coin in new.coins)))
    rivals = [RENEWALS.need(txn, id) for id in holders]
    # Anyone who has seen a request can send it again, and must not undo the owner's later one.
    # Nor must one that was only slow to arrive.
    replaced = (id for r in rivals for id in SIGNED_REQUESTS.need(txn, r.id).request.replaces)
    superseded = (old is not None and not old.status.is_open) or new.id in replaced
    if any(rival.id != new.id for rival in rivals) and (offer.request.reject_replace or superseded):
        raise Refused("another request holds one of its coins", "coin_delegated")
    if any(rival.id in delegate.wave or rival.status is not Status.WAITING for rival in rivals):
        # Only the owner can take an intent out of the operator's queue.
        raise Overloaded("one of its coins is being renewed: try again in a few minutes", "busy")
    if tables.open_count(txn) - len(rivals) >= settings.max_requests:
        raise Overloaded(f"this delegate holds {settings.max_requests} requests already", "full")
    problem = Problem(REPLACED, f"request {new.id} took over one of its coins")
    for rival in rivals:
        judge(txn, Verdict(rival.id, Status.CANCELLED, problem), settings, now)
    if old := RENEWALS.get(txn, new.id):
        new = replace(new, intent=old.intent, attempts=old.attempts, expires_at=old.expires_at)
    _store(txn, old, new)
    SIGNED_REQUESTS.put(txn, new.id, SignedRequest(offer.request))
    for coin in new.coins:
        HOLDERS.put(txn, coin, new.id)


def is_repeat(old: Renewal, new: Renewal) -> bool:
    """An id does not cover the forfeits, which an owner signs anew when the terms change."""
    same_terms = (old.forfeit_script, old.dust) == (new.forfeit_script, new.dust)
    return old.status is Status.RENEWED or (old.status.is_open and same_terms)


def note_intent(txn: Txn, id: str, intent: str) -> None:
    if (old := RENEWALS.get(txn, id)) and old.status.is_open:
        _store(txn, old, replace(old, status=Status.QUEUED, intent=intent, problem=None))


def keep_branches(
    txn: Txn, commitment: Tx, branches: Mapping[str, OwnersBranch], now: float
) -> None:
    SIGNED_FOR.put(txn, commitment.txid, SignedFor(commitment))
    for id, branch in branches.items():
        BRANCHES.put(txn, f"{commitment.txid} {id}", branch)
        old = RENEWALS.need(txn, id)
        expires_at = max(old.expires_at, int(now) + branch.lifetime.approx_seconds)
        attempts = (*old.attempts, commitment.txid)
        _store(
            txn, old, replace(old, status=Status.SIGNED, attempts=attempts, expires_at=expires_at)
        )


def judge(txn: Txn, verdict: Verdict, settings: DelegateSettings, now: float) -> None:
    old = RENEWALS.need(txn, verdict.id)
    new = replace(
        old, status=verdict.status, problem=verdict.problem, commitment=verdict.commitment
    )
    if verdict.status.is_open:
        tries = old.tries + 1
        _store(txn, old, replace(new, tries=tries, due_at=int(now + RETRY.delay(tries))))
        return
    SIGNED_REQUESTS.delete(txn, old.id)
    for coin in old.coins:
        HOLDERS.delete(txn, coin)
    forget_at = max(old.expires_at, int(now)) + settings.keep_days * DAY
    _store(txn, old, replace(new, leaf=(), due_at=forget_at))
    # One coin is enough to have any number of requests replaced, at no cost.
    if COUNTS.get(txn, tables.WITHOUT_BRANCH) > settings.max_requests:
        _forget(txn, next(agenda(txn, tables.WITHOUT_BRANCH))[1])


def due(view: View, now: float) -> Iterator[Renewal]:
    ids = _until(view, now, (tables.FRESH, tables.RETRIES))
    return (RENEWALS.need(view, id) for id in ids)


def prune(txn: Txn, now: float, most: int) -> bool:
    """Forget finished requests whose time is up. True if more may be left."""
    ids = list(islice(_until(txn, now, (tables.WITH_BRANCH, tables.WITHOUT_BRANCH)), most))
    for id in ids:
        _forget(txn, id)
    return len(ids) == most


def _until(view: View, now: float, lists: Iterable[str]) -> Iterator[str]:
    passed = (takewhile(lambda each: each[0] <= now, agenda(view, name)) for name in lists)
    return (id for _, id in chain.from_iterable(passed))


def _forget(txn: Txn, id: str) -> None:
    old = RENEWALS.need(txn, id)
    _unlist(txn, old)
    RENEWALS.delete(txn, id)
    for txid in old.attempts:
        BRANCHES.delete(txn, f"{txid} {id}")
        if BRANCHES.is_empty(txn, f"{txid} "):
            SIGNED_FOR.delete(txn, txid)


def _store(txn: Txn, old: Renewal | None, new: Renewal) -> None:
    if old:
        _unlist(txn, old)
    RENEWALS.put(txn, new.id, new)
    AGENDA.put(txn, _agenda_key(new))
    for name in (new.status, _list_of(new)):
        COUNTS.add(txn, name)


def _unlist(txn: Txn, old: Renewal) -> None:
    AGENDA.delete(txn, _agenda_key(old))
    for name in (old.status, _list_of(old)):
        COUNTS.add(txn, name, -1)


def _agenda_key(renewal: Renewal) -> str:
    return f"{_list_of(renewal)} {ordinal(renewal.due_at)} {renewal.id}"


def _list_of(renewal: Renewal) -> str:
    if renewal.status.is_open:
        return tables.FRESH if renewal.tries < FRESH_TRIES else tables.RETRIES
    return tables.WITH_BRANCH if renewal.attempts else tables.WITHOUT_BRANCH
