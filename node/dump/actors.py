"""One actor as a dump shows it, and what it waits for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from arknode.dump.census import Census, Stored, kind_of
from arknode.dump.model import ActorInfo, EffectInfo, MailInfo, OperationInfo, TimerInfo
from arknode.dump.queues import SHOWN, Queues, timers_of
from arknode.dump.records import Rows, abridged, problem_in
from arknode.messages.coins import AUTO, Coin, Expired, Live
from arknode.messages.exit import ExitJob
from arknode.messages.runtime import Health, Lane
from arknode.messages.scanner import Eventuality, Fate
from arknode.storage.exits import JOBS
from arknode.storage.wallet import EVENTUALITIES

Wait = tuple[str, float | None]

_PEERS = {
    Lane.BATCH: "the operator",
    Lane.OPERATOR: "the operator",
    Lane.INDEXER: "the indexer",
    Lane.CHAIN: "the chain source",
    Lane.HOST: "the host program",
    Lane.SERVICE: "another party's server",
}
_NEXT_FATE = {Fate.UNSEEN: "appear", Fate.MEMPOOL: "confirm", Fate.CONFIRMED: "be buried"}


class Describer:
    def __init__(
        self, rows: Rows, census: Census, queues: Queues, operations: Sequence[OperationInfo]
    ) -> None:
        self._rows, self._census, self._queues = rows, census, queues
        self._owned: dict[str, list[OperationInfo]] = defaultdict(list)
        for operation in operations:
            self._owned[operation.owner].append(operation)
        self._expected = {
            filed.owner: filed for filed in rows.values(EVENTUALITIES) if filed.fate in _NEXT_FATE
        }

    def describe(self, address: str, stored: Stored) -> ActorInfo:
        queues, kind = self._queues, kind_of(address)
        owned, health = self._owned.get(address, []), queues.health.get(address, Health())
        mailbox, effects = queues.mail.get(address, []), queues.effects.get(address, [])
        timers = timers_of(self._rows, address)
        coin = stored.value if isinstance(stored.value, Coin) else None
        job = self._rows.get(JOBS, coin.vtxo.outpoint) if coin else None
        own = _coin_waits(coin, job) if coin else None
        waits = _waits(mailbox, owned, effects, own, self._expected.get(address), timers)
        waiting_for, since = next(waits, ("", None))
        problems = (
            *(effect.problem for effect in effects),
            problem_in(stored.value),
            *(operation.problem for operation in owned),
        )
        holders = (coin.holder if coin else "", job.action if job else "")
        return ActorInfo(
            address,
            kind,
            self._census.lineage[kind].supervisor,
            stored.label,
            waiting_for,
            since,
            next(filter(None, problems), None),
            (*(id for id in holders if id not in ("", AUTO)), *(op.id for op in owned[:SHOWN])),
            health.restarts,
            health.escalations,
            stored.error or health.last_error,
            tuple(mailbox),
            queues.mail_count[address],
            tuple(timers),
            tuple(effects),
            tuple(queues.dead.get(address, [])),
            abridged(stored.value),
        )


def _waits(
    mailbox: list[MailInfo],
    owned: list[OperationInfo],
    effects: list[EffectInfo],
    own: Wait | None,
    expected: Eventuality | None,
    timers: list[TimerInfo],
) -> Iterator[Wait]:
    """The most telling first."""
    yield from ((f"another try at {mail.type}", None) for mail in mailbox if mail.attempts)
    yield from ((op.waiting_for, op.since) for op in owned if op.waiting_for)
    yield from ((f"{_PEERS[Lane(job.lane)]} to answer {job.type}", job.since) for job in effects)
    yield from ((f"its turn to handle {mail.type}", None) for mail in mailbox)
    since = min((op.since for op in owned), default=None)
    if own:
        yield own
    if expected:
        yield f"transaction {expected.txid} to {_NEXT_FATE[expected.fate]}", since
    if timers:
        yield (f"its {timers[0].name} timer" if len(timers) == 1 else "its timers"), since


def _coin_waits(coin: Coin, job: ExitJob | None) -> Wait:
    vtxo, state = coin.vtxo, coin.state
    if job:
        return f"exit {job.action}, now at {job.phase}", None
    if isinstance(state, Live):
        if vtxo.dispute:
            return "the operator to accept it again", None
        reason = "its commitment to confirm" if vtxo.unconfirmed else "a payment or its refresh"
        return reason, vtxo.created_at
    if isinstance(state, Expired):
        return "a round to recover it", vtxo.expires_at or None
    since = getattr(state, "since", None)
    if coin.holder == AUTO:
        return "the wallet to start its refresh", since
    return (f"operation {coin.holder}" if coin.holder else "its exit"), since
