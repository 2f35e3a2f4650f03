"""Every transition of one request to the delegate.

Nothing can be taken back from a delegate, and it gives no receipt. So a request is stored before
it is sent, is sent again as the same bytes, and is remembered for as long as its coins last.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from arknode.actors.commands import Tell
from arknode.actors.machine import Machine, Step
from arknode.actors.runtime.retry import backoff
from arknode.messages.delegation import (
    DELEGATION,
    Accepted,
    AskSpent,
    Ended,
    FoundSpent,
    GraceOver,
    Mandate,
    Missed,
    RequestAccepted,
    RequestFailed,
    Sending,
    SendRequest,
    Signed,
    SignRequest,
    Superseded,
    TryAgain,
    Unsigned,
)
from arknode.messages.errors import Cause
from arknode.messages.receiver import RECEIVER, Hints
from arknode.messages.runtime import Effect, EffectFailed

RETRY = backoff(5, 1800)
LOOK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Alarm:
    event: TryAgain | GraceOver
    delay: float


@dataclass(frozen=True, slots=True)
class PutOffRefresh:
    seconds: int


Command = Effect | Tell | Alarm | PutOffRefresh
Next = Step[Mandate, Command]

MACHINE = Machine[Mandate, float, Command](
    "ark.delegation_request",
    "Request to a delegate",
    {
        Unsigned: ("unsigned", "composed, and waiting for the signer"),
        Sending: ("sending", "stored; the delegate may have it"),
        Accepted: ("accepted", "the delegate has said yes"),
        Superseded: ("superseded", "not counted on, though it could still be carried out"),
        Ended: ("ended", "one of its coins is gone, or it was never signed"),
    },
    starts=Unsigned,
    ends=Ended,
    phase_of=lambda mandate: mandate.phase,
)
on = MACHINE.on


@on(Unsigned, TryAgain)
def _sign(mandate: Mandate, _: TryAgain, now: float) -> Next:
    return Step(mandate, (SignRequest(mandate.id),))


@on(Unsigned, Signed, to={Sending: "signed"})
def _signed(mandate: Mandate, signed: Signed, now: float) -> Next:
    mandate = replace(mandate, proof_txid=signed.proof_txid, signatures=signed.signatures)
    commands: list[Command] = [SendRequest(mandate.id)]
    if mandate.grace_ends > mandate.valid_at:
        commands.append(Alarm(GraceOver(), max(0, mandate.grace_ends - 1 - now)))
    return Step(replace(mandate, phase=Sending(signed.body)), tuple(commands))


@on(Sending, TryAgain)
def _send(mandate: Mandate, _: TryAgain, now: float) -> Next:
    return Step(mandate, (SendRequest(mandate.id),))


@on(Sending, Accepted, to={Accepted: "the delegate says yes"})
def _accepted(mandate: Mandate, accepted: Accepted, now: float) -> Next:
    return Step(replace(mandate, phase=accepted), (Tell(DELEGATION, RequestAccepted(mandate.id)),))


@on(Unsigned | Sending, EffectFailed)
def _failed(mandate: Mandate, failure: EffectFailed, now: float) -> Next:
    """After a refusal it is superseded, and its coins go into another."""
    phase, problem = mandate.phase, failure.problem
    assert isinstance(phase, Unsigned | Sending)
    if isinstance(failure.effect, AskSpent):
        return Step(mandate)
    passing = problem.is_outage or problem.is_signers or problem.retry_after > 0
    tell = Tell(DELEGATION, RequestFailed(mandate.id, problem, for_good=not passing))
    if not (passing or problem.code == Cause.BUSY):
        return Step(mandate, (tell,))
    again = Alarm(TryAgain(), problem.retry_after or RETRY.delay(phase.tries + 1))
    mandate = replace(mandate, phase=replace(phase, tries=phase.tries + 1))
    return Step(mandate, (again, tell) if passing else (again,))


@on(Sending | Accepted, GraceOver)
def _look(mandate: Mandate, _: GraceOver, now: float) -> Next:
    """A node that has been off must not try to refresh coins that were renewed long ago."""
    return Step(mandate, (PutOffRefresh(LOOK_SECONDS), AskSpent(mandate.outpoints)))


@on(Sending | Accepted, FoundSpent)
def _looked(mandate: Mandate, found: FoundSpent, now: float) -> Next:
    if found.vtxos:
        return Step(mandate, (Tell(RECEIVER, Hints(found.vtxos)),))
    missed = [Tell(DELEGATION, Missed(mandate.outpoints))] if mandate.phase == Accepted() else []
    return Step(mandate, (PutOffRefresh(0), *missed))


@on(Sending | Accepted, Superseded, to={Superseded: "replaced, or refused"})
@on(Sending | Accepted | Superseded, Ended, to={Ended: "a coin is gone"})
def _set_aside(mandate: Mandate, phase: Superseded | Ended, now: float) -> Next:
    return Step(replace(mandate, phase=phase))


@on(Unsigned, Superseded | Ended, to={Ended: "no longer wanted"})
def _drop(mandate: Mandate, _: Superseded | Ended, now: float) -> Next:
    return Step(replace(mandate, phase=Ended()))


MACHINE.ignore(TryAgain | Signed | Accepted | EffectFailed | GraceOver | FoundSpent | Superseded)
