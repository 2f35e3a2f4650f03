"""The delegate's machine alone: every phase against every event."""

from dataclasses import replace
from hashlib import sha256
from itertools import product

import pytest

from arknode.actors.delegate import checks
from arknode.actors.delegate.machine import MACHINE
from arknode.actors.delegate.steps import Facts, KeepBranches, Trouble
from arknode.actors.policy import Policy
from arknode.messages import delegate_server as m
from arknode.messages.codec import decode, encode
from arknode.messages.operator import BatchFailed, BatchFinalized, BatchStarted
from arknode.messages.round import ForfeitsWanted, Listening, NoncesIn, TreeProposed
from arknode.messages.round_state import Tree
from arknode.messages.runtime import Problem
from arknode.protocol.branch import Branch
from arknode.protocol.outpoint import Outpoint
from tests.actors.vtxo.coins import DELAY
from tests.actors.wallet.test_compose import TERMS

TREE = Tree("cc" * 32, Branch((), (), b"root"), DELAY)
COIN = Outpoint.of("aa" * 32, 0)
RENEWALS = {
    id: m.Renewal(id, (COIN,), (), (), 0, b"", 330, 0, 1, 9, 1, m.RenewalStatus.QUEUED, intent=id)
    for id in "ab"
}
FACTS = Facts(5, Policy(), RENEWALS.values, RENEWALS.get, lambda id: None, lambda txid: False)


def started(batch, *intents):
    return BatchStarted(batch, tuple(sha256(id.encode()).hexdigest() for id in intents), 604_672)


PHASES = [
    m.Idle(),
    m.Opening(),
    m.Registering(),
    m.Registering(started("this", "a")),
    m.Queued(),
    m.Acked("this", ("a",), DELAY),
    m.NoncesSent("this", ("a",), TREE),
    m.TreeSigned("this", ("a",), TREE),
    m.ForfeitsSent("this", ("a",), TREE.commitment),
    m.Resting(),
]
EVENTS = [
    m.Wake(),
    m.StopServing(),
    Listening(b"key"),
    m.Registered("a", "a"),
    m.Reviewed((m.Verdict("a", m.RenewalStatus.CANCELLED),)),
    m.AllOffered(),
    Trouble(Problem("trouble", "something went wrong")),
    started("next"),
    *(
        event
        for batch in ("this", "next")
        for event in (
            started(batch, "b"),
            TreeProposed(batch, "", ()),
            TreeProposed(batch, "", ("node",)),
            NoncesIn(batch, {}),
            ForfeitsWanted(batch, "", {}, (("node", (COIN,)),)),
            ForfeitsWanted(batch, "", {}, (("node", (COIN,)),), unseen=True),
            BatchFinalized(batch, TREE.commitment),
            BatchFailed(batch, "why"),
        )
    ),
]


@pytest.fixture
def steps(monkeypatch):
    cleared = checks.Cleared(None, {"a": None}, ("forfeit",))
    monkeypatch.setattr(checks, "check_tree", lambda *_: TREE)
    monkeypatch.setattr(checks, "check_final", lambda *_: cleared)
    states = (
        m.Delegate(m.DelegateSettings(), b"key", TERMS, phase, serving, 1, wave)
        for phase, serving, wave in product(PHASES, (True, False), (("a",), ("a", "b")))
    )
    states = [replace(s, wave=()) if isinstance(s.phase, m.Idle | m.Resting) else s for s in states]
    return [(s, event, MACHINE.advance(s, event, FACTS)) for s, event in product(states, EVENTS)]


def test_every_pair_has_a_rule_and_every_drawn_move_is_made(steps):
    assert {(type(state.phase), type(event)) for state, event, _ in steps} == set(MACHINE.rules)
    moves = {(MACHINE.label(state), MACHINE.label(step.state)) for state, _, step in steps}
    assert {move for move in moves if move[0] != move[1]} == set(MACHINE.diagram.edges)
    assert all(decode(encode(step.state), m.Delegate) == step.state for *_, step in steps)


@pytest.mark.rule("D14")
def test_forfeits_leave_once_with_the_branches_and_after_the_chain_was_asked(steps):
    sending = [each for each in steps if m.SendForfeits in map(type, each[2].commands)]
    assert {type(state.phase) for state, *_ in sending} == {m.TreeSigned}
    for _, event, step in sending:
        assert event.unseen and event.batch == "this"
        assert isinstance(step.commands[0], KeepBranches)


def test_a_request_that_is_judged_has_left_the_wave_and_any_batch(steps):
    for *_, step in steps:
        judged = [each.id for each in step.commands if isinstance(each, m.Verdict)]
        assert len(set(judged)) == len(judged) and set(judged).isdisjoint(step.state.wave)
        assert set(getattr(step.state.phase, "members", ())) <= set(step.state.wave)
