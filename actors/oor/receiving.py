"""The receiver's calls to the indexer: listening and listing."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from arknode.actors.effects.environment import Environment
from arknode.actors.oor.checking import check
from arknode.actors.oor.inbox import is_news
from arknode.actors.oor.verdicts import is_in_hand
from arknode.actors.ports import ScriptStream
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scripts import scripts_for
from arknode.messages.coins import Purpose
from arknode.messages.errors import RateLimited
from arknode.messages.operator import IndexedVtxo, ScriptActivity, ScriptEvent
from arknode.messages.receiver import (
    Check,
    Extend,
    Extended,
    Hints,
    ListChanges,
    Listed,
    StreamNews,
    Subscribe,
)
from arknode.messages.runtime import Effect
from arknode.storage.receiver import CONTRACTS, watch_on
from arknode.storage.txn import View

HINTS_PER_MESSAGE = 1_000
SCRIPTS_PER_STEP = 1_000
RESUME_SECONDS = 300


@dataclass(slots=True)
class _Pass:
    since: int
    started_at: int
    scripts: list[bytes]
    """Those still to ask about."""
    found: list[IndexedVtxo] = field(default_factory=list)
    stale_at: float = 0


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
        self._pass: _Pass | None = None
        self._round: _Pass | None = None

    def subscribe(self, effect: Subscribe, emit: Emit) -> None:
        with self._lock:
            if effect.subscription < self._subscription:
                return
            if self._stream:
                self._stream.close()
            self._subscription = effect.subscription
            hear = partial(self._hear, effect.subscription, emit)
            self._stream = self._env.operator.script_events(self._scripts(), hear)

    def _hear(self, subscription: int, emit: Emit, event: ScriptEvent) -> None:
        """The echo of our own payment would cost a commit, in the way of the payment's last."""
        if isinstance(event, ScriptActivity):
            with self._env.store.read() as view:
                if all(_is_echo(view, vtxo) for vtxo in event.vtxos):
                    return
        emit(StreamNews(subscription, event))

    def extend(self, effect: Extend, emit: Emit) -> Extended:
        with self._lock:
            stream = self._stream  # One that opens later reads the scripts from the store.
        if stream:
            stream.add(effect.scripts)
        if effect.lists:
            _hint(self._env.operator.vtxos_on(effect.scripts, 0, self._is_news), emit)
        return Extended(effect.lists, len(effect.scripts))

    def list_changes(self, effect: ListChanges, emit: Emit) -> Listed:
        """A rate limit may allow fewer requests than one pass takes, so a pass is resumed."""
        if effect.brief:
            return self._list_next(effect, emit)
        now, under_way = self._env.clock(), self._pass
        self._pass = self._round = None
        if not (under_way and under_way.since == effect.since and now < under_way.stale_at):
            under_way = _Pass(effect.since, effect.started_at, self._scripts())
        try:
            while scripts := under_way.scripts[:SCRIPTS_PER_STEP]:
                under_way.found += self._env.operator.vtxos_on(scripts, effect.since, self._is_news)
                del under_way.scripts[:SCRIPTS_PER_STEP]
                under_way.stale_at = now + RESUME_SECONDS
        except RateLimited:
            self._pass = under_way
            raise
        _hint(under_way.found, emit)
        return Listed(effect.since, under_way.started_at)

    def _list_next(self, effect: ListChanges, emit: Emit) -> Listed:
        """Polls of many addresses must not use up the requests that payments need."""
        if self._round is None or self._round.since != effect.since:
            self._round = _Pass(effect.since, effect.started_at, self._scripts())
        left, started_at = self._round.scripts, self._round.started_at
        step = left[:SCRIPTS_PER_STEP]
        _hint(self._env.operator.vtxos_on(step, effect.since, self._is_news), emit)
        del left[:SCRIPTS_PER_STEP]
        if not left:
            self._round = None
        return Listed(effect.since, started_at, whole=not left)

    def _is_news(self, vtxo: IndexedVtxo) -> bool:
        with self._env.store.read() as view:
            return is_news(view, vtxo)

    def _scripts(self) -> list[bytes]:
        with self._env.store.read() as view:
            return [*map(bytes.fromhex, CONTRACTS.keys(view)), *scripts_for(view, Purpose.VTXO)]


def _is_echo(view: View, vtxo: IndexedVtxo) -> bool:
    is_watched = vtxo.unrolled or watch_on(view, vtxo.script)
    return not is_watched and (is_in_hand(view, vtxo) or not is_news(view, vtxo))


def _hint(listed: Sequence[IndexedVtxo], emit: Emit) -> None:
    news = sorted(listed, key=lambda vtxo: vtxo.created_at)
    for start in range(0, len(news), HINTS_PER_MESSAGE):
        emit(Hints(tuple(news[start : start + HINTS_PER_MESSAGE])))
