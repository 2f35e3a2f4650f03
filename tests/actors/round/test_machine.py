"""The round's machine alone: every phase against every event, with no store and no world."""

from collections import defaultdict
from dataclasses import replace
from hashlib import sha256
from itertools import product
from types import SimpleNamespace

import msgpack
import pytest

from arknode.actors.policy import Policy
from arknode.actors.round import checks
from arknode.actors.round import steps as do
from arknode.actors.round.machine import MACHINE, event_of
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.scripts import input_of
from arknode.messages import operator
from arknode.messages import round as news
from arknode.messages import round_state as phases
from arknode.messages.actions import Abandon
from arknode.messages.chain import Block
from arknode.messages.codec import decode, encode
from arknode.messages.coins import Coin, PendingForfeit
from arknode.messages.errors import Refused
from arknode.messages.round import Attempt, Output, Package
from arknode.messages.round_state import Round
from arknode.messages.runtime import EffectFailed, Problem
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.wallet import WALLET
from arknode.protocol.branch import Branch
from arknode.protocol.outpoint import Outpoint
from tests.actors.vtxo.coins import DELAY, SCRIPT, before_expiry, vtxo
from tests.actors.wallet.test_compose import TERMS

COIN, NOW = vtxo(10_000, 0), before_expiry(500)
OUTPUT = Output(9_900, SCRIPT, replaces=(COIN.outpoint,))
PACKAGE = Package("op", (), (input_of(COIN),), (OUTPUT,), max_fee=500)
ATTEMPT = Attempt("aa" * 32, (Outpoint.of("bb" * 32, 0),), (OUTPUT,))
TREE = phases.Tree("cc" * 32, Branch((), ATTEMPT.outpoints, b"root"), DELAY)
PROBLEM = Problem("trouble", "something went wrong")
LISTED = (sha256(b"intent").hexdigest(),)
FACTS = do.Facts(
    key="r", now=NOW, expiry_now=NOW, height=100, policy=Policy(), terms=TERMS,
    coins={COIN.outpoint: Coin(COIN, PendingForfeit("op", NOW))}, deposits={}, lapsed_deposits=(),
    unsweepable=(), pending=True, inherited=False, will_ask=True,
    is_mined=lambda txid: False, is_claimed=lambda outpoint: False,
)  # fmt: skip


def started(batch, listed=LISTED):
    return operator.BatchStarted(batch, listed, 604_672)


def at(phase, **fields):
    return Round(phase, (PACKAGE,), NOW, session=1, intents=("intent",), **fields)


def rounds():
    """Each phase, with each past that it can have."""
    signed = [{"attempts": (ATTEMPT,)}, {"attempts": (replace(ATTEMPT, dead=True),)}]
    yield from map(at, (phases.Assembling(), phases.Withdrawing(True), phases.Failed()))
    yield at(phases.SignaturesSent("b"), **signed[0])
    yield at(phases.Confirmed(ATTEMPT.txid), **signed[0])
    for phase, past in product(
        [
            phases.Registering(),
            phases.Registering(b"key", True, started("b"), unanswered=2),
            phases.Queued(b"key"),
            phases.Acked("b", DELAY, b"key"),
            phases.NoncesSent("b", TREE),
            phases.TreeSigned("b", TREE),
            phases.Waiting(),
            phases.Waiting(batch_ends=NOW + 60),
        ],
        [{}, {"retries": 9}, {"exposed": True}, *signed],
    ):
        yield at(phase, **past)


def events():
    yield from (PACKAGE, Abandon("op"), news.Crashing("round/r", PROBLEM), news.Waiver(0))
    yield from (do.StartDue(), do.RegisterDue(), do.DeadlinePassed(), do.ParkDue(), do.AskDue())
    yield from (do.TimePassed(), do.Restarted(), do.Hurried(), news.HungUp())
    for failure in (do.CallFailed, do.AskFailed, do.CheckFailed, news.Unaffordable):
        yield failure(PROBLEM)
    yield from (news.Listening(b"key"), news.Registered("intent"), news.Repriced((COIN,)))
    yield from (news.Rejected(PROBLEM, None), news.Rejected(PROBLEM, 31, TERMS, least_fee=300))
    yield from (operator.StreamEnded("cut"), started("c", ()))
    for batch in ("b", "c"):
        yield from (started(batch), news.TreeProposed(batch, "", ()), news.NoncesIn(batch, {}))
        yield news.ForfeitsWanted(batch, "", {}, (), unseen=True)
        yield from (operator.BatchFinalized(batch, ""), operator.BatchFailed(batch, "why"))
    yield from (news.Standing(True), news.Standing(False), news.NewOutputs({"op": (OUTPUT,)}))
    for fate in Fate:
        block = Block(101, "dd" * 32, NOW) if fate in (Fate.CONFIRMED, Fate.FINAL) else None
        yield from (TxNews(ATTEMPT.txid, fate, block), TxNews("ee" * 32, fate, block))
    yield from (do.Undone(ATTEMPT, TxNews(ATTEMPT.txid, fate)) for fate in (Fate.UNSEEN, Fate.DEAD))


@pytest.fixture
def steps(monkeypatch):
    """What each round makes of each event, given an operator whose transactions pass the checks."""
    tx = SimpleNamespace(txid=TREE.commitment, serialize=bytes)
    cleared = checks.Cleared(SimpleNamespace(tx=tx), ATTEMPT.outpoints, {}, {COIN.outpoint: "c"})
    monkeypatch.setattr(checks, "check_tree", lambda *_: TREE)
    monkeypatch.setattr(checks, "check_final", lambda *_: cleared)

    def outcome(round, event, facts):
        try:
            return MACHINE.advance(round, event, facts)
        except (Refused, Unexpected) as error:
            return error

    cases = product(rounds(), events(), (FACTS, replace(FACTS, inherited=True, will_ask=False)))
    return [(round, event, outcome(round, event, facts)) for round, event, facts in cases]


def taken(steps):
    return [(round, event, step) for round, event, step in steps if hasattr(step, "state")]


def kinds(step):
    return [type(command) for command in step.commands]


def test_every_pair_leads_exactly_where_the_diagram_says(steps):
    reached = defaultdict(set)
    for round, event, step in steps:
        if not isinstance(step, Unexpected):
            after = round if isinstance(step, Refused) else step.state
            reached[type(round.phase), type(event)] |= {type(after.phase)} - {type(round.phase)}
    assert reached == {pair: set(moves) for pair, moves in MACHINE.moves.items()}
    moves = {(MACHINE.label(round), MACHINE.label(step.state)) for round, _, step in taken(steps)}
    assert {(a, b) for a, b in moves if a != b} == set(MACHINE.diagram.edges)


def test_only_what_cannot_happen_is_unexpected(steps):
    unexpected = defaultdict(set)
    for round, event, step in steps:
        if isinstance(step, Unexpected) and round.phase != phases.Failed():  # That has retired.
            unexpected[type(event)].add(MACHINE.label(round))
    submitted = {"registered", "acked", "nonces_sent", "tree_signed", "signatures_sent"}
    assert unexpected == {
        Abandon: submitted | {"confirmed"},
        do.CheckFailed: {"confirmed"},
        do.Undone: set(MACHINE.diagram.states) - {"confirmed", "failed"},
    }


@pytest.mark.rule("R10")
def test_no_event_frees_coins_while_an_attempt_could_confirm(steps):
    signed = [step for round, _, step in taken(steps) if round.live]
    assert signed
    for step in signed:
        assert not isinstance(step.state.phase, phases.Withdrawing)
        assert do.HandBack not in kinds(step)


@pytest.mark.rule("R8")
def test_forfeits_leave_only_with_a_stored_and_watched_attempt(steps):
    signing = [step for _, _, step in taken(steps) if do.Forfeit in kinds(step)]
    assert signing
    for step in signing:
        assert {do.StorePath, do.Watch, do.Advance, do.Claim} <= set(kinds(step))
        assert (MACHINE.label(step.state), step.state.live[-1]) == ("signatures_sent", "cc" * 32)


@pytest.mark.rule("R7")
def test_news_of_another_batch_changes_nothing(steps):
    for round, event, step in taken(steps):
        if getattr(event, "batch", "") == "c" and not isinstance(event, operator.BatchStarted):
            assert step == do.step(round)


def test_whatever_leaves_a_session_hangs_up_and_every_state_can_be_stored(steps):
    for round, event, step in taken(steps):
        was, now = (isinstance(each.phase, phases.InSession) for each in (round, step.state))
        if was and not now and not isinstance(event, news.HungUp):
            assert news.HangUp in kinds(step)
        assert decode(encode(step.state), Round) == step.state


def test_an_earlier_session_goes_unheard():
    round, listening = replace(at(phases.Registering()), session=2), news.Listening(b"key")
    assert event_of(round, news.Heard(2, listening)) == listening
    assert event_of(round, news.Heard(1, listening)) is None
    assert event_of(round, EffectFailed(news.HangUp("r", 2), PROBLEM)) == news.HungUp()
    assert event_of(round, EffectFailed(news.HangUp("r", 1), PROBLEM)) is None
    with pytest.raises(Unexpected):
        event_of(round, listening)


@pytest.mark.rule("R1")
def test_a_raised_fee_is_the_wallets_to_pay_and_the_rounds_to_check():
    offering = at(phases.Registering(b"key"), attempts=(ATTEMPT,))
    step = MACHINE.advance(offering, news.Rejected(PROBLEM, 31, TERMS, least_fee=300), FACTS)
    assert do.Tell(WALLET, news.FeeRaised("round/r", (PACKAGE,), 300)) in step.commands
    assert step.state.packages == (PACKAGE,)

    def given(round, **changes):
        outputs = news.NewOutputs({"op": (replace(OUTPUT, **changes),)})
        return MACHINE.advance(round, outputs, FACTS).state.packages[0].fee

    assert (given(step.state, amount=9_700), given(offering, amount=9_700)) == (300, 100)
    for flaw in ({"amount": 9_499}, {"amount": 10_001}, {"script": b"another"}):
        with pytest.raises(ValueError, match="other outputs"):
            given(step.state, **flaw)


REJECTION = phases.Rejection(TERMS, 300, news.Refusal("coin"))


@pytest.mark.parametrize(
    "phase",
    [
        phases.Assembling(),
        phases.Registering(b"key", True, started("early"), 2),
        phases.Queued(b"key"),
        phases.Acked("b", DELAY, b"key"),
        phases.NoncesSent("b", TREE),
        phases.TreeSigned("b", TREE),
        phases.SignaturesSent("b"),
        phases.Waiting(5.0, 8, REJECTION),
        phases.Confirmed(ATTEMPT.txid, 5.0),
        phases.Withdrawing(True, REJECTION),
        phases.Failed(),
    ],
    ids=lambda phase: phase.label(),
)
def test_a_round_of_version_1_is_read_in_every_phase(phase):
    def raw(record):
        return msgpack.unpackb(encode(record), strict_map_key=False)

    commitment, branch, lifetime = raw(phases.NoncesSent("", TREE))[-1]
    terms, least_fee, refusal = raw(phases.Withdrawing(True, REJECTION))[-1]
    attempt = raw(news.Standing(False, found=ATTEMPT))[4]
    old = [
        "round.state", 1, phase.label(), [raw(PACKAGE)], 4, b"key", ["intent"], True,
        raw(started("early")), "b", lifetime, commitment, branch, [COIN.outpoint], [attempt], True,
        3, ATTEMPT.txid, raw(PROBLEM), False, terms, least_fee, 2, 5.0, 6, 7, 8, 9, refusal,
    ]  # fmt: skip
    assert decode(msgpack.packb(old), Round) == Round(
        phase, (PACKAGE,), opened_at=6, opened_height=7, session=4, intents=("intent",),
        claims=(COIN.outpoint,), attempts=(ATTEMPT,), exposed=True, waived_at=9, retries=3,
        problem=PROBLEM, retry=False,
    )  # fmt: skip
