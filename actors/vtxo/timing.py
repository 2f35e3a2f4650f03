"""When a VTXO asks for a refresh, when it gives up and exits, and when it must next wake."""

from __future__ import annotations

from arknode.actors.expiry import Urgency, can_exit_in_time, deadlines, urgency
from arknode.actors.policy import BLOCK, Policy
from arknode.messages.coins import Coin, Expired, Live, PendingForfeit, Spending

GRACE = BLOCK
"""How long a claim inside the critical window has to reach the operator."""
_PROMPT_TRIES, _SLOWEST_RETRY = 6, 144 * BLOCK


def retry_at(coin: Coin, now: int, policy: Policy) -> int:
    """When the next automatic refresh may be asked for."""
    if not coin.refresh_failures:
        return 0
    level = urgency(coin.vtxo, now, policy)
    if level is Urgency.EXPIRED:  # No deadline is left, and some coins can never be refreshed.
        doublings = min(max(0, coin.refresh_failures - _PROMPT_TRIES), 8)
        return coin.refresh_failed_at + min(BLOCK << doublings, _SLOWEST_RETRY)
    blocks = 1 if level is Urgency.CRITICAL else policy.refresh_retry_blocks
    return coin.refresh_failed_at + blocks * BLOCK


def may_ask(coin: Coin, now: int, policy: Policy) -> bool:
    return now >= retry_at(coin, now, policy)


def can_exit(coin: Coin, now: int) -> bool:
    vtxo = coin.vtxo
    return not coin.exit_barred and not vtxo.unconfirmed and can_exit_in_time(vtxo, now)


def must_exit(coin: Coin, now: int, policy: Policy) -> bool:
    """Only once cooperation has just failed: an old failure says nothing of the operator today."""
    recent = now - coin.refresh_failed_at <= (policy.refresh_retry_blocks + 1) * BLOCK
    return bool(coin.refresh_failures) and recent and can_exit(coin, now)


def overstayed(coin: Coin, claim: PendingForfeit | Spending, now: int) -> bool:
    return not claim.engaged and now >= claim.since + GRACE and can_exit(coin, now)


def next_wake(coin: Coin, now: int, policy: Policy) -> int | None:
    """The earliest time at which time alone could change its state."""
    times = deadlines(coin.vtxo, policy)
    if times is None:
        return None
    level = times.urgency(now)
    match coin.state:
        case Live():
            if level is Urgency.EXPIRED or (
                level is Urgency.CRITICAL and must_exit(coin, now, policy)
            ):
                return now
            boundary = times.expires_at if level is Urgency.CRITICAL else times.critical_at
            return min(boundary, max(times.refresh_at, retry_at(coin, now, policy)))
        case Expired():
            return retry_at(coin, now, policy) if level is Urgency.EXPIRED else now
        case PendingForfeit(engaged=False) | Spending(engaged=False) as claim:
            at = max(times.critical_at, claim.since + GRACE, now)
            return at if at < times.expires_at and can_exit(coin, at) else None
    return None
