"""The receiver's calls to the indexer: listening, listing, and checking what it claims."""

from __future__ import annotations

import threading

from arknode.actors.environment import Environment
from arknode.actors.oor.inbox import is_news
from arknode.actors.oor.spends import explain_spend, is_finalized
from arknode.actors.ports import Stream
from arknode.actors.provenance import Tracer
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import scripts_for
from arknode.messages.coins import Purpose
from arknode.messages.errors import ArknodeError
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import (
    Check,
    Checked,
    Hints,
    ListChanges,
    Listed,
    StreamNews,
    Subscribe,
    Verdict,
)
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.errors import ProtocolError
from arknode.storage.coins import is_known

HINTS_PER_MESSAGE = 1_000


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    calls = _Calls(env)
    return {Subscribe: calls.subscribe, ListChanges: calls.list_changes, Check: calls.check}


class _Calls:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self._lock = threading.Lock()
        self._subscription = 0
        self._stream: Stream | None = None

    def subscribe(self, effect: Subscribe, emit: Emit) -> None:
        with self._lock:
            if effect.subscription < self._subscription:
                return
            if self._stream:
                self._stream.close()
            self._subscription = effect.subscription
            self._stream = self._env.operator.script_events(
                self._scripts(), lambda event: emit(StreamNews(effect.subscription, event))
            )

    def list_changes(self, effect: ListChanges, emit: Emit) -> Listed:
        listed = self._env.operator.vtxos_on(self._scripts(), effect.since)
        with self._env.store.read() as view:
            news = [vtxo for vtxo in listed if is_news(view, vtxo)]
        for start in range(0, len(news), HINTS_PER_MESSAGE):
            emit(Hints(tuple(news[start : start + HINTS_PER_MESSAGE])))
        return Listed(effect.since, effect.started_at)

    def check(self, effect: Check, _: Emit) -> Checked:
        tracer, verdicts = Tracer(self._env), []
        for vtxo in effect.vtxos:
            try:
                verdicts.append(self._judge(tracer, vtxo))
            except (ProtocolError, ArknodeError) as error:
                verdicts.append(Verdict(vtxo, problem=Problem.of(error)))
        return Checked(tuple(verdicts))

    def _judge(self, tracer: Tracer, vtxo: IndexedVtxo) -> Verdict:
        with self._env.store.read() as view:
            known = is_known(view, vtxo.outpoint)
        if not vtxo.spent:
            return Verdict(vtxo, None if known else tracer.trace(vtxo))
        if not known and is_finalized(self._env, vtxo):
            return Verdict(vtxo)  # It came and went before this store knew of it.
        spend = explain_spend(self._env, tracer, vtxo)
        provenance = None if known else tracer.trace(vtxo)
        if isinstance(spend, str):
            return Verdict(vtxo, provenance, spent_by=spend)
        return Verdict(vtxo, provenance, unfinished=spend)

    def _scripts(self) -> list[bytes]:
        with self._env.store.read() as view:
            return scripts_for(view, Purpose.VTXO)
