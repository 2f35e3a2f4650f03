"""Who will finish or reclaim each unfinished thing. An owner counts only if it knows of it."""

from __future__ import annotations

from collections.abc import Iterator

import msgpack

from arknode.actors.books.findings import Finding, Owned
from arknode.actors.flow import Flows
from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import deadlines
from arknode.messages.actions import Action, Status
from arknode.messages.coins import AUTO, Coin, Expired, Live, UnilateralExit
from arknode.messages.exit import EXIT
from arknode.messages.vtxo import MANAGER, WAKE, vtxo_address
from arknode.messages.wallet import WALLET
from arknode.storage import runtime
from arknode.storage.actions import ACTIONS, CLAIMS, OPEN
from arknode.storage.coins import OVERDUE, UTXOS, VTXOS
from arknode.storage.exits import FEE_COINS, STEPS, find_job
from arknode.storage.txn import View
from arknode.storage.wallet import EVENTUALITIES

Verdicts = Iterator[Owned | Finding]


class Owners:
    def __init__(self, view: View, flows: Flows) -> None:
        self._view, self._flows = view, flows
        self._singletons = {actor.kind for actor in flows.actors(Policy()) if actor.singleton}
        self._singletons |= {kind for kind, row in runtime.KINDS.items(view) if row.singleton}
        self._mail: dict[str, set[str]] = {}
        for mail in runtime.MAIL.values(view):
            self._mail.setdefault(mail.to, {""}).update(_text_fields(mail.body))

    def exists(self, address: str) -> bool:
        return address in self._singletons or runtime.STATES.has(self._view, address)

    def has_mail(self, address: str, about: str = "") -> bool:
        return about in self._mail.get(address, ())

    def knows(self, action: Action) -> bool:
        view, owner = self._view, action.owner
        if self.has_mail(owner, action.id):
            return True
        if knows := self._flows.knows.get(owner.partition("/")[0]):
            return knows(view, action)
        if owner in self._singletons:
            return True
        state = view.get(runtime.STATES.prefix + owner.encode())
        return state is not None and action.id in {*owner.split("/"), *_text_fields(state)}

    def of_lock(self, holder: str) -> str | None:
        """The actor behind a holder, which names an unfinished operation or else an actor."""
        action = ACTIONS.get(self._view, holder)
        if action is None:
            return holder if self.exists(holder) else None
        return action.owner if action.status is Status.PENDING and self.knows(action) else None

    def of_fee_coin(self, outpoint: str) -> str | None:
        """It outlasts its exit until a look at the chain shows whether its child is out."""
        step = FEE_COINS.get(self._view, outpoint)
        return EXIT if step and STEPS.has(self._view, step) else None


def check_owners(view: View, flows: Flows) -> Verdicts:
    owners = Owners(view, flows)
    for id in OPEN.keys(view):
        action = ACTIONS.need(view, id)
        owner = action.owner if owners.knows(action) else None
        why = f"{action.owner or 'no actor'} is named for it, but knows nothing of it"
        yield _verdict(f"operation {id}", f"{action.kind} {action.stage}", owner, why)
    for mail in runtime.MAIL_ASIDE.values(view):
        yield Owned(f"mail {mail.seq}", "waiting for a start that has its actor", mail.to)
    for coin in VTXOS.values(view):
        yield from _check_vtxo(view, owners, coin)
    for key, utxo in UTXOS.items(view):
        if utxo.holder:
            why = f"it is locked by {utxo.holder}, which is not at work"
            owner = owners.of_lock(utxo.holder) or owners.of_fee_coin(key)
            yield _verdict(f"utxo {key}", "reserved", owner, why)
    expected = [(f"claim {key}", "expected", owner) for key, owner in CLAIMS.items(view)]
    expected += [(f"eventuality {e.txid}", e.fate, e.owner) for e in EVENTUALITIES.values(view)]
    for subject, state, owner in expected:
        yield _verdict(subject, state, owner if owners.exists(owner) else None, f"{owner} is gone")


def _check_vtxo(view: View, owners: Owners, coin: Coin) -> Verdicts:
    outpoint = coin.vtxo.outpoint
    subject, state, address = f"vtxo {outpoint}", type(coin.state).__name__, vtxo_address(outpoint)
    if isinstance(coin.state, UnilateralExit):
        job = find_job(view, outpoint)
        asked = owners.has_mail(MANAGER, outpoint) or owners.has_mail(EXIT, outpoint)
        owner = EXIT if job and not job.retriable else MANAGER if asked else None
        yield _verdict(subject, state, owner, "it is marked as exiting, but has no exit job")
    if coin.holder == AUTO:
        yield Owned(subject, state, WALLET)
    elif coin.holder:
        why = f"it is reserved by operation {coin.holder}, which is not at work"
        freeing = address if owners.has_mail(address, coin.holder) else None
        yield _verdict(subject, state, owners.of_lock(coin.holder) or freeing, why)
    elif isinstance(coin.state, Live | Expired) and deadlines(coin.vtxo, Policy()):
        woken = runtime.TIMERS.has(view, f"{address} {WAKE}") or OVERDUE.has(view, outpoint)
        if not woken and not owners.has_mail(address):
            yield Finding("unowned", subject, "nothing will wake it before it expires")


def _text_fields(record: bytes) -> Iterator[str]:
    """At any depth. It needs no class, since the record may be a host's."""
    values = [msgpack.unpackb(record, strict_map_key=False)]
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            values += value
        elif isinstance(value, dict):
            values += (*value, *value.values())


def _verdict(subject: str, state: str, owner: str | None, why: str) -> Owned | Finding:
    return Owned(subject, state, owner) if owner else Finding("unowned", subject, why)
