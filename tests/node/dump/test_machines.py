"""The diagrams against the code. If one fails, a diagram lacks a state or an edge."""

import re
import typing
from dataclasses import replace
from itertools import pairwise

import pytest

from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import deadlines
from arknode.actors.vtxo import machine as lifecycle
from arknode.dump.machines import MACHINES
from arknode.messages import coins, exit, round_state
from arknode.messages import vtxo as events
from arknode.messages.codec import RECORDS
from arknode.messages.disputes import NO_DISPUTE
from arknode.messages.errors import Refused
from arknode.storage.coins import VTXOS
from arknode.storage.exits import ENDED_JOBS, JOBS
from arknode.storage.traces import TURNS
from tests.books import DAY, outside_address

BY_KIND = {machine.kind: machine for machine in MACHINES}
VTXO, ROUND, TRANSFER, EXIT = (BY_KIND[kind] for kind in ("vtxo", "round", "transfer", "exit"))


def test_each_diagram_has_exactly_the_states_of_its_machine():
    unions = (*typing.get_args(coins.State), *typing.get_args(coins.Terminal))
    assert set(VTXO.states) == {state.__name__ for state in unions}
    assert set(ROUND.states) == {
        c.label() for c in RECORDS.values() if issubclass(c, round_state.Phase)
    }
    assert set(EXIT.states) == set(exit.Phase)


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.kind)
def test_every_state_is_reached_and_mermaid_has_every_edge(machine):
    reached = set(machine.starts)
    for _ in machine.states:
        reached |= {target for source, target in machine.edges if source in reached}
    assert reached == set(machine.states) >= {*machine.ends, *(a for a, _ in machine.edges)}
    header, *lines = machine.mermaid().splitlines()
    drawn = [re.fullmatch(r" +(\S+) --> ([^\s:]+)(: [\w ,]+)?", line).group(1, 2) for line in lines]
    assert header == "stateDiagram-v2"
    assert {edge for edge in drawn if "[*]" not in edge} == set(machine.edges)


def every_event(expires_at=0):
    yield from (events.Tick(), events.Tick(late=True), events.ExitFailed(), events.Fatal("why"))
    yield from (events.ForceExit(trigger) for trigger in coins.ExitTrigger)
    yield from (events.ForfeitConfirmed("tx", waived) for waived in (False, True))
    for event in (events.ForfeitUndone, events.SpendCompleted, events.ExitConfirmed):
        yield event("tx")
    yield from (events.SpentElsewhere("tx"), events.Amend(dispute=NO_DISPUTE))
    yield from (events.Redate(expires_at), events.Release("op", retry_at=expires_at))
    yield events.ForfeitRequest("op", "round", None, b"")
    for flag in (False, True):
        yield from (events.ReserveForfeit("op", flag), events.ReserveSpend("op", flag))
        yield from (events.Engage("op", flag), events.Release("op", flag))
        yield events.Release(coins.AUTO, flag)


def test_the_vtxo_diagram_is_exactly_what_advance_can_do(alice, monkeypatch):
    (outpoint,) = alice.grant(5_000)
    with alice.process.store.read() as view:
        first = VTXOS.need(view, outpoint)
    monkeypatch.setattr(lifecycle, "build_forfeit", lambda *_: outpoint)  # Any txid will do.
    handled_by_the_shell = {events.Admit, events.Withdraw}
    defined = {c for c in vars(events).values() if events.VtxoEvent in getattr(c, "__bases__", ())}
    assert {type(event) for event in every_event()} == defined - handled_by_the_shell

    times = deadlines(first.vtxo, Policy())
    moments = (first.vtxo.created_at, times.refresh_at, times.critical_at, times.expires_at)
    unserved = replace(first, state=coins.Expired(), refresh_failures=9, refresh_failed_at=2**40)
    seen, waiting, edges = set(), [first, unserved], set()
    while waiting:
        coin = waiting.pop()
        for event, now in (
            (event, now) for event in every_event(times.expires_at) for now in moments
        ):
            try:
                after = lifecycle.advance(coin, event, now, Policy()).coin
            except Refused:
                continue
            edges.add((type(coin.state).__name__, type(after.state).__name__))
            if after.state not in seen:
                seen.add(after.state)
                waiting.append(replace(first, state=after.state))
    assert {(a, b) for a, b in edges if a != b} == set(VTXO.edges)


def assert_drawn(machine, moves, at_least):
    """`-` is an actor before its beginning or after its end."""
    moves = {(before, after) for before, after in moves if before != after}
    assert {state for move in moves for state in move} - {"-"} <= set(machine.states)
    assert {move for move in moves if "-" not in move} - set(machine.edges) == set()
    assert len(moves & set(machine.edges)) >= at_least


def traced_moves(node, machine):
    with node.process.store.read() as view:
        turns = [turn for turn in TURNS.values(view) if turn.address.startswith(f"{machine.kind}/")]
    return {(turn.before, turn.after) for turn in turns}


def test_varied_rounds_and_payments_stay_on_their_diagrams(world, alice, bob):
    def recover():
        assert world.run_until(lambda: not alice.pending(), 3_600)
        world.advance(3_600)  # Outlasts any ban.

    faults = world.operator.faults
    alice.grant(40_000, 30_000, 20_000)
    alice.send(bob.address(), 1_000).result()
    alice.cancel(alice.prepare(bob.address(), 1_000))
    alice.commit(alice.prepare(bob.address(), 1_000)).result()
    alice.deposit(10_000)
    alice.board().result()
    alice.leave(outside_address(), [alice.vtxos()[0].outpoint]).result()
    for fault in ("drop_intents", "short_output", "bad_tree_signature", "withhold_commitment"):
        setattr(faults, fault, True)
        alice.refresh([alice.vtxos()[0].outpoint])
        world.run(70)
        faults.clear()
        recover()
    for commits in (3, 5, 7):
        alice.refresh([alice.vtxos()[0].outpoint])
        alice.process.crash_after(commits)
        recover()
    world.advance(6.5 * DAY)
    alice.sync()
    assert {(a, b) for a, b in traced_moves(alice, ROUND) if "-" != a != b} == {
        *pairwise(list(ROUND.states)[:9]),  # A run that goes well.
        ("acked", "signatures_sent"),
        ("waiting", "registering"),
        ("withdrawing", "failed"),
        *(
            (phase, "withdrawing")
            for phase in ("registered", "acked", "nonces_sent", "tree_signed")
        ),
    }
    assert traced_moves(alice, TRANSFER) & set(TRANSFER.edges) == {
        ("prepared", "failed"),
        ("prepared", "submitting"),
        ("submitting", "finalizing"),
        ("finalizing", "completed"),
    }
    assert_drawn(VTXO, traced_moves(alice, VTXO), at_least=5)


def test_varied_exits_stay_on_their_diagram(world, alice, monkeypatch):
    """An exit's phases are rows of one actor, so they are taken from its writes, not traces."""
    phases, moves = {}, set()

    def noting(put):
        def noted(txn, outpoint, job):
            moves.add((phases.get(job.action, "-"), job.phase.value))
            phases[job.action] = job.phase.value
            put(txn, outpoint, job)

        return noted

    for table in (JOBS, ENDED_JOBS):
        monkeypatch.setattr(table, "put", noting(table.put))
    one, other = alice.grant(100_000, 50_000)
    alice.deposit(50_000, onchain=True)
    alice.cancel(alice.exit([other]))
    operation = alice.exit([one])
    operation.wait()
    dump = alice.dump(one)
    assert dump.exits == {"waiting_for_delay": 1}
    assert dump.actors[0].waiting_for == f"exit {operation.id}, now at waiting_for_delay"
    world.advance(DAY + 600)
    operation.result()
    taken = {(old, new) for old, new in moves if old not in ("-", new)}
    assert taken == {*pairwise(list(EXIT.states)[:-1]), ("pending", "failed")} <= set(EXIT.edges)
