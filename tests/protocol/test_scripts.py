"""Delays, closures, conditions and what an operator accepts."""

import pytest

from arknode.protocol.closure import Closure
from arknode.protocol.condition import check_condition
from arknode.protocol.delay import Delay
from arknode.protocol.embit_bridge import hash160
from arknode.protocol.psbt import Psbt
from arknode.protocol.script import push
from arknode.protocol.spend import Spend, collaborative_locktime
from arknode.protocol.taproot import Leaf
from arknode.protocol.tx import Tx
from arknode.protocol.vtxo_script import check_accepted, tree_of
from tests.protocol.batches import OUR_OUTPUT, signed_by_all
from tests.protocol.spending import HUB, OPERATOR, OWNER, consensus_accepts, outpoint, refusal

LOCK = b"\x82\x56\x88\xa9" + push(hash160(b"secret")) + b"\x87"  # Six bytes with this HASH160.
DAY = Delay.seconds(86_016)
TOGETHER, ALONE = Closure((OWNER, OPERATOR)), Closure((OWNER,), DAY)
CLOSURES = [
    TOGETHER,
    Closure((OWNER, HUB, OPERATOR), checksigadd=True),
    Closure((OWNER, OPERATOR), locktime=0x80000000),
    Closure((OWNER, OPERATOR), condition=LOCK),
    Closure((OWNER,), Delay.blocks(16)),
    Closure((OWNER,), Delay.blocks(128)),
    Closure((OWNER, HUB), DAY, condition=LOCK),
]


@pytest.mark.parametrize("closure", CLOSURES)
def test_each_closure_reads_back_and_spends_under_consensus(closure):
    assert Closure.decode(closure.script) == closure
    witness = (b"secret",) if closure.condition else None
    spend = Spend(outpoint(0), 50_000, tree_of(*CLOSURES), closure.script, witness)
    tx = Tx(2, (spend.txin,), (OUR_OUTPUT,), closure.locktime or 0)
    signed = signed_by_all(Psbt(tx, (spend.psbt_input(),)))
    assert consensus_accepts(signed.finalize(), [spend.output])


@pytest.mark.parametrize(
    "script",
    [
        b"",
        b"\x51",
        TOGETHER.script + b"\x75\x51",
        TOGETHER.script[:-2],
        b"\x01\x10" + Closure((OWNER,), Delay.blocks(16)).script[1:],
        b"\x50\x69" + TOGETHER.script,
        push(b"\xff" * 32) + b"\xac",
        Closure((OWNER, HUB), checksigadd=True).script[:-2] + b"\x51\x9c",
    ],
)
def test_script_that_only_resembles_a_closure_is_refused(script):
    assert refusal(Closure.decode, script) == "unknown_closure"


def test_condition_is_never_assumed_true():
    for witness in ([], [b"secreT"], [b"longer secret"], [b"extra", b"secret"]):
        assert refusal(check_condition, LOCK, witness) == "condition_not_met"
    assert refusal(check_condition, b"\x76\x75", [b"\x00\x80"]) == "condition_not_met"
    assert refusal(check_condition, b"\x93", [b"\x01", b"\x01"]) == "unsupported_condition"


def test_leaf_opens_only_its_own_output_as_a_tapscript():
    tree = tree_of(TOGETHER, ALONE)
    block = tree.leaf(ALONE.script).control_block
    assert Leaf(ALONE.script, block).opens(tree.output_script)
    assert not Leaf(TOGETHER.script, block).opens(tree.output_script)
    assert not Leaf(ALONE.script, bytes([block[0] ^ 1]) + block[1:]).opens(tree.output_script)
    for wrong in (b"\xc2" + block[1:], block[:-1]):
        assert refusal(Leaf, ALONE.script, wrong) == "bad_control_block"


@pytest.mark.parametrize(
    ("leaves", "code"),
    [
        ((TOGETHER, ALONE, Closure((OWNER, HUB))), "signer_missing"),
        ((TOGETHER,), "no_exit_leaf"),
        ((TOGETHER, ALONE, Closure((HUB,), Delay.seconds(512))), "exit_delay_too_short"),
        ((TOGETHER, Closure((OWNER,), Delay.blocks(65_535))), "block_timelock"),
        ((Closure((OWNER, OPERATOR), locktime=900), ALONE), "block_timelock"),
    ],
)
def test_script_that_an_operator_would_refuse_is_refused_before_funding(leaves, code):
    assert refusal(check_accepted, tree_of(*leaves), [OPERATOR], DAY) == code


def test_locktime_is_the_latest_and_of_one_kind():
    locked = [Closure((OWNER,), locktime=locktime) for locktime in (900, 700, 1_800_000_000)]
    assert collaborative_locktime([TOGETHER, *locked[:2]]) == 900
    assert refusal(collaborative_locktime, locked) == "mixed_locktimes"


def test_operators_number_is_blocks_below_512_and_seconds_from_there():
    assert [Delay.from_api(value).sequence for value in (511, 512)] == [511, 0x400001]
    assert Delay.from_sequence(DAY.sequence) == Delay.at_least(85_505) == DAY
    assert {refusal(Delay.from_api, value) for value in (-1, 513, 512 << 16)} == {"invalid_delay"}
    assert refusal(Delay.from_sequence, 1 << 31) == "invalid_delay"
