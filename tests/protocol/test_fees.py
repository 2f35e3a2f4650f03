import subprocess
import sys

import pytest

from arknode.protocol.fees import FeeInput, FeeOutput, FeeProgramError, FeePrograms

pytestmark = pytest.mark.rule("FF12")

NOW = 1_000_000
VTXO = FeeInput(10_000, expires_at=NOW + 500, created_at=NOW - 100)
CHANGE = FeeOutput(4_000, b"\x51\x20" + bytes(32))
LEAVE = FeeOutput(5_000, b"\x00\x14" + bytes(20), onchain=True)


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_registration_charges_an_onchain_output_twice_and_the_estimate_once():
    programs = FeePrograms("1.0", "20.0", "300.0", "4000.0")
    assert programs.estimated_fee([VTXO], [9], [CHANGE, LEAVE], now=NOW) == 4321
    assert programs.registration_fee([VTXO], [9], [CHANGE, LEAVE], now=NOW) == 4621


def test_terms_are_added_in_plain_floating_point_and_rounded_up_once():
    assert FeePrograms("0.4").registration_fee([VTXO] * 3, now=NOW) == 2
    # Added one by one, thirty tenths come to a hair over three.
    assert FeePrograms("0.1").registration_fee([VTXO] * 30, now=NOW) == 4


def test_now_is_the_time_given():
    programs = FeePrograms("(expiry - now()) + (now() - birth) * 2.0")
    assert [programs.registration_fee([VTXO], now=t) for t in (NOW, NOW + 7)] == [700, 707]


def test_rebate_on_one_term_is_honoured():
    assert FeePrograms("-5.0", "", "8.0").registration_fee([VTXO], [], [CHANGE], now=NOW) == 3


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("1e300", "no fee"),
        ("2e15", "no fee"),
        ("-1.0", "no fee"),
        ("0.0 / 0.0", "nan"),
        ("1.0 / 0.0", "inf"),
        ("double(1 / 0)", "zero"),
        ("true ? 1.0 : script", "undeclared"),
        ("1.0 + " * 500 + "1.0", "longer"),
        ("[" * 500 + "]" * 500, "brackets"),
        ("[1, 2].map(x, [1, 2].map(y, 1.0))[0][0]", "loops"),
        ("inputType.matches('(.{99}){99}') ? 1.0 : 0.0", "repeats"),
    ],
    ids=lambda text: text[:20],
)
def test_hostile_program_gives_a_typed_error(program, reason):
    with pytest.raises(FeeProgramError, match=reason):
        FeePrograms(program).registration_fee([VTXO, VTXO], now=NOW)


def test_deepest_programs_admitted_fit_a_small_thread_stack():
    script = """
import threading
from arknode.protocol.fees import MAX_BRACKETS as B, MAX_PROGRAM_LENGTH as L
from arknode.protocol.fees import FeeProgramError, FeePrograms
def run():
    for a, b in ("[]", "()", "{}"):
        for link in ("+1", ".a", "?1:1", "<1", "||1", "?1"):
            try:
                FeePrograms(a * B + "1" + link * ((L - 2 * B - 1) // len(link)) + b * B).check()
            except FeeProgramError:
                pass
    print("survived")
threading.stack_size(512 * 1024)
threading.Thread(target=run).start()
"""
    assert python(script) == "survived\n"


def test_free_operator_never_loads_cel():
    script = """
import sys
from arknode.protocol.fees import FeePrograms
print(FeePrograms().is_free, FeePrograms().registration_fee([], [5], now=0), "cel" in sys.modules)
"""
    assert python(script) == "True 0 False\n"
