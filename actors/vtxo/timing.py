"""A VTXO's deadline: when it asks for a refresh, recalls itself from a holder, exits, and wakes.

No flow keeps a deadline of its own. Whoever holds the coin, these times are what save it.
"""

from __future__ import annotations

from collections.abc import Iterable

from arknode.actors.policy import BLOCK, Custody, Policy
from arknode.actors.rules.expiry import Deadlines, Urgency, can_exit_in_time, deadlines, urgency
from arknode.actors.runtime.retry import backoff
from arknode.messages.coins import Coin, Expired, Forfeiting, Hold, Live, PendingForfeit, Vtxo
from arknode.messages.frozen import replace
from arknode.messages.vtxo import Redate, Release

GRACE = BLOCK
"""How long a claim inside the critical window has to reach the operator."""
LEAST_PATIENCE = 120
"""An exit is dear, so however near the deadline is, seconds of trouble never start one."""
EXPIRED_PATIENCE = 12 * BLOCK
"""An operator that is there sweeps at once, and one that is gone never does, so nothing presses."""
REMINDER_INTERVAL = 36 * BLOCK
_PROMPT_TRIES, _SLOWEST_RETRY = 6, 144 * BLOCK
_RECOVERY = backoff(BLOCK, _SLOWEST_RETRY)


def give_up_at(coin: Coin) -> int:
    """When refreshes that keep failing have had their time."""
    if coin.refresh_failed_at >= coin.vtxo.expires_at:
        return max(coin.unserved_since, coin.vtxo.expires_at) + EXPIRED_PATIENCE
    return _patience_ends(coin.vtxo, coin.unserved_since)


def _patience_ends(vtxo: Vtxo, since: int) -> int:
    """Cooperation gets a third of the time that an exit could spare when it began."""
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


def redated(coin: Coin, news: Redate, now: int, policy: Policy) -> Coin:
    """The waits of a coin that counts blocks move with its expiry, so that they count them too."""
    created_at = min(coin.vtxo.created_at, news.expires_at, now)
    vtxo = replace(
        coin.vtxo,
        created_at=created_at,
        expires_at=news.expires_at,
        counts_blocks=news.counts_blocks,
    )
    if not news.counts_blocks:
        return _as_of(replace(coin, vtxo=vtxo), now)
    shift, state = min(0, vtxo.expires_at - coin.vtxo.expires_at), coin.state
    if isinstance(state, Hold):
        state = replace(state, since=state.since + shift)
    critical_since, back_at = (at and at + shift for at in (coin.critical_since, coin.back_at))
    coin = replace(coin, critical_since=critical_since, back_at=back_at)
    if coin.refresh_failed_at:
        after, since = retry_at(coin, now, policy) + shift, coin.unserved_since + shift
        coin = replace(coin, refresh_after=max(1, after), unserved_since=since)
    return replace(coin, vtxo=vtxo, state=state)


def _as_of(coin: Coin, now: int) -> Coin:
    """What a fast clock recorded cannot have happened later than now."""
    state = coin.state
    return replace(
        coin,
        state=replace(state, since=min(state.since, now)) if isinstance(state, Hold) else state,
        refresh_failed_at=min(coin.refresh_failed_at, now),
        refresh_after=coin.refresh_after if coin.refresh_failed_at <= now else 0,
        unserved_since=min(coin.unserved_since, now),
        critical_since=coin.critical_since if coin.critical_since <= now else 0,
        back_at=min(coin.back_at, now),
    )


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
    if level is Urgency.EXPIRED and not can_exit(coin, now):  # Some can never be refreshed either.
        return int(_RECOVERY.delay(1 + max(0, coin.refresh_failures - _PROMPT_TRIES)))
    return BLOCK * (1 if level >= Urgency.CRITICAL else policy.refresh_retry_blocks)


def _recent(policy: Policy) -> int:
    return (policy.refresh_retry_blocks + 1) * BLOCK


def may_ask(coin: Coin, now: int, policy: Policy) -> bool:
    return now >= retry_at(coin, now, policy)


def can_exit(coin: Coin, now: int) -> bool:
    """Expiry only allows the operator to sweep. Until the chain shows that, an exit is good."""
    vtxo = coin.vtxo
    return not (coin.exit_barred or vtxo.unconfirmed or vtxo.swept) and can_exit_in_time(vtxo, now)


def must_exit(coin: Coin, now: int, policy: Policy) -> bool:
    """Only once cooperation has had its time and has just failed again.

    An old failure says nothing of the operator today. One that names a time to come back is there,
    and would sweep an expired coin from under its exit.
    """
    expiry = coin.vtxo.expires_at
    if now >= expiry and (coin.refresh_after or coin.refresh_failed_at < expiry):
        return False
    hopeless = coin.refresh_failed_at >= max(give_up_at(coin), now - _recent(policy))
    return bool(coin.refresh_failures) and hopeless and can_exit(coin, now)


def noticed(coin: Coin, now: int, late: bool) -> Coin:
    """A coin at its deadline, on waking. Time that the node spent away is nobody's wasted chance.

    A holder is excused only once, or a node that runs for a moment every hour would never exit.
    """
    hold = coin.state if isinstance(coin.state, Hold) else None
    if late and hold and coin.back_at <= hold.since:
        return replace(coin, critical_since=now, back_at=now)
    anew = not coin.critical_since or (late and not hold)
    return replace(coin, critical_since=now) if anew else coin


def as_change_of(coin: Coin, inputs: Iterable[Coin]) -> Coin:
    """Change expires with its inputs, so one payment after another must not restart the wait."""
    critical = (each for each in inputs if each.critical_since)
    first = min(critical, key=lambda each: each.critical_since, default=coin)
    return replace(
        coin,
        refresh_failures=first.refresh_failures,
        refresh_failed_at=first.refresh_failed_at,
        unserved_since=first.unserved_since,
        critical_since=first.critical_since,
    )


def exit_at(coin: Coin, hold: Hold, now: int) -> int:
    """When a critical or expired coin exits from under its holder, whatever that has signed.

    Each holder gets the patience that refreshes get. The last call is for them all together, so
    it stands however often the coin changes hands, and only a running batch may wait for it.
    """
    vtxo = coin.vtxo
    if now >= vtxo.expires_at:
        return max(hold.since, coin.back_at, vtxo.expires_at) + EXPIRED_PATIENCE
    last_call = _patience_ends(vtxo, _patience_ends(vtxo, coin.critical_since))
    if isinstance(hold, PendingForfeit) and hold.engaged:
        return last_call
    own = _patience_ends(vtxo, max(hold.since, coin.back_at))
    return max(coin.critical_since + LEAST_PATIENCE, min(own, last_call))


def must_recall(coin: Coin, hold: Hold, now: int) -> bool:
    """Of a holder that has signed nothing. One that took the coin expired costs it nothing."""
    return hold.since + GRACE <= now and hold.since < coin.vtxo.expires_at and not coin.vtxo.swept


def only_reminds(coin: Coin, policy: Policy) -> bool:
    """Only its flow can move a coin outside the balance, and a wallet with no key can move none."""
    keyless = policy.custody is Custody.NONE and isinstance(coin.state, Live | Expired)
    return keyless or not coin.vtxo.lock.in_balance


def reminder_at(coin: Coin, policy: Policy) -> int | None:
    """When such a coin next tells of its expiry, which may move meanwhile."""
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
    if only_reminds(coin, policy):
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
            waits = level is Urgency.EXPIRED and not must_exit(coin, now, policy)
            return retry_at(coin, now, policy) if waits else now
        case hold if isinstance(hold, Hold):
            return _wake_while_held(coin, hold, times, now)
    return None


def _wake_while_held(coin: Coin, hold: Hold, times: Deadlines, now: int) -> int | None:
    """At every block from critical on, since a holder can take back what it had submitted."""
    if now < times.expires_at and not (coin.critical_since and now >= times.critical_at):
        return max(times.critical_at, now)
    next_block = now + BLOCK - (now - hold.since) % BLOCK
    leaves_at = max(now + 1, exit_at(coin, hold, now))
    if now >= times.expires_at:
        signed = isinstance(hold, Forfeiting) or hold.engaged
        if not signed and must_recall(coin, hold, now + GRACE):
            return next_block
        if can_exit(coin, now):
            return min(next_block, leaves_at) if leaves_at > now + 1 else next_block
        return now + _SLOWEST_RETRY if coin.exit_barred and not coin.vtxo.swept else None
    return min(next_block, leaves_at) if can_exit(coin, leaves_at) else next_block
