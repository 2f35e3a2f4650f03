"""A sample of the aims. `python -m arknode.sim.steering` plays them all."""

import random

import pytest

from arknode.sim import simulate
from arknode.sim.results import edge_name
from arknode.sim.schedule import Schedule, Step
from arknode.sim.steering import DRAWN, STEERING
from arknode.sim.steering.__main__ import report
from arknode.sim.steering.aims import SCRIPTS
from arknode.sim.steering.ambush import script
from arknode.sim.steering.proof import EDGES, alone, prove
from arknode.sim.steering.scene import WORDS


def edges_of(kind):
    outcome = alone(kind)
    assert outcome.violation is None
    return set(map(edge_name, outcome.tally.transitions))


@pytest.mark.parametrize(
    ("kind", "edge"),
    [
        ("aim:overtaken_tree_signed", "round: tree_signed -> confirmed"),
        ("aim:crash_at_start", "round: assembling -> withdrawing"),
        ("aim:backup_withdrawing", "round: withdrawing -> waiting"),
        ("aim:exit_overtaken_then_reorg", "vtxo: Forfeited -> UnilateralExit"),
        ("aim:void_once_final", "vtxo: Live -> Failed"),
        ("aim:offboard_revived", "offboard: failed -> confirming"),
        ("aim:old_offboard_revived", "vtxo: Live -> Forfeiting"),
        ("aim:old_offboard_revived_late", "vtxo: Expired -> Forfeiting"),
        ("aim:sweep_reorged", "exit: sweep_broadcast -> publishing"),
        ("aim:invoice_dropped", "ark.invoice: expired -> waiting"),
        ("aim:delegate_lost_ack", "ark.delegate: acked -> queued"),
        ("aim:renewal_reorged", "ark.renewal: reorged -> booked"),
        ("leaf_of_both", "transfer: awaiting_peer -> countersigning"),
    ],
)
def test_an_aim_reaches_its_edge_and_passes_the_judge(kind, edge):
    assert edge in edges_of(kind)


def test_each_step_of_one_turn_counts_and_the_leap_over_them_does_not():
    edges = edges_of("aim:split")
    assert {"offboard: signed -> confirming", "offboard: confirming -> settled"} <= edges
    assert {edge for edge in edges if edge.startswith("offboard") and ": - " not in edge} <= set(
        map(edge_name, EDGES)
    )


def test_a_move_that_its_turn_takes_back_does_not_count():
    assert "vtxo: Live -> Spending" not in edges_of("aim:offboard_reply_lost")


def test_the_proof_fails_for_an_edge_that_no_aim_reaches(capsys):
    assert report(prove(["aim:invoice_cancelled"], seeds=1)) == 1
    lines = {line[:56].strip(): line[57:] for line in capsys.readouterr().out.splitlines()}
    assert lines["ark.invoice: waiting -> cancelled"] == "aim:invoice_cancelled, seed 0"
    assert lines["ark.invoice: waiting -> paid"] == "NOT REACHED"


def test_every_script_uses_known_words_and_phases():
    phases = {f"@{kind}:{phase}" for kind, *edge in EDGES for phase in edge}
    for text in (*SCRIPTS.values(), *(script(random.Random(seed)) for seed in range(500))):
        for each in text.split():
            assert each.isdigit() or each in phases or each.partition(":")[0] in WORDS, text


def test_seeds_draw_ambushes_and_aims():
    kinds = {step.kind for seed in range(40) for step in simulate.draw(seed).steps}
    assert {"ambush"} < kinds & set(STEERING) <= {"ambush", *DRAWN}


def test_an_ambush_is_the_same_each_time():
    schedule = Schedule(1, 2, tuple(Step("ambush", 0, seed) for seed in range(3)))
    first, second = simulate.play(schedule), simulate.play(schedule)
    assert (first.violation, first.tally.faults["ambush"]) == (None, 3)
    assert first.digest == second.digest
