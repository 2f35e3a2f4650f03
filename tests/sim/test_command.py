"""`arknode simulate`, and the promise that a seed replays."""

import json
import subprocess
import sys

import pytest

from arknode.actors.books import ledger
from arknode.dump.machines import MACHINES
from arknode.sim.faults import FAULTS
from arknode.sim.workload import WORKLOAD
from tests.node.cli.shell import arknode, environment


def in_two_processes(*options):
    def start(hash_seed, jobs):
        command = ["-m", "arknode", "--json", "simulate", *map(str, options), "--jobs", jobs]
        env = environment(PYTHONHASHSEED=hash_seed)
        return subprocess.Popen([sys.executable, *command], env=env, stdout=subprocess.PIPE)

    processes = [start("1", "1"), start("2", "2")]
    return (
        json.loads(each.communicate()[0]) | {"seconds": 0, "cpu_seconds": 0} for each in processes
    )


def test_a_seed_gives_one_digest_whatever_the_process_the_hash_seed_and_the_jobs():
    one, other = in_two_processes("--seed", 3, "--runs", 2, "--operations", 15)
    assert one == other
    assert (one["runs"], one["violations"]) == (2, [])
    shorter = arknode("--json", "simulate", "--seed", 3, "--runs", 2, "--operations", 2).json
    assert shorter["digest"] != one["digest"]


def test_every_kind_of_step_replays_exactly(tmp_path):
    keys = [["import_key", 0, seed] for seed in range(8)]  # Under each of a key's four scripts.
    steps = [[kind, number % 2, number] for number, kind in enumerate([*WORKLOAD, *FAULTS])]
    file = tmp_path / "run.json"
    file.write_text(json.dumps({"seed": 1, "wallets": 2, "steps": keys + steps}))
    one, other = in_two_processes("--replay", file)
    assert one == other
    assert one["violations"] == [] and set(FAULTS) <= set(one["faults"])


def test_the_summary_counts_final_states_and_lists_every_other_edge(tmp_path):
    steps = [[kind, 0, 1] for kind in ("send", "sync", "refresh", "new_terms", "sync", "offboard")]
    file = tmp_path / "run.json"
    file.write_text(json.dumps({"seed": 1, "wallets": 1, "steps": steps, "ending": "exit"}))
    summary = arknode("--json", "simulate", "--replay", file).json
    assert summary["violations"] == []
    assert (summary["faults"]["new_terms"], summary["operations"]["send"]) == (1, 1)
    assert set(summary["transitions"]) >= {
        "vtxo: Spending -> Spent",
        "vtxo: Forfeiting -> Forfeited",
        "transfer: finalizing -> completed",
    }
    assert {"exit: sweep_stored -> completed", "exit: sweep_broadcast -> completed"} & set(
        summary["transitions"]
    )
    edges = {f"{m.kind}: {old} -> {new}" for m in MACHINES for old, new in m.edges}
    assert set(summary["unreached"]) == edges - set(summary["transitions"])


def test_a_failure_gives_its_seed_a_replay_a_shrunk_schedule_and_dumps(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "finish", lambda turn, action: 1 / 0)
    failed = arknode("simulate", "--seed", 7, "--operations", 4, "--save", tmp_path)
    assert failed.status == 1
    for part in ("ZeroDivisionError", "simulate --seed 7 --operations 4", "wallet-0 scanner"):
        assert part in failed.out
    saved = json.loads((tmp_path / "7.json").read_text())
    assert saved["steps"] == [] and saved["failure"]["dumps"]["wallet-0"]["actors"]
    (again,) = arknode("--json", "simulate", "--replay", tmp_path / "7.json").json["violations"]
    assert again["message"] == saved["failure"]["message"]


def test_a_failure_under_mainnets_conditions_replays_under_them(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "finish", lambda turn, action: 1 / 0)
    failed = arknode("simulate", "--like", "mainnet", "--operations", 1, "--save", tmp_path)
    assert "simulate --seed 0 --operations 1 --like mainnet" in failed.out
    (again,) = arknode("--json", "simulate", "--replay", tmp_path / "0.json").json["violations"]
    assert again["schedule"]["like"] == "mainnet"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1 column 1"),
        ("[]", "must be an object"),
        ('{"wallets": 1, "steps": []}', "it lacks seed"),
        ('{"seed": 1, "wallets": 0, "steps": []}', "from 1 to 8 wallets"),
        ('{"seed": 1e999, "wallets": 1, "steps": []}', "seed must be a whole number"),
        ('{"seed": 1.7, "wallets": 1, "steps": []}', "seed must be a whole number"),
        ('{"seed": 1, "wallets": 1, "steps": [], "ending": "happy"}', "one of settle, exit"),
        ('{"seed": 1, "wallets": 1, "steps": [], "endng": "exit"}', "did you mean 'ending'"),
        ('{"seed": 1, "wallets": 1, "steps": [], "like": "moon"}', "like must be one of mainnet"),
        ('{"seed": 1, "wallets": 1, "steps": 3}', "steps must be a list"),
        ('{"seed": 1, "wallets": 1, "steps": [["send", 0]]}', "step 1 must be [kind, wallet"),
        ('{"seed": 1, "wallets": 1, "steps": [["dance", 0, 0]]}', "unknown kind 'dance'"),
        ('{"seed": 1, "wallets": 1, "steps": [["send", 1, 0]]}', "step 1 is for wallet 1"),
    ],
)
def test_a_bad_schedule_is_refused_by_name_and_cause(tmp_path, text, cause):
    (file := tmp_path / "bad.json").write_text(text)
    refused = arknode("simulate", "--replay", file)
    assert refused.status and "bad.json" in refused.line(refused.status)
    assert cause in refused.line(refused.status)
