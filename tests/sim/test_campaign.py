"""Campaigns: the results file, runs that hang or die, and a cluster."""

import json
import os
import signal
import sys
from collections import Counter
from dataclasses import replace

import pytest

from arknode.messages.errors import InvalidInput, Refused
from arknode.sim import campaign as campaigns
from arknode.sim import players, results
from arknode.sim.campaign import campaign
from arknode.sim.schedule import Schedule, Step, like_of
from arknode.sim.simulate import play
from tests.node.cli.shell import arknode

SHORT = [Schedule(seed, 1, (Step("send", 0, seed),)) for seed in range(3)]
TIMES = ("seconds", "cpu_seconds", "resumed")


def findings(summary):
    return {key: value for key, value in summary.as_json().items() if key not in TIMES}


@pytest.fixture(scope="module")
def outcomes():
    return [play(each) for each in SHORT]


@pytest.fixture
def expected(outcomes):
    summary = campaigns.Summary()
    for outcome in outcomes:
        summary.add(outcome)
    return findings(summary)


@pytest.fixture
def played(outcomes, monkeypatch):
    """The seeds that are sent to a process, which is spared."""
    seeds = []

    def answer(self, schedule, timeout):
        seeds.append(json.loads(schedule)["seed"])
        return results.line_of(outcomes[seeds[-1]])

    monkeypatch.setattr(players.Players, "play", answer)
    return seeds


@pytest.mark.parametrize("tail", [b"", b"{", b'{"code": "12', b"\0" * 40])
def test_a_campaign_resumes_after_a_torn_line(tmp_path, outcomes, expected, played, tail):
    (file := tmp_path / "results").write_bytes(results.line_of(outcomes[1]).encode() + tail)
    summary = campaign(SHORT, results=file)
    assert (played, summary.resumed, findings(summary)) == ([0, 2], 1, expected)
    assert sorted(json.loads(line)["seed"] for line in file.read_text().splitlines()) == [0, 1, 2]
    assert (findings(campaign(SHORT, results=file)), played) == (expected, [0, 2])


def test_lines_of_other_code_or_options_stay_and_count_for_nothing(tmp_path, outcomes, played):
    old = results.line_of(outcomes[0]).replace(results.code_digest(), "0" * 16)
    other = results.line_of(replace(outcomes[1], schedule=replace(SHORT[1], like="mainnet")))
    (file := tmp_path / "results").write_text(old + other)
    summary = campaign(SHORT, results=file)
    assert (played, summary.resumed, summary.outdated) == ([0, 1, 2], 0, 1)
    assert file.read_text().startswith(old + other)


@pytest.mark.parametrize("text", ["notes", '{"seed": 1}', '{"code": "12\n{"code": "12"}\n'])
def test_a_file_of_anything_else_is_refused_and_left_alone(tmp_path, text):
    (file := tmp_path / "results").write_text(text)
    with pytest.raises(InvalidInput, match=r"line 1 of .* is not the result of a run"):
        campaign(SHORT, results=file)
    assert file.read_text() == text


def test_one_campaign_writes_to_a_file_at_a_time(tmp_path):
    first = results.Results(tmp_path / "results")
    with pytest.raises(Refused, match="another campaign"):
        campaign(SHORT, results=tmp_path / "results")
    first.close()


def test_a_worker_with_other_code_is_refused(played, monkeypatch):
    monkeypatch.setattr(campaigns, "code_digest", lambda: "0" * 16)
    with pytest.raises(Refused, match="a worker has other code"):
        campaign(SHORT)


def test_a_run_that_hangs_or_dies_fails_alone_and_is_played_again(
    tmp_path, outcomes, expected, monkeypatch
):
    real, file = players.Player.play, tmp_path / "results"

    def unlucky(player, schedule, timeout):
        seed = json.loads(schedule)["seed"]
        if seed == 1:
            os.kill(player.process.pid, signal.SIGKILL)
        return real(player, schedule, 0.001 if seed == 2 else timeout)

    with monkeypatch.context() as patch:
        patch.setattr(players.Player, "play", unlucky)
        summary = campaign(SHORT, results=file)
    died, hung = (str(each.violation) for each in summary.failures)
    assert died == "died: its process was killed by signal 9"
    assert hung.startswith("hung: the run had not ended after 0.001 s, at ")
    assert (summary.runs, summary.digests[0]) == (3, outcomes[0].digest)
    again = campaign(SHORT, results=file)
    assert (again.resumed, findings(again)) == (1, expected)


def test_a_simulator_that_cannot_start_is_no_fault_of_a_seed(tmp_path, monkeypatch):
    (tmp_path / "pbk.py").write_text("raise ImportError('no kernel here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(Refused, match="cannot start the simulator: ImportError: no kernel here"):
        campaign(SHORT[:1], timeout=600)


def test_a_cluster_gives_the_digest_of_one_core(expected):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    # With no dashboard it still serves health checks, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster:
        assert findings(campaign(SHORT, cluster=cluster.scheduler_address)) == expected
        (hung,) = campaign(SHORT[:1], cluster=cluster.scheduler_address, timeout=0.001).failures
        assert hung.violation.invariant == "hung"
        with Client(cluster) as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) >= len(SHORT)


@pytest.mark.parametrize("address", ["foo://127.0.0.1:1", "127.0.0.1"])
def test_a_bad_address_of_a_cluster_is_refused(address):
    assert "is not a Dask scheduler's address" in arknode("simulate", "--cluster", address).line(1)


def test_a_cluster_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused = arknode("simulate", "--cluster", "tcp://127.0.0.1:1")
    assert "arknode[cluster]" in refused.line(1)


def test_half_the_seeds_are_like_mainnet_whatever_else_they_pick():
    likes = Counter(seed % 12 for seed in range(12_000) if like_of(seed))
    assert likes.total() == 6_000
    assert all(450 < likes[rest] < 550 for rest in range(12))


@pytest.mark.parametrize("like", [None, "mainnet", "devnet"])
def test_the_seed_picks_the_conditions_unless_they_are_given(monkeypatch, like):
    given = []
    monkeypatch.setattr(
        campaigns, "campaign", lambda schedules, **_: given.extend(schedules) or campaigns.Summary()
    )
    assert arknode("simulate", "--runs", 4, *(("--like", like) if like else ())).status == 0
    wanted = {None: [*map(like_of, range(4))], "mainnet": ["mainnet"] * 4, "devnet": [None] * 4}
    assert [each.like for each in given] == wanted[like]
