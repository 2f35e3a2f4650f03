"""The judge misses no unit of an asset."""

import pytest

from arknode.actors.assets import composing
from arknode.actors.books import holdings
from arknode.protocol.assets import moving_output
from arknode.sim.simulate import play
from tests.sim.stories import story

pytestmark = pytest.mark.usefixtures("steady_steps")
STORY = "get_asset sync send_asset wait burn_asset wait"


def leaking(inputs, outputs, burnt):
    """One unit of the change goes missing."""
    asset = next(iter(outputs[-1]))
    short = {**outputs[-1], asset: outputs[-1][asset] - 1}
    return moving_output(inputs, [*outputs[:-1], short], {**burnt, asset: burnt.get(asset, 0) + 1})


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        (None, None),
        ((composing, "moving_output", leaking), "was not told to"),
        ((holdings, "moves", lambda view, came: ()), "its history comes to"),
    ],
    ids=["sound", "a unit is burnt", "a receipt is not booked"],
)
def test_the_judge_accounts_for_every_unit(monkeypatch, planted, complaint):
    if planted:
        monkeypatch.setattr(*planted)
    outcome = play(story(STORY))
    assert outcome.tally.operations["send_asset"] == outcome.tally.operations["burn_asset"] == 1
    assert complaint in str(outcome.violation) if complaint else outcome.violation is None
