"""The lifecycle of a coin outside the balance."""

from dataclasses import replace

from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.templates import RecoveryOnly
from arknode.actors.scripts import tree_of
from arknode.actors.vtxo.machine import advance
from arknode.actors.vtxo.timing import next_wake
from arknode.messages.coins import Coin, Expired, Live
from arknode.messages.vtxo import Redate, Tick
from tests.actors.vtxo.coins import EXPIRY, LOCK, before_expiry, vtxo

POLICY = Policy()
COIN = Coin(replace(vtxo(), lock=RecoveryOnly().lock(tree_of(LOCK))), Live())


def test_it_tells_every_six_hours_from_two_days_ahead_and_never_acts():
    coin, now, told = COIN, before_expiry(1_000), []
    while (now := next_wake(coin, now, POLICY)) is not None:
        step = advance(coin, Tick(), now, POLICY)
        coin = step.coin
        told.append((step.notice.left // 3600, step.notice.critical))
        assert advance(coin, Tick(), now, POLICY).notice is None
    assert told == [(hours, hours <= 6) for hours in range(48, -1, -6)]
    assert coin.state == Expired()


def test_fast_blocks_bring_the_critical_notice_forward():
    now = before_expiry(200)
    coin = advance(COIN, Tick(), now, POLICY).coin
    coin = advance(coin, Redate(now + 30 * BLOCK), now, POLICY).coin
    assert next_wake(coin, now, POLICY) <= now
    assert advance(coin, Tick(), now, POLICY).notice.critical


def test_it_tells_again_once_a_reorg_has_undone_its_expiry():
    coin = advance(COIN, Tick(), EXPIRY, POLICY).coin
    coin = advance(coin, Redate(EXPIRY + BLOCK), EXPIRY, POLICY).coin
    assert next_wake(coin, EXPIRY, POLICY) == EXPIRY
    step = advance(coin, Tick(), EXPIRY, POLICY)
    assert (step.coin.state, step.notice.left) == (Live(), BLOCK)
