"""`arknode devnet serve` gives each switch to the network that it serves."""

import json
from dataclasses import replace

import httpx

from arknode.devnet import server
from arknode.devnet.operator import SessionSchedule
from arknode.devnet.profile import MAINNET, Profile
from tests.node.cli.shell import arknode, spawned


def profile_for(monkeypatch, line):
    made = []

    def serve(directory, port, *, clock, on_ready, **traits):
        made.append(Profile.of(**traits))

    monkeypatch.setattr(server, "serve", serve)
    assert arknode("devnet", "serve", *line.split()).status == 0
    return made[0]


def test_single_switches_add_up_to_mainnet(monkeypatch):
    line = (
        "--batch-lifetime 2591744 --exit-delay 605184 --checkpoint-delay 605184 "
        "--session-seconds 60 --max-amount 50000000 --expiry-gap 2505216 --onchain-fee 200 "
        "--no-offboard --no-error-details --retired-signer --dialect mempool "
        "--explorer-limit 700 --operator-limit 100 --block-seconds 600"
    )
    fees = replace(MAINNET.settings.fees, offchain_input="")
    assert profile_for(monkeypatch, line) == MAINNET.changed(fees=fees)
    assert profile_for(monkeypatch, "") == Profile()


def test_a_switch_overrides_the_likeness(monkeypatch):
    line = "--like mainnet --expiry-gap 0 --offboard --deposit-fee 5 --schedule 60"
    assert profile_for(monkeypatch, line) == MAINNET.changed(
        max_expiry_gap=0,
        offboard=True,
        fees=replace(MAINNET.settings.fees, onchain_input="5.0"),
        schedule=SessionSchedule(3_600, 60),
    )


def test_a_served_network_is_like_mainnet(tmp_path):
    line = ("devnet", "serve", "--port", 0, "--like", "mainnet", "--explorer-limit", 2, "--json")
    with spawned("--dir", tmp_path, *line) as process:
        url = json.loads(process.stdout.readline())["url"]
        with httpx.Client(base_url=url, trust_env=False) as http:
            assert http.get("/v1/info").json()["unilateralExitDelay"] == "605184"
            fees = [http.get("/esplora/v1/fees/recommended").status_code for _ in range(3)]
            before = http.post("/devnet/mine", json={"blocks": 1}).json()["height"]
            after = http.post("/devnet/advance", json={"seconds": 3_700}).json()["height"]
    assert (fees, after - before) == ([200, 200, 429], 6)
