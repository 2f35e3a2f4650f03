"""When a VTXO falls due, turns critical and expires."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.actors.policy import BLOCK, Policy
from arknode.messages.coins import Coin, ExitTrigger, Hold, UnilateralExit, Vtxo

_LAST_RESORT_BLOCKS = 6


class Urgency(enum.IntEnum):
    FINE = 0
    DUE = 1
    CRITICAL = 2
    EXPIRED = 3


@dataclass(frozen=True, slots=True)
class Deadlines:
    refresh_at: int
    critical_at: int
    expires_at: int

    def urgency(self, now: int) -> Urgency:
        if now >= self.expires_at:
            return Urgency.EXPIRED
        if now >= self.critical_at:
            return Urgency.CRITICAL
        return Urgency.DUE if now >= self.refresh_at else Urgency.FINE


def thresholds(depth: int, policy: Policy) -> tuple[int, int]:
    """Blocks before expiry at which a coin is critical, and at which it is due."""
    critical = max(policy.critical_blocks, policy.blocks_per_exit_step * depth)
    earliest = critical + policy.refresh_margin_blocks
    refresh = max(policy.refresh_blocks, earliest)
    if earliest <= policy.free_refresh_blocks < refresh:
        refresh = policy.free_refresh_blocks
    return critical, refresh


def is_short_lived(vtxo: Vtxo, policy: Policy) -> bool:
    """Whether even a coin fresh from such a batch would soon be due, and so pay fees for ever."""
    depth = 1 if vtxo.preconfirmed else vtxo.depth
    blocks = thresholds(depth, policy)[1] + policy.refresh_margin_blocks
    return vtxo.lock.in_balance and 0 < vtxo.lifetime <= blocks * BLOCK


def deadlines(vtxo: Vtxo, policy: Policy) -> Deadlines | None:
    """None if the expiry is unknown, in which case time does nothing to the coin."""
    expiry = vtxo.expires_at
    if not vtxo.lock.in_balance:  # It is due twice as early, since two parties have to act.
        critical, due = (blocks * BLOCK for blocks in thresholds(vtxo.depth, policy))
        critical, due = min(critical, vtxo.lifetime // 4), min(2 * due, vtxo.lifetime // 2)
        return Deadlines(expiry - due, expiry - critical, expiry)
    if vtxo.swept:
        return Deadlines(0, 0, 0)
    if expiry == 0 or expiry < vtxo.created_at:
        return None
    critical, refresh = (blocks * BLOCK for blocks in thresholds(vtxo.depth, policy))
    if is_short_lived(vtxo, policy):
        critical, refresh = vtxo.lifetime // 4, vtxo.lifetime // 2
    return Deadlines(
        0 if vtxo.depth >= policy.max_depth else expiry - refresh, expiry - critical, expiry
    )


def urgency(vtxo: Vtxo, now: int, policy: Policy) -> Urgency:
    times = deadlines(vtxo, policy)
    return times.urgency(now) if times else Urgency.FINE


def can_exit_in_time(vtxo: Vtxo, now: int) -> bool:
    """Each transaction of the path needs a block of its own.

    But each one that confirms starts the operator's delay afresh, so as a last resort a deeper
    coin needs only the top of each batch in a block before the operator's sweep.
    """
    last_resort = vtxo.expires_at - (len(vtxo.commitments) + _LAST_RESORT_BLOCKS) * BLOCK
    return now + vtxo.depth * BLOCK < vtxo.expires_at or now >= last_resort


def exits_for_expiry(coin: Coin) -> bool:
    return isinstance(coin.state, UnilateralExit) and coin.state.trigger is ExitTrigger.EXPIRY


def is_wanted_back(coin: Coin, now: int, policy: Policy) -> bool:
    """It exits from under its holder soon, so one that can still wind up safely should begin."""
    soon = now + policy.refresh_retry_blocks * BLOCK
    stuck = isinstance(coin.state, Hold) and now >= coin.state.since + BLOCK
    return exits_for_expiry(coin) or (
        stuck and urgency(coin.vtxo, soon, policy) >= Urgency.CRITICAL
    )
