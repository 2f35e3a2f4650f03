"""Asking a chain source many questions, so that a failed one costs only its own answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from arknode.actors.effects.environment import Environment
from arknode.actors.ports import Chain, NoFeeEstimate
from arknode.messages.chain import Block
from arknode.messages.errors import RateLimited, Unreachable
from arknode.messages.runtime import Problem
from arknode.protocol.block import BlockContents

T = TypeVar("T")

MAX_FAILURES = 5
"""In a row. Each may have cost a timeout, so the source is then taken to be down."""
_NAME_A_RATE = "name one with --fee-rate, or set fallback_fee_rate under [policy]"


class Questions:
    """Those of one pass on one topic, which names them when some go unanswered.

    Where they come in the same order each time, pass the `chain`: while it still gives its tip,
    a few that always fail do not keep the rest from being asked.
    """

    def __init__(self, topic: str, chain: Chain | None = None) -> None:
        self._topic, self._chain = topic, chain
        self._first: Problem | None = None
        self._in_a_row = 0
        self._wait = 0.0
        self.failures = 0

    @property
    def given_up(self) -> bool:
        return self._in_a_row >= MAX_FAILURES or bool(self._wait)

    def ask(self, question: Callable[[], T], otherwise: T) -> T:
        """Its answer; or `otherwise`, which must claim nothing new."""
        if self.given_up:
            self.failures += 1
            return otherwise
        try:
            answer = question()
        except Unreachable as error:
            self._first = self._first or Problem.of(error)
            self._wait = error.retry_after if isinstance(error, RateLimited) else 0.0
            self._in_a_row += 1
            self.failures += 1
            if self._chain and self._in_a_row == MAX_FAILURES:
                with suppress(Unreachable):
                    self._chain.tip()
                    self._in_a_row = 0
            return otherwise
        self._in_a_row = 0
        return answer

    @property
    def problem(self) -> Problem | None:
        if self._first is None:
            return None
        message = f"could not learn about {self._topic}: {self._first.message}"
        return replace(self._first, message=message, retry_after=self._wait)


def in_parts(chain: Chain, scripts: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    """What makes one question each, for whichever source is answering at the time."""
    for at, script in enumerate(scripts):
        if chain.asks_in_bulk():
            yield scripts[at:]
            return
        yield (script,)


def block_at(chain: Chain, height: int) -> Block:
    header = chain.header(height)
    if header is None:  # A source that lags is no evidence of a reorg.
        message = f"the chain source is behind: it does not have block {height} yet"
        raise Unreachable(message, "chain_unreachable")
    return header.block


def blocks_back_to(
    chain: Chain, top: Block, last: Block, depth: int
) -> list[tuple[int, BlockContents]]:
    """With their heights, the blocks from `top` down to the one after `last`.

    If a reorg has replaced `last`, they go on to `depth` blocks below it. Each names the one
    before, so they are of one chain whatever the source does meanwhile.
    """
    block_hash, height, found = top.hash, top.height, []
    while block_hash != last.hash and height > max(0, last.height - depth):
        found.append((height, contents := chain.contents(block_hash)))
        block_hash, height = contents.previous, height - 1
    return found


def no_fee_rate() -> NoFeeEstimate:
    return NoFeeEstimate(f"the chain source gave no fee rate: try again, {_NAME_A_RATE}")


def fee_rates(env: Environment, *targets: int) -> tuple[Sequence[float | None], Problem | None]:
    """The estimates; or why there are none, with the configured rate if the user gave one."""
    try:
        return env.chain.fee_rates(*targets), None
    except (NoFeeEstimate, Unreachable) as error:
        fallback, problem = float(env.policy.fallback_fee_rate), Problem.of(error)
    if fallback:
        advice = f"fallback_fee_rate, {fallback:g} sat/vB, is used"
    else:
        advice = f"for want of a fee rate, {_NAME_A_RATE}"
    problem = replace(problem, message=f"{problem.message}; {advice}")
    return [fallback or None] * len(targets), problem
