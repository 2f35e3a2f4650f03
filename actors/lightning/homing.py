"""Bringing a swap's coins home, for a claim and a refund alike. Pure, as the machines are.

A coin that the operator still honours is spent out of round, and an expired one joins a round. If
the operator will not serve, or the coin's deadline comes first, it exits.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books.ledger import derived_id
from arknode.actors.lightning import steps as do
from arknode.actors.lightning.steps import Command, Facts, Next, Standing
from arknode.actors.machine import Step
from arknode.actors.policy import BLOCK
from arknode.actors.runtime.retry import backoff
from arknode.messages.lightning import FetchPreimage, Lockup, Swap
from arknode.messages.transfer import transfer_address

RETRY = backoff(2, 6 * BLOCK)
PATIENCE = 18 * BLOCK
"""How long an operator may keep a coin from us before it exits, unless it is at risk."""
LAST_CHANCE = 60
"""For a coin that is."""
STUBBORN_TRIES = 3
LINGER = 2 * 3600
"""A script is watched for this long after its refund time, since a coin may still come."""


def advance(swap: Swap, facts: Facts, may_take: bool) -> Next:
    """`may_take`: a leaf that the operator cosigns is open to us."""
    lockups, commands = {each.outpoint: each for each in swap.lockups}, list[Command]()
    commands += (do.Forget(coin.lockup) for coin in facts.coins if _is_over(swap, coin, facts))
    commands += (each for coin in facts.coins if coin.ended for each in call_off(coin))
    coins = [coin for coin in facts.coins if coin.is_open and not _is_over(swap, coin, facts)]
    ready = [coin for coin in coins if may_take and _may_try(coin, facts)]
    if fresh := tuple(coin.lockup for coin in ready if not has_lapsed(coin, facts)):
        id = derived_id(f"home {fresh[0].outpoint}")  # Each try is the same entry of history.
        lockups |= {each.outpoint: _tried(each, id, facts) for each in fresh}
        commands.append(do.SpendHome(id, fresh))
    for each in (coin.lockup for coin in ready if has_lapsed(coin, facts) and coin.lockup.listed):
        id = derived_id(f"recover {each.outpoint} {each.tries}")
        lockups[each.outpoint] = _tried(each, id, facts)
        commands.append(do.RecoverInRound(id, each))
    for coin in coins:
        lockup = lockups[coin.lockup.outpoint]
        if may_take and not lockup.first_try_at:
            lockup = replace(lockup, first_try_at=facts.now)
        if _must_exit(replace(coin, lockup=lockup), facts):
            commands.append(way := _way_out(swap, coin))
            pause = LAST_CHANCE if isinstance(way, FetchPreimage) else BLOCK
            lockup = replace(lockup, exit_at=facts.now + pause)
        lockups[lockup.outpoint] = lockup
    return Step(replace(swap, lockups=tuple(lockups.values())), tuple(commands))


def linger(swap: Swap, facts: Facts, may_take: bool) -> Next:
    """For a swap whose outcome is known: take what else comes, and then close."""
    step, left = advance(swap, facts, may_take), swap.deal.contract.locktime + LINGER - facts.now
    if any(not (coin.ended or _is_over(swap, coin, facts)) for coin in facts.coins):
        return do.first(poll(step.state, facts, swap.created_at), then=step)
    return Step(step.state, (*step.commands, do.SetWake(left) if left > 0 else do.Close()))


def poll(swap: Swap, facts: Facts, since: int) -> do.SetWake:
    """The longer nothing has happened, the less often we look; but no due moment is missed."""
    due = [swap.deal.contract.locktime]
    for each in swap.lockups:
        due += (each.retry_at, each.exit_at, each.first_try_at + LAST_CHANCE)
    waits = (at - facts.now for at in due if at > facts.now)
    return do.SetWake(min(max(1, (facts.now - since) / 4), BLOCK, *waits))


def call_off(coin: Standing) -> list[do.CallOff]:
    attempt = coin.attempt if coin.is_busy and not coin.signed else None
    is_transfer = attempt and attempt.owner == transfer_address(attempt.txid)
    return [do.CallOff(attempt.owner)] if attempt and is_transfer else []


def has_lapsed(coin: Standing, facts: Facts) -> bool:
    """The operator takes it only in a round. Its word for that must never hold up an exit."""
    row, time = coin.lockup.listed, max(facts.now, facts.median_time)
    return _has_expired(coin, facts) or bool(row and (row.swept or 0 < row.expires_at <= time))


def _has_expired(coin: Standing, facts: Facts) -> bool:
    return coin.expires_at <= max(facts.now, facts.median_time)


def _is_over(swap: Swap, coin: Standing, facts: Facts) -> bool:
    """That the indexer calls it spent is no proof, so that counts only once no exit is left."""
    if coin.ended or coin.home:
        return not (coin.ended or coin.may_reorg)
    row = coin.lockup.listed
    is_lost = (swap.is_pay and swap.preimage) or (not swap.is_pay and _has_expired(coin, facts))
    return bool(row and row.spent and is_lost and not (coin.is_busy or coin.exiting))


def _may_try(coin: Standing, facts: Facts) -> bool:
    row = coin.lockup.listed
    is_taken = coin.is_busy or coin.exiting or (row and (row.spent or row.unrolled))
    return not is_taken and facts.now >= coin.lockup.retry_at


def _tried(lockup: Lockup, id: str, facts: Facts) -> Lockup:
    retry_at = facts.now + int(RETRY.delay(lockup.tries + 1))
    return replace(lockup, attempt=id, tries=lockup.tries + 1, retry_at=retry_at)


def _must_exit(coin: Standing, facts: Facts) -> bool:
    lockup, policy = coin.lockup, facts.policy
    row, waited = lockup.listed, facts.now - lockup.first_try_at
    if not (policy.automatic and policy.automatic_exit) or facts.now < lockup.exit_at:
        return False
    expired = _has_expired(coin, facts)
    if (coin.exiting and not (coin.signed and coin.is_busy)) or (expired and row and row.swept):
        return False
    if row and row.unrolled:
        return True
    if lockup.at_risk and not expired:
        return waited >= LAST_CHANCE
    is_stuck = bool(coin.is_busy and coin.attempt and coin.attempt.problem)
    is_refused = lockup.tries >= STUBBORN_TRIES or row is None or row.spent
    return bool(lockup.first_try_at) and waited >= PATIENCE and (is_stuck or is_refused)


def _way_out(swap: Swap, coin: Standing) -> Command:
    """Once its checkpoint is signed, only the transaction after that is safe from the operator."""
    if coin.signed and coin.is_busy and coin.attempt:
        return do.PublishSpend(coin.attempt.owner)
    if swap.is_pay or swap.preimage:
        return do.StartExit(coin.lockup.outpoint)
    return FetchPreimage(swap.secret)
