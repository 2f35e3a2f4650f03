"""`python -m arknode.sim.steering` names a run for each edge, and fails if one has none."""

from __future__ import annotations

import sys

from arknode.sim.results import edge_name
from arknode.sim.steering.proof import EDGES, Proof, prove


def report(proof: Proof) -> int:
    for edge in EDGES:
        run = proof.witnesses.get(edge)
        by = f"{run.steps[0].kind}, seed {run.seed}" if run else "NOT REACHED"
        sys.stdout.write(f"{edge_name(edge):56} {by}\n")
    for failed in proof.failures:
        run = failed.schedule
        sys.stdout.write(f"FAILED {run.steps[0].kind}, seed {run.seed}: {failed.violation}\n")
    sys.stdout.write(f"{len(EDGES) - len(proof.unreached)} of {len(EDGES)} edges reached\n")
    return 1 if proof.unreached or proof.failures else 0


if __name__ == "__main__":
    sys.exit(report(prove()))
