"""Asking a signer outside the node whether it is there, so that `health` knows before work does."""

from __future__ import annotations

from arknode.actors.books import ledger
from arknode.actors.effects.environment import Environment
from arknode.actors.flow import Flow, PolicyActor, Rank
from arknode.actors.policy import Custody
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.runtime import EffectFailed, Started
from arknode.messages.signing import SIGNING, Probe, ProbeDue, SignerState

PROBE_SECONDS = 30


class SignerWatch(PolicyActor):
    kind = SIGNING
    rank = Rank.KEEPER
    singleton = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Away" if isinstance(state, SignerState) and state.problem else "Ready"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Started() | ProbeDue() if self._policy.custody is Custody.SIGNER:
                turn.effect(Probe())
            case Started() | ProbeDue():
                if turn.state is not None:
                    turn.retire()
            case SignerState(problem) | EffectFailed(_, problem):
                if problem:
                    ledger.warn(turn, problem)
                if turn.state != SignerState(problem):
                    turn.become(SignerState(problem))
                turn.set_timer("probe", PROBE_SECONDS, ProbeDue())
            case _:
                raise Unexpected(message)
        return None


def _probe(env: Environment) -> SignerState:
    env.check_signer()
    return SignerState()


FLOW = Flow(
    actors=lambda policy: [SignerWatch(policy)],
    handlers=lambda env: {Probe: lambda effect, emit: _probe(env)},
)
