"""The machine alone: every phase against every event, with no world."""

from dataclasses import replace
from itertools import product

import msgpack
import pytest

from arknode.actors.offboard import commands as do
from arknode.actors.offboard.machine import LOST_SECONDS, MACHINE, is_over
from arknode.actors.runtime.actor import Unexpected
from arknode.messages import offboard as m
from arknode.messages.actions import Abandon, Action, Kind, OperationEnded, Resume, Status
from arknode.messages.chain import Block
from arknode.messages.codec import decode, encode
from arknode.messages.coins import Coin, Forfeiting, Live
from arknode.messages.round import Input
from arknode.messages.runtime import Answer, EffectFailed, Problem
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.transfer import TransferEnded
from arknode.protocol import offboard
from arknode.protocol.tx import Tx, TxIn, TxOut
from tests.actors.vtxo.coins import vtxo
from tests.protocol.spending import CHANGE, PAYEE, outpoint

VTXO, PAYOUT, WHY = vtxo(), TxOut(400, PAYEE), Problem("why", "why")
ORDER = offboard.Order((VTXO.outpoint,), PAYOUT, 1.0, True)
COINS = (Input(VTXO.outpoint, VTXO.amount, VTXO.lock),)
TX = Tx(2, (TxIn(outpoint(9)),), offboard.leading_outputs(PAYOUT, CHANGE, 1))
RAW = replace(TX, inputs=(replace(TX.inputs[0], witness=(b"signed",)),)).serialize()
UNSIGNED = m.Attempt(TX.txid, TX.serialize(), (TX.outpoint(1),))
SIGNED = replace(UNSIGNED, raw=RAW, signed=True)
OTHER = m.Attempt("ee" * 32, b"", ())
BLOCK = Block(100, "ab" * 32, 0)
MINED = replace(SIGNED, fate=Fate.CONFIRMED, block=BLOCK)
HELD = Coin(VTXO, Forfeiting("op", "offboard/op", ()))
FACTS = do.Facts(now=0, action=Action("op", Kind.OFFBOARD, 0), held=(HELD,), height=101, depth=2)


def at(phase, *attempts):
    return m.Checkpoint("op", phase, ORDER, COINS, attempts)


STATES = {
    "splitting": at(m.Splitting((outpoint(1),))),
    "registering": at(m.Registering((outpoint(1),))),
    "ready": at(m.Preparing()),
    "ready again": at(m.Preparing(), UNSIGNED),
    "prepared": at(m.Signing(TX.txid), UNSIGNED),
    "signed": at(m.Broadcasting(TX.txid), SIGNED),
    "missing": at(m.Confirming(TX.txid, 0), SIGNED),
    "mined": at(m.Confirming(TX.txid, 0), MINED),
    "voiding": at(m.Voiding(WHY), UNSIGNED),
    "settled": at(m.Settled(TX.txid), MINED),
    "failed": at(m.Failed(), UNSIGNED),
}
STEPS = {
    "register": m.Register(()),
    "prepare": m.Prepare(ORDER, COINS, (TX.txid,)),
    "first prepare": m.Prepare(ORDER, COINS, ()),
    "finish": m.Finish(TX.txid, (), COINS, ()),
    "publish": m.Publish(TX.txid, RAW),
    "other finish": m.Finish(OTHER.txid, (), COINS, ()),
    "other publish": m.Publish(OTHER.txid, b""),
}
EVENTS = {
    "wake": m.Wake(),
    "wake without coins": m.Wake(),
    "opening": STATES["ready"],
    "restart": Resume(),
    "sync": Resume(restarted=False),
    "abandon": Abandon("op"),
    "split paid": TransferEnded("tx"),
    "split refused": TransferEnded("tx", WHY),
    "answer": Answer("op"),
    "refresh answered": do.RefreshAnswered(),
    "refresh ended": OperationEnded("refresh", "", Status.FAILED, WHY),
    "registered": m.Registered(),
    "prepared": m.Prepared(UNSIGNED.raw, UNSIGNED.connectors),
    "ill prepared": m.Prepared(UNSIGNED.raw, ()),
    "forfeits": do.ForfeitsRecorded(UNSIGNED, ()),
    "no forfeits": do.ForfeitsRefused(WHY),
    "finished": m.Finished(TX.txid, RAW),
    "ill finished": m.Finished(TX.txid, UNSIGNED.raw),
    "other finished": m.Finished(OTHER.txid, RAW),
    "visible": m.Visible(TX.txid, RAW),
    "other visible": m.Visible(OTHER.txid, RAW),
    "unspent": m.Rejected(STEPS["prepare"], WHY, offboard.Unspent.FEE_RATE_STALE),
    **{f"{name} rejected": m.Rejected(step, WHY) for name, step in STEPS.items()},
    **{f"{name} failed": EffectFailed(step, WHY) for name, step in STEPS.items()},
    **{fate.value: TxNews(TX.txid, fate) for fate in (Fate.UNSEEN, Fate.MEMPOOL, Fate.DEAD)},
    **{fate.value: TxNews(TX.txid, fate, BLOCK) for fate in (Fate.CONFIRMED, Fate.FINAL)},
    "other mined": TxNews(OTHER.txid, Fate.CONFIRMED, BLOCK),
}

PARK, GO, FAIL = "WakeIn Park", "Park Continue", "failed: Fail TellCoins"
SEEN = dict.fromkeys(("mempool", "confirmed", "final"), f"confirming: Commit {GO}")
FOUND = f"confirming: Commit Tell {PARK}"
PUBLISHING = {"publish rejected": PARK, "publish failed": PARK, "dead": f"ready: {GO}", **SEEN}
REFRESH_NEWS, RETAKE = ("refresh answered", "refresh ended"), "TellCoins AwaitEnd"
CONFIRMING = {**PUBLISHING, **dict.fromkeys(REFRESH_NEWS, RETAKE)}
READY = {
    "wake": "Prepare",
    "wake without coins": FAIL,
    "prepared": "RecordForfeits",
    "ill prepared": PARK,
    "forfeits": f"prepared: Watch Commit {GO}",
    "unspent": FAIL,
    "prepare failed": PARK,
}
TABLE = {
    "splitting": {
        "split paid": f"registering: TellCoins TakeOverSplit {GO}",
        "split refused": "failed: FailSplit",
    },
    "registering": {
        "wake": "Register",
        "wake without coins": FAIL,
        "registered": f"ready: TellCoins FundsMoved {GO}",
        "register rejected": PARK,
        "register failed": PARK,
    },
    "ready": {
        **READY,
        "no forfeits": FAIL,
        "prepare rejected": "failed: FreeExpired Fail TellCoins",
        "first prepare rejected": "failed: FreeExpired Fail TellCoins",
        "first prepare failed": PARK,
    },
    "ready again": {
        **READY,
        **SEEN,
        "unspent": f"voiding: RefreshCoins {PARK}",
        "no forfeits": f"Warn {PARK}",
        "prepare rejected": f"FreeExpired Warn {PARK}",
        "visible": FOUND,
    },
    "prepared": {
        **SEEN,
        "wake": "RecordForfeits",
        "wake without coins": FAIL,
        "forfeits": "Finish",
        "no forfeits": f"ready: {PARK}",
        "finish rejected": f"ready: {PARK}",
        "finish failed": PARK,
        "finished": f"signed: Commit {GO}",
        "ill finished": PARK,
        "visible": FOUND,
    },
    "signed": {**PUBLISHING, "wake": "Publish", "wake without coins": FAIL, "visible": FOUND},
    "missing": {**CONFIRMING, "wake": "Publish", "wake without coins": FAIL, "visible": FOUND},
    "mined": {
        **CONFIRMING,
        "wake": "settled: TellCoins Succeed",
        "wake without coins": "settled: Succeed",
        "visible": "Commit Continue",
        "unseen": "Continue",
    },
    "voiding": {
        **SEEN,
        **dict.fromkeys(("wake", *REFRESH_NEWS), f"ready: {RETAKE} Warn {PARK}"),
        "wake without coins": FAIL,
    },
    "settled": dict.fromkeys(
        ("unseen", "mempool", "dead"), "confirming: TellCoins Reopen Continue"
    ),
    "failed": SEEN,
}
"""The phase that follows, if it is another, and the commands. Any other pair does nothing."""
EVERYWHERE = {"restart": GO, "abandon": "TellCoins Retire", "answer": "TellCoins Continue"}
ASKS_FOR_FORFEITS = ("ready", "ready again", "prepared")
PAIRS = [
    (state, event)
    for state, event in product(STATES, EVENTS)
    if state in ASKS_FOR_FORFEITS or "forfeits" not in event
]


def advance(state, event, **facts):
    if event == "wake without coins":
        facts["held"] = ()
    state = STATES[state] if isinstance(state, str) else state
    event = EVENTS[event] if isinstance(event, str) else event
    return MACHINE.advance(state, event, replace(FACTS, **facts))


def names(step):
    return " ".join(type(command).__name__ for command in step.commands)


@pytest.mark.parametrize("state", STATES)
def test_every_event_in_every_phase(state):
    for event in (event for each, event in PAIRS if each == state):
        label, _, commands = (EVERYWHERE | TABLE[state]).get(event, "").rpartition(": ")
        step = advance(state, event)
        expected = label or MACHINE.label(STATES[state]), commands
        assert (MACHINE.label(step.state), names(step)) == expected, event
        if not commands and not isinstance(EVENTS[event], TxNews):
            assert step.state == STATES[state], event


def test_the_table_takes_every_rule_and_every_edge_of_the_diagram():
    assert {(type(STATES[s].phase), type(EVENTS[e])) for s, e in PAIRS} == set(MACHINE.rules)
    moves = {(MACHINE.label(STATES[s]), MACHINE.label(advance(s, e).state)) for s, e in PAIRS}
    assert {(old, new) for old, new in moves if old != new} == set(MACHINE.diagram.edges)


def test_forfeits_that_nobody_asked_for_are_an_error():
    for pair in set(product(STATES, EVENTS)) - set(PAIRS):
        with pytest.raises(Unexpected):
            advance(*pair)


def test_only_the_last_command_advances_the_machine_again():
    """Any command after it would be given a state that is out of date."""
    for pair in PAIRS:
        earlier = advance(*pair).commands[:-1]
        assert not any(isinstance(each, do.Continue | do.RecordForfeits) for each in earlier)


def test_errors_in_a_row_wait_their_square_and_an_hour_at_most():
    for errors, seconds in ((0, 1), (2, 9), (59, 3_600), (500, 3_600)):
        step = advance(at(m.Preparing(errors)), "prepare failed")
        assert (step.state.phase, step.commands[0]) == (m.Preparing(errors + 1), do.WakeIn(seconds))


def test_facts_that_change_the_answer():
    assert names(advance("ready", "sync", has_timer=True)) == GO
    assert names(advance("ready", "prepared", answers_another=True)) == PARK
    assert names(advance("ready again", "prepare rejected", only_dust=True)) == "Fail TellCoins"
    assert "TakeOverSplit Tell" in names(advance("splitting", "split paid", inherited=True))
    assert names(advance("mined", "wake", height=100)) == PARK
    assert names(advance("signed", "visible", depth=0)) == "Commit Tell WakeIn"
    assert names(advance("settled", "mempool", depth=0)) == ""
    assert names(advance("missing", "publish rejected", now=LOST_SECONDS)) == f"Warn {PARK}"
    failed = replace(FACTS.action, status=Status.FAILED)
    assert names(advance("failed", "mempool", action=failed)) == f"Revive Commit {GO}"


def test_of_two_attempts_the_one_that_is_visible_is_in_hand():
    both = advance(at(m.Confirming(TX.txid, 0), MINED, OTHER), "other mined").state
    assert both.attempt == MINED
    assert advance(both, "unseen").state.attempt.txid == OTHER.txid


def test_coin_taken_from_another_operation_stays_written_off_after_a_reorg():
    step = advance("mined", "wake", held=(Coin(VTXO, Live()),))
    assert (step.state.written_off, step.commands[-1]) == (VTXO.amount, do.Succeed(VTXO.amount))
    again = advance(advance(step.state, "mempool").state, "wake without coins")
    assert again.commands == (do.Succeed(VTXO.amount),)


def test_it_is_over_only_once_no_news_can_change_it():
    assert not any(map(is_over, STATES.values()))
    assert is_over(advance("settled", "final").state) and is_over(advance("failed", "dead").state)


@pytest.mark.parametrize(
    "phase",
    [
        m.Splitting((outpoint(1),)),
        m.Registering((outpoint(1),), 3),
        m.Preparing(3),
        m.Signing(TX.txid, 3),
        m.Broadcasting(TX.txid, 3),
        m.Confirming(TX.txid, 77),
        m.Settled(TX.txid),
        m.Failed(),
    ],
)
def test_checkpoint_of_the_first_version_reads(phase):
    state = replace(at(phase, MINED), written_off=5)
    tag, _, action, _, order, coins, attempts, *_ = msgpack.unpackb(encode(state))
    old = [action, MACHINE.label(state), order, coins, [outpoint(1)], attempts, TX.txid, 77, 3, 5]
    assert decode(msgpack.packb([tag, 1, *old]), m.Checkpoint) == state
    bare = decode(msgpack.packb([tag, 1, action, "ready", order, coins]), m.Checkpoint)
    assert bare == STATES["ready"]
