import pytest

from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules.expiry import Urgency, deadlines, is_short_lived, thresholds, urgency
from tests.actors.vtxo.coins import EXPIRY, before_expiry, vtxo

pytestmark = pytest.mark.rule("V2")


@pytest.mark.parametrize(
    ("depth", "window", "expected"),
    [
        (1, 0, (36, 144)),
        (4 + 5 * 2, 0, (84, 156)),
        (1, 108, (36, 108)),
        (1, 107, (36, 144)),
        (1, 200, (36, 144)),
    ],
)
def test_thresholds(depth, window, expected):
    assert thresholds(depth, Policy(free_refresh_blocks=window)) == expected


@pytest.mark.parametrize(
    ("blocks", "level"), [(144, Urgency.DUE), (36, Urgency.CRITICAL), (0, Urgency.EXPIRED)]
)
def test_each_level_starts_on_its_second(blocks, level):
    assert urgency(vtxo(), before_expiry(blocks), Policy()) is level
    assert urgency(vtxo(), before_expiry(blocks) - 1, Policy()) == level - 1


@pytest.mark.parametrize("lifetime", [6_144, 144 * BLOCK, 86_528, 216 * BLOCK, 217 * BLOCK])
def test_fresh_coin_is_never_due_again_at_once(lifetime):
    coin = vtxo(lifetime=lifetime)
    assert deadlines(coin, Policy()).refresh_at >= EXPIRY - lifetime + lifetime // 3
    assert is_short_lived(coin, Policy()) == (lifetime <= 216 * BLOCK)
