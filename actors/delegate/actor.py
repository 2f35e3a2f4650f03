"""The shell around the delegate's machine. It also takes requests in, and looks over them."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import assert_never

from arknode.actors.delegate import books
from arknode.actors.delegate.machine import MACHINE
from arknode.actors.delegate.review import review
from arknode.actors.delegate.steps import Command, Facts, KeepBranches, SetAlarm, Trouble
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages import delegate_server as m
from arknode.messages.codec import Record
from arknode.messages.errors import Overloaded, Refused
from arknode.messages.operator import StreamEnded, Terms
from arknode.messages.round import Heard
from arknode.messages.runtime import Effect, EffectFailed, Problem, Started
from arknode.messages.wallet import WALLET
from arknode.protocol.errors import ProtocolError
from arknode.storage.delegate_server import RENEWALS, SIGNED_FOR, SIGNED_REQUESTS, next_due
from arknode.storage.wallet import TERMS

PATROL_SECONDS = 600
PAGE = 80
"""Requests in one step of a patrol: with a coin each, one call to the indexer."""
PAGE_SECONDS = 5
"""Slow enough to leave the operator's rate limit to the batches."""
PRUNED_PER_TURN = 200
_ALARM, _PATROL = "alarm", "patrol"
_RESTARTED = Trouble(Problem("interrupted", "the delegate stopped in the middle of a wave"))


class DelegateActor(PolicyActor):
    kind = m.DELEGATE
    rank = Rank.OPERATION
    singleton = True
    urgent = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, m.Delegate) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        state = turn.state_as(m.Delegate)
        if isinstance(message, m.Serve):
            state = state or m.Delegate(
                message.settings, message.key, TERMS.need(turn.txn), m.Idle()
            )
            state = replace(state, settings=message.settings, key=message.key, serving=True)
            turn.set_timer(_PATROL, 0, m.PatrolDue())
        elif state is None:
            return  # This node has never been a delegate.
        else:
            state = self._handle(turn, state, message)
        if state != turn.state:
            turn.become(state)
        if isinstance(state.phase, m.Idle):
            if state.serving and (due := next_due(turn.txn)) is not None:
                turn.set_timer(_ALARM, max(0.0, due - turn.now), m.Wake())
            else:
                turn.cancel_timer(_ALARM)

    def _handle(self, turn: Turn, state: m.Delegate, message: Record) -> m.Delegate:
        match message:
            case Started() | m.StopServing():
                turn.cancel_timer(_PATROL)
                event = _RESTARTED if isinstance(message, Started) else message
                return self._step(turn, replace(state, serving=False), event)
            case m.Accept() if not state.serving:
                raise Overloaded("the delegate is not serving", "busy")
            case m.Accept():
                books.accept(turn.txn, state, message, turn.now)
            case m.Wake() if isinstance(state.phase, m.Resting):  # What is due begins at once.
                return self._step(turn, self._step(turn, state, message), message)
            case m.Wake() | m.Registered():
                return self._step(turn, state, message)
            case Heard(session, news) if session == state.session:
                return self._hear(turn, state, news)
            case EffectFailed(m.Ack() | m.SendForfeits(), problem):
                return replace(state, problem=problem)  # The batch will say what came of it.
            case EffectFailed(m.WaveEffect() as effect, problem) if effect.session == state.session:
                return self._step(turn, state, Trouble(problem))
            case m.PatrolDue():
                if books.prune(turn.txn, turn.now, PRUNED_PER_TURN):
                    turn.set_timer(_PATROL, 0, message)
                else:
                    _patrol(turn, message.after)
            case m.Patrolled():
                _judge_page(turn, state, message)
                _next_patrol(turn, state, message.ids)
            case EffectFailed(m.Patrol()):
                _next_patrol(turn, state, ())
            case Heard() | EffectFailed():
                pass  # Of a wave that is over.
            case _:
                raise Unexpected(message)
        return state

    def _hear(self, turn: Turn, state: m.Delegate, news: Record) -> m.Delegate:
        if isinstance(news, StreamEnded):
            lost = f"lost the operator's events: {news.reason}"
            trouble = Trouble(Problem("operator_unreachable", lost, news.retry_after))
            return self._step(turn, state, trouble)
        if isinstance(news, m.Reviewed) and news.terms:
            _pass_on(turn, news.terms)
        try:
            with turn.atomic():
                return self._step(turn, state, news)
        except (ProtocolError, Refused) as error:
            return self._step(turn, state, Trouble(Problem.of(error)))

    def _step(self, turn: Turn, state: m.Delegate, event: object) -> m.Delegate:
        view = turn.txn
        facts = Facts(
            now=turn.now,
            policy=self._policy,
            due=lambda: books.due(view, turn.now),
            renewal=lambda id: RENEWALS.need(view, id),
            request=lambda id: SIGNED_REQUESTS.need(view, id).request,
            is_signed_for=lambda txid: SIGNED_FOR.has(view, txid),
        )
        step = MACHINE.advance(state, event, facts)
        for command in step.commands:
            _carry_out(turn, state.settings, command)
        return step.state


def _carry_out(turn: Turn, settings: m.DelegateSettings, command: Command) -> None:
    match command:
        case Effect():
            turn.effect(command)
        case SetAlarm(seconds):
            turn.set_timer(_ALARM, seconds, m.Wake())
        case m.Registered(id, intent):
            books.note_intent(turn.txn, id, intent)
        case KeepBranches(commitment, branches):
            books.keep_branches(turn.txn, commitment, branches, turn.now)
        case m.Verdict():
            books.judge(turn.txn, command, settings, turn.now)
        case _:
            assert_never(command)


def _patrol(turn: Turn, after: str) -> None:
    """It goes by pages, as a subscription would hold every owner's script in memory."""
    rest = SIGNED_REQUESTS.raw(turn.txn, start=f"{after}~" if after else "")
    if ids := tuple(id for id, _ in islice(rest, PAGE)):
        turn.effect(m.Patrol(ids))
    else:
        turn.set_timer(_PATROL, PATROL_SECONDS, m.PatrolDue())


def _judge_page(turn: Turn, state: m.Delegate, page: m.Patrolled) -> None:
    _pass_on(turn, page.terms)
    ids = (id for id in page.ids if id not in state.wave and SIGNED_REQUESTS.has(turn.txn, id))
    held = (RENEWALS.need(turn.txn, id) for id in ids)
    for verdict in review(held, page.terms, page.vtxos, turn.now):
        if not verdict.status.is_open:
            books.judge(turn.txn, verdict, state.settings, turn.now)


def _next_patrol(turn: Turn, state: m.Delegate, ids: tuple[str, ...]) -> None:
    if state.serving and len(ids) == PAGE:
        turn.set_timer(_PATROL, PAGE_SECONDS, m.PatrolDue(ids[-1]))
    elif state.serving:
        turn.set_timer(_PATROL, PATROL_SECONDS, m.PatrolDue())


def _pass_on(turn: Turn, terms: Terms) -> None:
    """The address for fees follows the wallet's terms."""
    if terms != TERMS.need(turn.txn):
        turn.tell(WALLET, terms)
