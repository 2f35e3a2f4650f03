"""Commands as whole processes, beside one that only imports the store's libraries."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

from bench.measure import Row, Step, interleave, note
from bench.stage import check, expect, stage

_MOVEMENTS = 50
"""A full page of `history`."""


def run(scratch: Path) -> list[Row]:
    with stage(scratch) as network:
        with network.wallet("payee") as payee:
            to = payee.address()
        with network.wallet("wallet") as node:
            network.grant(node.address(), 10_000, 100)
            expect(node, 1_000_000)
            with network.wallet("idle") as idle:
                network.grant(idle.address(), 10_000, 100)
                expect(idle, 1_000_000)
            for _ in range(_MOVEMENTS):
                node.send(to, 400).result()
            here, there = partial(_command, node.directory), partial(_command, idle.directory)
            peer = [sys.executable, "-c", "import lmdb, msgpack, pykka"]
            rates = interleave(
                {
                    "send": here("Send: successful", "send", to, "400"),
                    "history": here("-400 sat", "history"),
                    "health": here('"running": true', "health", "--json"),
                    "balance": there("1,000,000", "balance"),
                    "peer": partial(_run, peer, ""),
                }
            )
    ms = {name: 1000 / rate for name, rate in rates.items()}
    beside = {name: ms[name] for name in ("send", "history", "health")}
    note("Beside a running node: " + ", ".join(f"{k} {v:.0f} ms" for k, v in beside.items()))
    slowest = "send, history and health beside a node, the slowest, vs three imports"
    return [
        Row("arknode balance vs three imports", ms["balance"], ms["peer"], 3, " ms", at_most=True),
        Row(slowest, max(beside.values()), ms["peer"], 3, " ms", at_most=True),
    ]


def _command(directory: Path, shows: str, *args: str) -> Step:
    program = str(Path(sysconfig.get_path("scripts"), "arknode"))
    return partial(_run, [program, "--dir", str(directory), *args], shows)


def _run(command: list[str], shows: str) -> int:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    check(shows in output, f"{command[0]} printed {output!r}")
    return 1
