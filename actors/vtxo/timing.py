"""When a VTXO asks for a refresh, when it gives up and exits, and when it must next wake."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.expiry import Urgency, can_exit_in_time, deadlines, urgency
from arknode.actors.runtime.retry import backoff
from arknode.messages.coins import Coin, Expired, Live, PendingForfeit, Spending
from arknode.messages.vtxo import Release

GRACE = BLOCK
"""How long a claim inside the critical window has to reach the operator."""
LEAST_PATIENCE = 120
"""An exit is dear, so however near the deadline is, seconds of trouble never start one."""
REMINDER_INTERVAL = 36 * BLOCK
_PROMPT_TRIES, _SLOWEST_RETRY = 6, 144 * BLOCK
_RECOVERY = backoff(BLOCK, _SLOWEST_RETRY)


def give_up_at(coin: Coin) -> int:
    """Refreshes get a third of the time that an exit could spare when they began to fail."""
    vtxo, since = coin.vtxo, coin.unserved_since
    return since + max(LEAST_PATIENCE, (vtxo.expires_at - vtxo.depth * BLOCK - since) // 3)


def turned_away(coin: Coin, release: Release, now: int, policy: Policy) -> Coin:
    """The coin after a refresh that failed or was put off. Being put off is no further failure."""
    asked_in_time = now <= max(coin.refresh_failed_at, coin.refresh_after) + _recent(policy)
    failures = coin.refresh_failures
    if not release.retry_at:
        failures += 1
    elif urgency(coin.vtxo, now, policy) is not Urgency.FINE:
        failures = max(failures, 1)
    return replace(
        coin,
        refresh_failures=failures,
        refresh_failed_at=now,
        refresh_after=min(release.retry_at, now + _SLOWEST_RETRY),
        unserved_since=coin.unserved_since if asked_in_time else now,
    )


def redated(coin: Coin, expires_at: int, now: int, policy: Policy) -> Coin:
    """Its waits move with its expiry, so that they too are counted in blocks."""
    vtxo = replace(coin.vtxo, expires_at=max(expires_at, coin.vtxo.created_at), counts_blocks=True)
    shift, state = min(0, vtxo.expires_at - coin.vtxo.expires_at), coin.state
    if isinstance(state, PendingForfeit | Spending):
        state = replace(state, since=state.since + shift)
    if coin.refresh_failed_at:
        after, since = retry_at(coin, now, policy) + shift, coin.unserved_since + shift
        coin = replace(coin, refresh_after=max(1, after), unserved_since=since)
    return replace(coin, vtxo=vtxo, state=state)


def retry_at(coin: Coin, now: int, policy: Policy) -> int:
    """When the next automatic refresh may be asked for. No wait runs past a time to decide."""
    if not (coin.refresh_failures or coin.refresh_after):
        return 0
    times = deadlines(coin.vtxo, policy)
    decisions = (give_up_at(coin), times.critical_at) if times else ()
    wanted = coin.refresh_after or coin.refresh_failed_at + _backoff(coin, now, policy)
    return min((wanted, *(at for at in decisions if at > coin.refresh_failed_at)))


def _backoff(coin: Coin, now: int, policy: Policy) -> int:
    level = urgency(coin.vtxo, now, policy)
    if level is Urgency.EXPIRED:  # No deadline is left, and some coins can never be refreshed.
        return int(_RECOVERY.delay(1 + max(0, coin.refresh_failures - _PROMPT_TRIES)))
    return BLOCK * (1 if level is Urgency.CRITICAL else policy.refresh_retry_blocks)


def _recent(policy: Policy) -> int:
    return (policy.refresh_retry_blocks + 1) * BLOCK


def may_ask(coin: Coin, now: int, policy: Policy) -> bool:
    return now >= retry_at(coin, now, policy)


def can_exit(coin: Coin, now: int) -> bool:
    vtxo = coin.vtxo
    return not coin.exit_barred and not vtxo.unconfirmed and can_exit_in_time(vtxo, now)


def must_exit(coin: Coin, now: int, policy: Policy) -> bool:
    """Only once cooperation has had its time and has just failed again.

    An old failure says nothing of the operator today.
    """
    hopeless = coin.refresh_failed_at >= max(give_up_at(coin), now - _recent(policy))
    return bool(coin.refresh_failures) and hopeless and can_exit(coin, now)


def overstayed(coin: Coin, claim: PendingForfeit | Spending, now: int) -> bool:
    return not claim.engaged and now >= claim.since + GRACE and can_exit(coin, now)


def reminder_at(coin: Coin, policy: Policy) -> int | None:
    """When a coin outside the balance next tells of its expiry, which may move meanwhile."""
    times = deadlines(coin.vtxo, policy)
    assert times, "its expiry comes from its ancestry"
    if coin.reminded_left is None:
        return times.refresh_at
    if coin.reminded_left <= 0:
        return None
    last = times.expires_at - coin.reminded_left
    boundary = times.critical_at if last < times.critical_at else times.expires_at
    return min(last + REMINDER_INTERVAL, boundary)


def next_wake(coin: Coin, now: int, policy: Policy) -> int | None:
    """The earliest time at which time alone could change its state."""
    times = deadlines(coin.vtxo, policy)
    if times is None:
        return None
    level = times.urgency(now)
    if not coin.vtxo.lock.in_balance:
        is_current = isinstance(coin.state, Expired) == (level is Urgency.EXPIRED)
        return reminder_at(coin, policy) if is_current else now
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
