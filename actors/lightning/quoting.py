"""How either kind of swap begins: asking every solver, and keeping the best valid quote."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from arknode.actors.lightning.steps import Close, Facts, Next, Opened, SetWake
from arknode.actors.machine import Step
from arknode.messages.lightning import Failed, GetQuote, QuoteAnswered, Quoting, Swap
from arknode.messages.runtime import Problem

PATIENCE = 40
"""Seconds for which the first valid quote is awaited."""
GRACE = 5
"""And after it, a better one."""


def begin(swap: Swap, _: Opened, facts: Facts) -> Next:
    return Step(swap, (*(GetQuote(swap.id, ask) for ask in swap.asks), SetWake(PATIENCE)))


def hear(swap: Swap, event: object, facts: Facts, accept: Callable[[Swap, Facts], Next]) -> Next:
    """Any event but an answer means that time is up. `accept` goes on with the best offer."""
    phase = swap.phase
    assert isinstance(phase, Quoting)
    if isinstance(event, QuoteAnswered):
        heard, key = _noted(swap, phase, event), event.ask.solver.key
        if set(phase.waiting) - {key}:
            return Step(heard, (SetWake(GRACE),) if heard.offer and not swap.offer else ())
        swap = heard
    if swap.offer:
        return accept(swap, facts)
    return decline(swap, _why_none(swap))


def decline(swap: Swap, problem: Problem) -> Next:
    return Step(replace(swap, phase=Failed(problem), offer=None), (Close(),))


def _noted(swap: Swap, phase: Quoting, answer: QuoteAnswered) -> Swap:
    solver, problems = answer.ask.solver, phase.problems
    if problem := answer.problem:
        problems += (Problem(problem.code, f"solver {solver.name}: {problem.message}"),)
    offers = (offer for offer in (swap.offer, answer.offer) if offer)
    return replace(
        swap,
        asks=tuple(answer.ask if ask.solver == solver else ask for ask in swap.asks),
        offer=min(offers, key=lambda offer: offer.fee, default=None),
        phase=Quoting(tuple(key for key in phase.waiting if key != solver.key), problems),
    )


def _why_none(swap: Swap) -> Problem:
    assert isinstance(swap.phase, Quoting)
    silent = (ask.solver.name for ask in swap.asks if ask.solver.key in swap.phase.waiting)
    late = (Problem("unreachable", f"solver {name} gave no quote in time") for name in silent)
    problems = sorted((*swap.phase.problems, *late), key=lambda problem: problem.is_outage)
    return Problem(problems[0].code, "; ".join(problem.message for problem in problems))
