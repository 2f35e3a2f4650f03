"""The round's machine: which rule takes each event in each phase, and where that can lead."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from arknode.actors.machine import Machine, Types
from arknode.actors.round import attempts, batch, endings, registration
from arknode.actors.round.steps import (
    AskDue,
    AskFailed,
    CallFailed,
    CheckFailed,
    Command,
    DeadlinePassed,
    Facts,
    Hurried,
    ParkDue,
    RegisterDue,
    Restarted,
    StartDue,
    Step,
    TimePassed,
    Undone,
)
from arknode.actors.runtime.actor import Unexpected
from arknode.messages import round as messages
from arknode.messages.actions import Abandon, Resume
from arknode.messages.codec import Record
from arknode.messages.operator import BatchFailed, BatchFinalized, BatchStarted, StreamEnded
from arknode.messages.round import (
    Alarm,
    Crashing,
    ForfeitsWanted,
    HungUp,
    Listening,
    NewOutputs,
    NoncesIn,
    Package,
    Registered,
    Rejected,
    Repriced,
    Standing,
    TreeProposed,
    Unaffordable,
    Waiver,
)
from arknode.messages.round_state import (
    Acked,
    Assembling,
    Confirmed,
    Failed,
    InBatch,
    InSession,
    NoncesSent,
    Phase,
    Queued,
    Registering,
    Round,
    SignaturesSent,
    Signing,
    TreeSigned,
    Waiting,
    Withdrawing,
)
from arknode.messages.runtime import EffectFailed
from arknode.messages.scanner import TxNews

_MEANINGS: dict[type[Phase], str] = {
    Assembling: "gathering packages",
    Registering: "offering its intent",
    Queued: "waiting for a batch",
    Acked: "in a batch",
    NoncesSent: "tree verified",
    TreeSigned: "waiting for the commitment",
    SignaturesSent: "past the point of no return",
    Waiting: "for a block, or to try again",
    Confirmed: "booked, and watched for a reorg",
    Withdrawing: "deleting its intent",
    Failed: "its coins go back to the wallet",
}
MACHINE = Machine[Round, Facts, Command](
    "round",
    "Round",
    {phase: (phase.label(), meaning) for phase, meaning in _MEANINGS.items()},
    starts=Assembling,
    ends=Confirmed | Failed,
    phase_of=lambda round: round.phase,
)


def _on(
    phases: Types,
    events: Types,
    rule: Callable[[Round, Any, Facts], Step],
    to: Mapping[Any, str] | None = None,
) -> None:
    MACHINE.on(phases, events, to)(rule)


_Offering = Registering | Queued
_Unsigned = _Offering | Signing
_WITHDRAWS = {Withdrawing: "trouble before it signed"}
_WAITS = {Waiting: "trouble once it may have signed"}
_ABORTS = _WITHDRAWS | _WAITS
_JOINS = {Acked: "a batch lists it"}
_AGAIN = {Registering: "another try"}
_OVER = {Waiting: "batch over"}

# A run that goes well.
_on(Assembling, Package, registration.on_package)
_on(Assembling, StartDue, registration.begin, {Registering: "start"})
_on(Registering, Listening, registration.on_listening)
_on(Registering, Registered, batch.on_registered, {Queued: "intent accepted", **_JOINS})
_on(_Offering | Acked, BatchStarted, batch.on_batch_started, _JOINS)
_on(Acked, TreeProposed, batch.on_tree_proposed, {NoncesSent: "tree proposed"})
_on(NoncesSent, NoncesIn, batch.on_nonces, {TreeSigned: "nonces aggregated"})
# Not with only its nonces out: a tree that lacks our part cannot be signed yet.
_on(
    Acked | TreeSigned,
    ForfeitsWanted,
    batch.on_forfeits_wanted,
    {SignaturesSent: "forfeits wanted"},
)
_on(SignaturesSent, BatchFinalized, batch.on_batch_finalized, _OVER)
_on(Waiting, ParkDue, attempts.on_park_due)
_on(
    _Unsigned | SignaturesSent | Waiting | Confirmed,
    TxNews,
    attempts.on_tx_news,
    {Confirmed: "commitment confirmed"},
)

# Trouble in a session.
_on(InSession | Waiting | Confirmed, Package, registration.on_late_package)
_on(Queued | InBatch, Registered, batch.on_registered)
_on(Registering, RegisterDue, registration.on_register_due)
_on(Registering, Rejected, registration.on_rejected, _ABORTS)
_on(Registering, Repriced, registration.on_relisted, _ABORTS)
_on(_Offering, DeadlinePassed, registration.on_unserved, _ABORTS)
_on(_Offering, Restarted, batch.on_restart, _AGAIN | _WAITS)
_on(Assembling | InSession | Waiting | Confirmed, Waiver, batch.on_waiver)
_on(Signing, TimePassed, batch.note_exposure)
_on(Signing, BatchFinalized, batch.on_batch_finalized, _WAITS)
_on(Acked, BatchFailed, batch.on_batch_failed, _AGAIN | _ABORTS)
_on(NoncesSent | TreeSigned, BatchFailed, batch.on_batch_failed, _ABORTS)
_on(Signing, DeadlinePassed, batch.on_stalled, _ABORTS)
_on(Signing, Restarted, batch.on_restart, _ABORTS)
_on(_Unsigned, StreamEnded, batch.on_stream_ended, _ABORTS)
_on(_Unsigned, CallFailed, endings.on_call_failed, _ABORTS)
_on(_Unsigned, CheckFailed | Crashing, endings.on_fault, _ABORTS)

# Once its signatures are out, no trouble frees the coins.
_on(SignaturesSent, BatchFailed, batch.on_batch_failed, _OVER)
_on(SignaturesSent, DeadlinePassed, batch.on_stalled, _OVER)
_on(SignaturesSent, Restarted, batch.on_restart, _OVER)
_on(SignaturesSent, StreamEnded, batch.on_stream_ended, _OVER)
_on(SignaturesSent, CallFailed, endings.on_call_failed, _OVER)
_on(SignaturesSent, CheckFailed | Crashing, endings.on_fault, _OVER)
_on(Waiting, AskDue, attempts.ask)
_on(Waiting, Restarted, attempts.on_restart)
_on(Waiting, Hurried, attempts.on_hurried)
_on(Waiting, NewOutputs, attempts.on_new_outputs)
_on(Waiting, Unaffordable, attempts.on_unaffordable)
_on(Waiting, Standing, attempts.on_standing, {**_AGAIN, Failed: "no commitment can confirm"})
_on(Confirmed, Undone, attempts.on_undone, {Waiting: "reorg"})
_on(Confirmed, Crashing, attempts.on_missed_news)

# Ending with nothing signed. Only a round from a backup waits in that state.
_on(Waiting, AskFailed, endings.on_ask_failed, _WITHDRAWS)
_on(Assembling | Waiting | Withdrawing, CheckFailed | Crashing, endings.on_fault, _WITHDRAWS)
_on(Withdrawing, Restarted, batch.on_restart, {Waiting: "it came with a backup"})
_on(Withdrawing, HungUp, endings.on_hung_up, {Failed: "intent deleted"})
_on(
    Assembling | Registering | Waiting | Withdrawing,
    Abandon,
    endings.on_abandon,
    {Failed: "cancelled"},
)

_SessionNews = (
    Listening
    | Registered
    | Rejected
    | Repriced
    | BatchStarted
    | TreeProposed
    | NoncesIn
    | ForfeitsWanted
    | BatchFinalized
    | BatchFailed
    | StreamEnded
    | HungUp
)
_Mail = Package | Waiver | Standing | TxNews | Crashing | Abandon | NewOutputs | Unaffordable
_ALARMS = {
    Alarm.START: StartDue,
    Alarm.REGISTER: RegisterDue,
    Alarm.DEADLINE: DeadlinePassed,
    Alarm.PARK: ParkDue,
    Alarm.ASK: AskDue,
}

# Another batch's, or too late. Outputs never change under an intent that is on offer.
MACHINE.ignore(_SessionNews | CallFailed | AskFailed | Standing | TxNews)
MACHINE.ignore(NewOutputs | Unaffordable | TimePassed | Restarted | Hurried)
MACHINE.ignore(StartDue | RegisterDue | DeadlinePassed | ParkDue | AskDue)


def event_of(round: Round, message: Record) -> object | None:
    """None for what needs no step, such as news of a session that is over."""
    match message:
        case messages.Heard(session, news) if isinstance(news, _SessionNews):
            return news if session == round.session else None
        case messages.Wake(alarm):
            return _ALARMS[alarm]()
        case Resume(restarted):
            return Restarted() if restarted else Hurried()
        case EffectFailed(messages.Ack() | messages.SendForfeits()):
            return None  # It may have arrived all the same, and if not the batch fails.
        case EffectFailed(messages.SessionEffect() as call, problem):
            if call.session != round.session:
                return None
            return HungUp() if isinstance(call, messages.HangUp) else CallFailed(problem)
        case EffectFailed(question, problem):
            return AskFailed(problem) if isinstance(question, messages.AskStanding) else None
    if isinstance(message, _Mail):
        return message
    raise Unexpected(message)
