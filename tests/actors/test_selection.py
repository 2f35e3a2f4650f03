import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode import InsufficientFunds, Refused
from arknode.actors.rules.selection import least_fee, select
from arknode.messages.coins import Vtxo
from arknode.protocol.outpoint import Outpoint

pytestmark = pytest.mark.rule("W7")
DUST = 330


def coins(*amounts):
    return [
        Vtxo(Outpoint.of(f"{index:064x}", 0), amount, None, 0, 1_000 + index, 0, 1, ())
        for index, amount in enumerate(amounts)
    ]


def amounts(selection):
    return [coin.amount for coin in selection.coins]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    held=st.lists(st.integers(DUST, 3_000), max_size=8),
    amount=st.integers(DUST, 12_000),
    limit=st.integers(1, 8),
    per_input=st.integers(0, 100),
    ppm=st.sampled_from([0, 10_000, 300_000]),
)
def test_selection_balances_or_refuses_for_a_true_reason(held, amount, limit, per_input, ppm):
    def fee(chosen, change):
        return per_input * len(chosen) + -(-change * ppm // 1_000_000)

    offered = coins(*held)
    try:
        chosen = select(offered, amount, DUST, limit, fee)
    except Refused as refusal:
        largest = sorted(held, reverse=True)[:limit]
        assert sum(largest) - amount - fee(largest, DUST) <= DUST
        short = sum(held) < amount + fee(held, 0)
        assert isinstance(refusal, InsufficientFunds) == short
        return
    assert sum(amounts(chosen)) == amount + chosen.fee + chosen.change
    assert chosen.fee >= fee(chosen.coins, chosen.change)
    assert chosen.fee <= fee(chosen.coins, chosen.change + chosen.fee)
    assert chosen.change == 0 or chosen.change >= DUST
    assert len(set(chosen.coins)) == len(chosen.coins) <= limit
    assert set(chosen.coins) <= set(offered)
    assert select(iter(offered), amount, DUST, limit, fee) == chosen


@pytest.mark.parametrize(
    ("amount", "limit", "expected"),
    [
        (400, 9, [400]),  # An exact fit.
        (500, 9, [400, 1_000]),
        (1_300, 9, [400, 1_000, 9_000]),  # Two would leave 100.
        (5_000, 2, [9_000]),
    ],
)
def test_soonest_coins_go_first_unless_they_are_too_many(amount, limit, expected):
    assert amounts(select(coins(400, 1_000, 9_000), amount, DUST, limit)) == expected


def test_too_many_small_coins_are_refused_with_the_remedy():
    with pytest.raises(Refused, match="more than 2 coins: merge some"):
        select(coins(400, 400, 400), 1_200, DUST, 2)


def test_fee_that_outgrows_itself_ends_after_100_passes():
    offers = []
    with pytest.raises(Refused, match="grows faster"):
        least_fee(lambda offered: offers.append(offered) or offered + 1)
    assert len(offers) == 100
