"""What the delegate's machine is told, and what it has its actor do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from arknode.actors import machine
from arknode.actors.policy import Policy
from arknode.messages.delegate_server import Delegate, OwnersBranch, Registered, Renewal, Verdict
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.delegation import Request
from arknode.protocol.tx import Tx


@dataclass(frozen=True, slots=True)
class Facts:
    now: float
    policy: Policy
    due: Callable[[], Iterator[Renewal]]
    renewal: Callable[[str], Renewal]
    request: Callable[[str], Request]
    is_signed_for: Callable[[str], bool]
    """Whether forfeits have been completed for that commitment."""


@dataclass(frozen=True, slots=True)
class Trouble:
    """The connection is lost, an effect failed, or the operator failed a check."""

    problem: Problem


@dataclass(frozen=True, slots=True)
class SetAlarm:
    seconds: float


@dataclass(frozen=True, slots=True)
class KeepBranches:
    commitment: Tx
    branches: dict[str, OwnersBranch]


Command = Effect | SetAlarm | KeepBranches | Registered | Verdict
Step = machine.Step[Delegate, Command]


def step(state: Delegate, *commands: Command) -> Step:
    return machine.Step(state, commands)
