import math

import pytest

from arknode.devnet.clock import START, ClockError, ManualClock, ShiftedClock, WallClock, open_clock


@pytest.fixture
def wall():
    return ManualClock(START + 1_000_000)


def test_manual_clock_moves_only_when_told(wall):
    clock = ManualClock(wall=wall.now)
    wall.advance(5)
    assert clock.now() == START
    clock.advance(1.5)
    assert clock.now() == START + 1.5


def test_shifted_clock_runs_at_wall_speed_and_keeps_its_jumps(wall, tmp_path):
    clock = ShiftedClock(tmp_path / "clock.json", wall=wall.now)
    wall.advance(10)
    clock.advance(500)
    assert clock.now() == START + 510
    wall.advance(1)
    assert ShiftedClock(tmp_path / "clock.json", wall=wall.now).now() == START + 511


@pytest.mark.parametrize("kind", [ManualClock, ShiftedClock])
def test_clock_may_reach_the_real_time_but_not_pass_it(kind, wall):
    clock = kind(wall=wall.now)
    with pytest.raises(ClockError, match="only 1000000 seconds behind the real time"):
        clock.advance(1_000_001)
    clock.advance(1_000_000)
    assert clock.now() == wall.now()


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, 10**400])
def test_impossible_jump_is_refused(seconds):
    clock = ManualClock()
    with pytest.raises(ClockError):
        clock.advance(seconds)
    assert clock.now() == START


def test_wall_clock_refuses_to_advance(wall):
    clock = WallClock(wall.now)
    with pytest.raises(ClockError, match="follows the real time"):
        clock.advance(1)
    assert clock.now() == wall.now()


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"lag": NaN}'])
def test_damaged_clock_file_is_named(text, tmp_path):
    (tmp_path / "clock.json").write_text(text)
    with pytest.raises(ClockError, match=r"clock\.json is damaged"):
        open_clock("shifted", tmp_path)


def test_unknown_mode_lists_the_choices():
    with pytest.raises(ClockError, match="choose shifted or wall"):
        open_clock("sundial")
