"""Which time to go by, when the host, the chain and the operator may each be wrong."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.chain import Block, Header
from arknode.messages.runtime import Problem
from arknode.messages.timing import Timing
from arknode.protocol.delay import DAY

HOUR = 3600
TOLERANCE = 300
"""Two clocks that differ by no more agree."""
STALE_TIP = 3 * HOUR
"""At ten minutes a block, one gap in 65 million is longer."""
_RECENT_TIP = 2 * HOUR
_BLOCK_TIME_SLACK = HOUR
"""How long before its block a batch may be dated. No exit starts in the life that this hides, so
it must be a small part of the critical window."""
_LONGEST_PAUSE = 31 * DAY
"""After a longer one every coin has expired, so to wait for the chain's word costs nothing."""


@dataclass(frozen=True, slots=True)
class Readings:
    """Of one moment."""

    own: float
    """The node's clock, which has ignored any step of the host's."""
    host: float
    operator: float | None
    tip: Header | None
    """None if the chain source does not answer."""
    just_mined: bool = False
    """The tip appeared while the node watched, and not in a run of old blocks."""


def fits(time: float, tip: Header) -> bool:
    """Whether this could be the best block at that time."""
    return tip.median_time - TOLERANCE <= time <= tip.block.time + STALE_TIP


def agree(one: float, other: float | None) -> bool:
    return other is not None and abs(one - other) <= TOLERANCE


def true_time(seen: Readings, may_go_back: bool = True) -> float:
    """The host's time unless the chain speaks against it. The operator alone moves nothing.

    An old tip means a fast clock or a source that has stopped, so it needs a second witness.
    """
    own, host, operator, tip = seen.own, seen.host, seen.operator, seen.tip
    seconded = agree(host, operator) and abs(host - own) <= _LONGEST_PAUSE
    if tip is None:
        return host if seconded and host > own else own
    if fits(host, tip):
        outvoted = fits(own, tip) and agree(own, operator) and not agree(host, operator)
        return own if outvoted else host
    if host >= tip.median_time and (seconded or (agree(host, operator) and not fits(own, tip))):
        return host
    witness = operator if operator and fits(operator, tip) else None
    if fits(own, tip):
        return max(own, witness or own)
    if own < tip.median_time:
        return witness or max(tip.block.time, tip.median_time)
    if may_go_back and witness and witness <= tip.block.time + _RECENT_TIP:
        return witness
    if may_go_back and operator is None and seen.just_mined:
        return max(tip.block.time, tip.median_time)
    return own


def batch_start(seen_at: int, block: Block | None) -> int:
    """When a batch began to age. Once it is in a block, no clock can put that after the block.

    Nor long before: a commitment that was held back for a week would seem to pay expired coins.
    """
    if block is None:
        return seen_at
    return max(block.time - _BLOCK_TIME_SLACK, min(seen_at, block.time))


def clock_problem(timing: Timing) -> Problem | None:
    """The node has overruled the host's clock."""
    if abs(timing.host_lead) <= TOLERANCE:
        return None
    return Problem(
        "clock_wrong",
        f"this machine's clock is {_apart(timing.host_lead)} the network's, so the node goes by "
        "the chain's time: set the clock, and keep it set with NTP",
    )


def operator_doubt(timing: Timing) -> Problem | None:
    if abs(timing.operator_lead) <= TOLERANCE or abs(timing.host_lead) > TOLERANCE:
        return None
    return Problem(
        "clock_differs",
        f"this machine's clock is {_apart(-timing.operator_lead)} the operator's, and the chain "
        "does not show it to be wrong: set the clock, or if it is right tell the operator",
    )


def tip_problem(timing: Timing, height: int) -> Problem | None:
    if timing.tip_age <= STALE_TIP:
        return None
    return Problem(
        "chain_stale",
        f"the chain source's best block, {height}, is {_span(timing.tip_age)} old, so deposits "
        "and exits stand still: bring the source up to date, or name another in arknode.toml and "
        "restart. If that block is the newest, set this machine's clock",
    )


def _apart(lead: int) -> str:
    return f"{_span(abs(lead))} {'ahead of' if lead > 0 else 'behind'}"


def _span(seconds: int) -> str:
    if seconds < 2 * HOUR:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / HOUR:.0f} hours" if seconds < 2 * DAY else f"{seconds / DAY:.0f} days"
