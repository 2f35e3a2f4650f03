"""`arknode balance` as a whole process, beside one that only imports the store's libraries."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
from pathlib import Path

from bench.measure import Row, interleave
from bench.stage import check, expect, stage


def run(scratch: Path) -> list[Row]:
    with stage(scratch) as network, network.wallet("wallet") as node:
        network.grant(node.address(), 10_000, 100)
        expect(node, 1_000_000)
    balance = [str(Path(sysconfig.get_path("scripts"), "arknode")), "--dir", str(node.directory)]
    rate = interleave(
        {
            "ours": lambda: _run([*balance, "balance"], "1,000,000"),
            "peer": lambda: _run([sys.executable, "-c", "import lmdb, msgpack, pykka"], ""),
        }
    )
    ours, peer = 1000 / rate["ours"], 1000 / rate["peer"]
    return [Row("arknode balance vs three imports", ours, peer, 3, " ms", at_most=True)]


def _run(command: list[str], shows: str) -> int:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    check(shows in output, f"{command[0]} printed {output!r}")
    return 1
