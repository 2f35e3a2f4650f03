"""A job's machine alone: every phase against every event, with no world."""

from dataclasses import replace

import msgpack
import pytest

from arknode.actors.exit import events as e
from arknode.actors.exit.machine import MACHINE
from arknode.actors.runtime.actor import Unexpected
from arknode.messages import exit as m
from arknode.messages.chain import Block, Sighting
from arknode.messages.codec import decode, encode
from arknode.messages.coins import Coin, ExitTrigger, Forfeiting, Spending, Spent, UnilateralExit
from arknode.messages.runtime import Problem
from arknode.protocol.rejections import Rejection
from arknode.protocol.tx import Tx, TxIn, TxOut
from tests.actors.vtxo.coins import DELAY, SCRIPT, vtxo

VTXO, WHY, BLOCK = vtxo(), Problem("why", "why"), Block(100, "ab" * 32, 0)
FINAL = Tx(2, (TxIn(VTXO.outpoint),), (TxOut(9_000, SCRIPT),))
MANUAL, RIVAL = ExitTrigger.MANUAL, "ee" * 32
JOB = m.ExitJob(
    m.Target(VTXO.outpoint), 10_000, "op", MANUAL, True, m.Pending(), presigned=FINAL.serialize()
)


def exiting(earlier=None):
    return Coin(VTXO, UnilateralExit(MANUAL, earlier))


def spend(txid, final, earlier=None):
    return e.SpendConfirmed(txid, BLOCK, final, 6, exiting(earlier))


def conflict(swept=False, final=True, published=False):
    return e.AncestorConflicted("tx", RIVAL, swept, final, published)


STATES = {
    "unvetted": m.Pending(vetted=False),
    "pending": m.Pending(),
    "publishing": m.Publishing(),
    "waiting_for_delay": m.WaitingForDelay(),
    "sweep_stored": m.SweepStored(),
    "sweep_broadcast": m.SweepBroadcast(),
    "completed": m.Completed(FINAL.serialize()),
    "failed": m.Failed(WHY, True),
}
EVENTS = {
    "looked": e.Looked(Sighting(RIVAL)),
    "affordable": e.Affordable(500),
    "declined": e.Declined(WHY, False),
    "declined on chain": e.Declined(WHY, True),
    "declined as swept": e.Declined(Problem("swept", "why"), True),
    "cancelled": e.Cancelled(),
    "overtaken": e.Overtaken(Coin(VTXO, Spent("tx"))),
    "unconfirmed": e.PathUnconfirmed(),
    "conflict": conflict(final=False),
    "swept": conflict(swept=True, published=True),
    "cut off": conflict(),
    "cut off once published": conflict(published=True),
    "locked": e.CoinConfirmed(DELAY, False),
    "mature": e.CoinConfirmed(DELAY, True),
    "mature, ours is out": e.CoinConfirmed(DELAY, True),
    "mature, a rival is out": e.CoinConfirmed(DELAY, True),
    "ours mined": spend(FINAL.txid, False),
    "ours final": spend(FINAL.txid, True),
    "rival mined": spend(RIVAL, False),
    "rival final": spend(RIVAL, True),
    "forfeit final": spend(RIVAL, True, Forfeiting("round", "round/1", (RIVAL,))),
    "not the forfeit": spend(RIVAL, True, Forfeiting("round", "round/1", ("another",))),
    "payment final": spend(RIVAL, True, replace(Spending("pay", 0), engaged=True)),
}
SPENDERS = {"mature, ours is out": Sighting(FINAL.txid), "mature, a rival is out": Sighting(RIVAL)}

GIVEN_BACK = "ExitFailed Fail Close"
STOLEN = "failed: Fail Close EndCustomCoin SpentElsewhere BookSpentElsewhere"
ENDING = dict.fromkeys(("cancelled", "overtaken"), f"failed: {GIVEN_BACK}")
PENDING = {
    **ENDING,
    "affordable": "publishing: ExpectFee",
    "declined": f"failed: Warn {GIVEN_BACK}",
    "declined on chain": f"failed: Warn Amend {GIVEN_BACK}",
    "declined as swept": f"failed: Warn Amend {GIVEN_BACK}",
}
STARTED = {
    **ENDING,
    "looked": "",
    "unconfirmed": "publishing: PublishPath",
    "conflict": "publishing: Wait",
    "swept": f"failed: Amend {GIVEN_BACK}",
    "cut off": f"failed: {GIVEN_BACK}",
    "cut off once published": "failed: Fail Close",
    "locked": "waiting_for_delay: MarkSubmitted Wait",
    "mature": "sweep_stored: MarkSubmitted Wait SendFinalSpend",
    "mature, a rival is out": "sweep_stored: MarkSubmitted Wait SendFinalSpend",
    "mature, ours is out": "sweep_broadcast: MarkSubmitted Wait SendFinalSpend",
    "ours mined": "sweep_broadcast: MarkSubmitted Wait",
    "ours final": "completed: ExitConfirmed EndCustomCoin Succeed Close",
    "rival mined": "Wait",
    "rival final": STOLEN,
    "not the forfeit": STOLEN,
    "forfeit final": "failed: Fail Close EndCustomCoin",
    "payment final": "failed: Fail Close EndCustomCoin",
}
TABLE = {
    "unvetted": {**PENDING, "looked": ""},
    "pending": {**PENDING, "looked": "publishing: "},
    **{
        state: {
            event: outcome.replace(f"{state}: MarkSubmitted ", "")
            for event, outcome in STARTED.items()
        }
        for state in ("publishing", "waiting_for_delay", "sweep_stored", "sweep_broadcast")
    },
    "completed": {},
    "failed": {},
}
"""The phase that follows, if it is another, and the commands. Any other pair is an error."""
PAIRS = [(state, event) for state in TABLE for event in TABLE[state]]


def advance(state, event, **changes):
    job = replace(JOB, state=STATES[state], spender=SPENDERS.get(event), **changes)
    return MACHINE.advance(job, EVENTS[event], None)


def names(step):
    told = (each.event if isinstance(each, e.TellCoin) else each for each in step.commands)
    return " ".join(type(each).__name__ for each in told)


@pytest.mark.parametrize("state", STATES)
def test_every_event_in_every_phase(state):
    for event in EVENTS:
        if event not in TABLE[state]:
            with pytest.raises(Unexpected):
                advance(state, event)
            continue
        label, _, commands = TABLE[state][event].rpartition(": ")
        step = advance(state, event)
        assert (step.state.phase, names(step)) == (label or STATES[state].LABEL, commands), event
        assert step.state.retriable == (GIVEN_BACK in commands), event


def test_the_table_takes_every_rule_and_every_edge_of_the_diagram():
    assert set(map(type, EVENTS.values())) == set(e.Event.__args__)
    assert {(type(STATES[s]), type(EVENTS[v])) for s, v in PAIRS} == set(MACHINE.rules)
    moves = {(STATES[s].LABEL, advance(s, v).state.phase) for s, v in PAIRS}
    assert {(old, new) for old, new in moves if old != new} == set(MACHINE.diagram.edges)
    assert list(MACHINE.diagram.states) == list(m.Phase)


def test_a_coin_outside_the_balance_is_told_nothing():
    for state, name in PAIRS:
        event, job = EVENTS[name], replace(JOB, state=STATES[state], in_balance=False)
        event = replace(event, coin=None) if isinstance(event, e.SpendConfirmed) else event
        commands = MACHINE.advance(job, event, None).commands
        assert not any(isinstance(each, e.TellCoin | e.BookSpentElsewhere) for each in commands)


def test_a_refusal_shows_only_while_no_sweep_of_ours_is_out():
    assert advance("sweep_stored", "mature", refusal=WHY).commands[0].problem == WHY
    step = advance("sweep_broadcast", "mature, ours is out", refusal=WHY)
    assert step.commands == (e.Wait("the sweep to confirm"), e.SendFinalSpend(FINAL.txid))


def raw(record):
    return msgpack.unpackb(encode(record))


@pytest.mark.parametrize("state", STATES)
def test_job_of_the_first_version_reads(state):
    job = replace(JOB, state=STATES[state], destination=b"to", max_fee=7, fee_rate=2.0)
    job = replace(job, paid=3, moved=-3, spender=Sighting(RIVAL), refusal=Problem("no", "no"))
    fixed, problem = raw(job)[2:7], job.problem and raw(job.problem)
    old = [b"to", 7, job.phase.value, job.vetted, 3, -3, [], job.final, [RIVAL, None]]
    old += [raw(job.refusal), problem, job.retriable, 2.0]
    assert decode(msgpack.packb([job.TAG, 1, *fixed, *old]), m.ExitJob) == job
    assert decode(msgpack.packb([job.TAG, 1, *fixed]), m.ExitJob) == replace(JOB, presigned=b"")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TRUC-violation, tx 12ab would exceed descendant count limit", Rejection.PINNED),
        ("TRUC-violation, tx 12ab would have too many ancestors", Rejection.OTHER),
        ("min relay fee not met", Rejection.OTHER),
    ],
)
def test_refusal_that_was_stored_as_text_gets_its_type(text, reason):
    problem = Problem("chain_rejected", f"the chain source refused the transaction: {text}")
    step = m.Step(m.Standing("tx", VTXO.outpoint), refusal=m.Refusal(problem, reason), offered_at=4)
    old = [step.TAG, 1, *raw(step)[2:7], raw(problem), 4]
    assert decode(msgpack.packb(old), m.Step) == step
    sent = msgpack.packb([m.Sent.TAG, 1, {"a": raw(problem), "b": None}])
    assert decode(sent, m.Sent).refusals == {"a": step.refusal, "b": None}
