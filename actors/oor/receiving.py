"""The receiver's calls to the indexer: listening and listing."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import partial

from arknode.actors.environment import Environment
from arknode.actors.oor.checking import check
from arknode.actors.oor.inbox import is_news
from arknode.actors.ports import ScriptStream
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import scripts_for
from arknode.messages.coins import Purpose
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import (
    Check,
    Extend,
    Hints,
    ListChanges,
    Listed,
    StreamNews,
    Subscribe,
)
from arknode.messages.runtime import Effect

HINTS_PER_MESSAGE = 1_000


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    calls = _Calls(env)
    return {
        Subscribe: calls.subscribe,
        Extend: calls.extend,
        ListChanges: calls.list_changes,
        Check: partial(check, env),
    }


class _Calls:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self._lock = threading.Lock()
        self._subscription = 0
        self._stream: ScriptStream | None = None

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

    def extend(self, effect: Extend, emit: Emit) -> None:
        with self._lock:
            stream = self._stream  # One that opens later reads the scripts from the store.
        if stream:
            stream.add(effect.scripts)
        self._hint(effect.scripts, 0, emit)

    def list_changes(self, effect: ListChanges, emit: Emit) -> Listed:
        self._hint(self._scripts(), effect.since, emit)
        return Listed(effect.since, effect.started_at)

    def _is_news(self, vtxo: IndexedVtxo) -> bool:
        with self._env.store.read() as view:
            return is_news(view, vtxo)

    def _hint(self, scripts: Sequence[bytes], since: int, emit: Emit) -> None:
        listed = self._env.operator.vtxos_on(scripts, since, self._is_news)
        news = sorted(listed, key=lambda vtxo: vtxo.created_at)
        for start in range(0, len(news), HINTS_PER_MESSAGE):
            emit(Hints(tuple(news[start : start + HINTS_PER_MESSAGE])))

    def _scripts(self) -> list[bytes]:
        with self._env.store.read() as view:
            return scripts_for(view, Purpose.VTXO)
