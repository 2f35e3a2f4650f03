"""`python -m arknode.sim.soak` plays some seeds, and exits with 1 at the first violation."""

from __future__ import annotations

import argparse
import math
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from arknode.engine.shutdown import interrupt, on_stop
from arknode.sim.soak.run import soak


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m arknode.sim.soak")
    parser.add_argument("--seed", type=int, default=0, help="the first run's")
    parser.add_argument("--runs", type=int, default=1, help="seeds to run, counting up")
    parser.add_argument("--seconds", type=float, default=60, help="of work and faults in each")
    parser.add_argument("--dir", type=Path, help="for the wallets; a sync is free on a RAM disk")
    given = parser.parse_args()
    if given.runs < 1 or not 0 < given.seconds < math.inf:
        parser.error("--runs and --seconds must be above zero")
    if given.dir and not given.dir.is_dir():
        parser.error(f"{given.dir} is not a directory")
    for seed in range(given.seed, given.seed + given.runs):
        directory = Path(tempfile.mkdtemp(prefix=f"arknode-soak-{seed}-", dir=given.dir))
        try:
            with on_stop(interrupt):
                tally, violation = soak(seed, given.seconds, directory)
        except KeyboardInterrupt:
            shutil.rmtree(directory)
            return 130
        print(f"Seed {seed}: {violation or 'no violation'}")
        for name in ("operations", "refusals", "faults", "deadlines"):
            print(f"  {_counts(name, getattr(tally, name))}", flush=True)
        if violation:
            print(f"The wallets, their logs and steps.log are in {directory}")
            return 1
        shutil.rmtree(directory)
    return 0


def _counts(name: str, counts: Counter[str]) -> str:
    each = ", ".join(f"{kind} {count}" for kind, count in counts.most_common())
    return f"{counts.total():,} {name}: {each}"


if __name__ == "__main__":
    sys.exit(main())
