"""Pure state machines: one table of transitions, which both runs and is drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from types import UnionType
from typing import Any, Generic, TypeVar, get_args

from arknode.actors.runtime.actor import Unexpected

State = TypeVar("State")
Facts = TypeVar("Facts")
Command = TypeVar("Command")
Rule = TypeVar("Rule", bound=Callable[..., Any])
Types = type | UnionType
"""One class, or several as `A | B`."""


@dataclass(frozen=True, slots=True)
class Diagram:
    """States go by their labels in dumps, in the order of a run that goes well."""

    kind: str
    title: str
    states: dict[str, str]
    """Each with its meaning."""
    starts: tuple[str, ...]
    ends: tuple[str, ...]
    rules: tuple[tuple[str, str, str], ...]
    """Sources with spaces between, their target, and when."""

    @property
    def edges(self) -> dict[tuple[str, str], str]:
        causes: dict[tuple[str, str], dict[str, None]] = {}
        for sources, target, when in self.rules:
            for source in sources.split():
                causes.setdefault((source, target), {})[when] = None
        return {edge: ", or ".join(whens) for edge, whens in causes.items()}


@dataclass(frozen=True, slots=True)
class Step(Generic[State, Command]):
    state: State
    commands: tuple[Command, ...] = ()
    """What the actor around the machine must do in the same turn, in this order."""


class Machine(Generic[State, Facts, Command]):
    """`advance(state, event, facts)` reads no clock, store, key or socket.

    A pair of phase and event that no rule names is an error, and so is a move that its rule does
    not declare. So the diagram cannot drift from the code.
    """

    def __init__(
        self,
        kind: str,
        title: str,
        phases: Mapping[type, tuple[str, str]],
        starts: Types,
        ends: Types,
        phase_of: Callable[[State], object] = lambda state: state,
    ) -> None:
        """`phases` gives each phase's label and meaning, and `phase_of` finds it in a state."""
        self.kind, self.title, self.phases = kind, title, phases
        self._starts, self._ends, self._phase_of = starts, ends, phase_of
        self.rules: dict[tuple[type, type], Callable[..., Step[State, Command]]] = {}
        self.moves: dict[tuple[type, type], dict[type, str]] = {}

    def on(
        self, phases: Types, events: Types, to: Mapping[Any, str] | None = None
    ) -> Callable[[Rule], Rule]:
        """Declare `rule(state, event, facts)`, with each other phase it can lead to, and when."""

        def declare(rule: Rule) -> Rule:
            for pair in product(_each(phases), _each(events)):
                if pair in self.rules:
                    raise TypeError(f"{pair[0].__name__} has two rules for {pair[1].__name__}")
                self.rules[pair] = rule
                self.moves[pair] = {p: when for p, when in (to or {}).items() if p is not pair[0]}
            return rule

        return declare

    def ignore(self, events: Types) -> None:
        """Late or repeated news, in every phase that has no rule for it yet."""
        for phase, event in product(self.phases, _each(events)):
            if (phase, event) not in self.rules:
                self.on(phase, event)(_stay)

    def advance(self, state: State, event: object, facts: Facts) -> Step[State, Command]:
        pair = type(self._phase_of(state)), type(event)
        if pair not in self.rules:
            raise Unexpected(event)
        step = self.rules[pair](state, event, facts)
        reached = type(self._phase_of(step.state))
        if reached is not pair[0] and reached not in self.moves[pair]:
            names = (each.__name__ for each in (*pair, reached))
            raise RuntimeError("no rule leads from {} by {} to {}".format(*names))
        return step

    def label(self, state: State) -> str:
        return self.phases[type(self._phase_of(state))][0]

    @property
    def diagram(self) -> Diagram:
        labels = {phase: label for phase, (label, _) in self.phases.items()}
        rules = tuple(
            (labels[source], labels[target], when)
            for source in self.phases
            for (phase, _), moves in self.moves.items()
            if phase is source
            for target, when in moves.items()
        )
        starts, ends = (tuple(labels[p] for p in _each(at)) for at in (self._starts, self._ends))
        return Diagram(self.kind, self.title, dict(self.phases.values()), starts, ends, rules)


def _each(types: Types) -> Iterator[type]:
    yield from get_args(types) or (types,)


def _stay(state: State, event: object, facts: object) -> Step[State, Any]:
    return Step(state)
