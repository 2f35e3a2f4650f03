"""The steps that several transitions of an offboard share. Pure, as the machine is."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.machine import Step
from arknode.actors.offboard import commands as do
from arknode.actors.offboard.commands import Command, Facts
from arknode.actors.runtime.retry import quadratic
from arknode.messages import offboard as wire
from arknode.messages.actions import Status
from arknode.messages.coins import AUTO, UnilateralExit
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import Cause
from arknode.messages.offboard import (
    Asking,
    Attempt,
    Broadcasting,
    Checkpoint,
    Confirming,
    Failed,
    Phase,
    Preparing,
    Registering,
    Settled,
    Signing,
    Voiding,
    Wake,
)
from arknode.messages.runtime import Problem
from arknode.messages.scanner import TxNews
from arknode.messages.vtxo import (
    Amend,
    ForfeitConfirmed,
    Release,
    ReserveForfeit,
    SpentElsewhere,
)

POLL_SECONDS = 30
"""Also outlasts an operator's session, so that the next prepare starts afresh."""
MAX_PAUSE_SECONDS = 3600

_AFTER_ERRORS = quadratic(MAX_PAUSE_SECONDS)
_LEFT = Problem(Cause.INPUTS_GONE, "its coins have left the wallet another way")
EXIT_ADVICE = "if this lasts, exit the coins"
WAITS_FOR: dict[type, str] = {
    Registering: "the operator to register the split",
    Preparing: "the operator to prepare the offboard",
    Signing: "the operator to sign the offboard",
    Broadcasting: "the chain to take the offboard transaction",
    Confirming: "the offboard transaction to confirm",
    Voiding: "a refresh of its coins, which voids its forfeits",
}
RUN_STEP = do.Continue(Wake())

Next = Step[Checkpoint, Command]


def enter(state: Checkpoint, phase: Phase, *first: Command) -> Next:
    return Step(replace(state, phase=phase), (*first, do.Park(), RUN_STEP))


def if_held(state: Checkpoint, facts: Facts, step: wire.StepEffect) -> Next:
    return Step(state, (step,)) if facts.held else inputs_gone(state, facts)


def park(
    state: Checkpoint, problem: Problem | None, *first: Command, seconds: float = POLL_SECONDS
) -> Next:
    waiting_for = WAITS_FOR[type(state.phase)]
    return Step(state, (*first, do.WakeIn(seconds), do.Park(waiting_for, problem)))


def retry_later(state: Checkpoint, problem: Problem) -> Next:
    """After an error that is no rejection."""
    if not isinstance(state.phase, Asking):
        return park(state, problem)
    phase = replace(state.phase, errors=state.phase.errors + 1)
    return park(replace(state, phase=phase), problem, seconds=_AFTER_ERRORS.delay(phase.errors))


def adopt(state: Checkpoint, attempt: Attempt, facts: Facts) -> Next:
    return enter(state, Confirming(attempt.txid, int(facts.now)), *commit_to(attempt, facts))


def commit_to(attempt: Attempt, facts: Facts) -> list[Command]:
    revive = [do.Revive(attempt)] if facts.action.status is Status.FAILED else []
    return [*revive, do.Commit(attempt)]


def publish(attempt: Attempt) -> wire.Publish:
    return wire.Publish(attempt.txid, attempt.raw if attempt.signed else b"")


def settle(state: Checkpoint, facts: Facts) -> Next:
    """The inputs go before the operation ends, since its end frees whatever it still locks."""
    txid, forfeited, written_off, spend = state.attempt.txid, 0, state.written_off, []
    for coin in facts.held:  # One that an exit swept is in the books already.
        at = (coin.vtxo.outpoint,)
        if coin.holder == state.action or isinstance(coin.state, UnilateralExit):
            spend.append(do.TellCoins(at, ForfeitConfirmed(txid, waived=True), whole=True))
            forfeited += coin.vtxo.amount
        else:
            spend.append(do.TellCoins(at, SpentElsewhere(txid), whole=True))
            written_off += coin.vtxo.amount
    state = replace(state, phase=Settled(txid), written_off=written_off)
    return Step(state, (*spend, do.Succeed(forfeited + written_off)))


def no_new_attempt(state: Checkpoint, problem: Problem) -> Next:
    """And nothing shows that the inputs are unspent."""
    if state.remembered:
        signed = f"forfeits are out for {state.remembered[-1]}, so the coins stay locked"
        problem = with_advice(problem, f"{signed}; {EXIT_ADVICE}")
        return park(state, problem, do.Warn(problem))
    if not state.attempts:
        return fail(state, problem)
    dispute = Dispute(DisputeCause.OFFBOARD_LOST)  # Ours to exit, but never offered in a payment.
    mark = do.TellCoins(state.order.inputs, Amend(dispute=dispute), whole=False)
    return fail(state, with_advice(problem, str(dispute)), mark)


def void(state: Checkpoint, refusal: Problem, facts: Facts) -> Next:
    """A payment to ourselves would not do: on chain a forfeit could still beat its checkpoint."""
    staying = (coin for coin in facts.held if not isinstance(coin.state, UnilateralExit))
    ours = tuple(coin.vtxo.outpoint for coin in staying if coin.holder in ("", state.action))
    if not ours:
        return no_new_attempt(state, refusal)
    return park(replace(state, phase=Voiding(refusal)), refusal, do.RefreshCoins(ours))


def take_back(state: Checkpoint, facts: Facts) -> tuple[Command, ...]:
    """Lock the inputs that a refresh has let go, but for expired ones, and follow the others."""
    free = (coin.vtxo for coin in facts.held if not coin.holder)
    alive = tuple(vtxo.outpoint for vtxo in free if not 0 < vtxo.expires_at <= facts.now)
    others = sorted({coin.holder for coin in facts.held} - {"", AUTO, state.action})
    lock = do.TellCoins(alive, ReserveForfeit(state.action), whole=False)
    return lock, do.AwaitEnd(tuple(others))


def inputs_gone(state: Checkpoint, facts: Facts, problem: Problem = _LEFT) -> Next:
    """To fail is to say that it is safe to pay again, which no reorg may take back."""
    if facts.may_return and state.remembered:
        waiting = do.Park("the batch that took its coins to be final", problem)
        return Step(state, (do.WakeIn(POLL_SECONDS), waiting))
    return fail(state, problem)


def fail(state: Checkpoint, problem: Problem, *then: Command) -> Next:
    return Step(replace(state, phase=Failed()), (do.Fail(problem), unlock(state), *then))


def unlock(state: Checkpoint) -> Command:
    return do.TellCoins((*state.order.inputs, *state.change), Release(state.action), whole=False)


def with_news(state: Checkpoint, news: TxNews) -> tuple[Checkpoint, Attempt | None]:
    if (known := state.find(news.txid)) is None:
        return state, None
    told = replace(known, fate=news.fate, block=news.block)
    return with_attempt(state, told), told


def with_attempt(state: Checkpoint, attempt: Attempt) -> Checkpoint:
    attempts = {each.txid: each for each in (*state.attempts, attempt)}
    return replace(state, attempts=tuple(attempts.values()))


def with_advice(problem: Problem, advice: str) -> Problem:
    return Problem(problem.code, f"{problem.message}; {advice}")
