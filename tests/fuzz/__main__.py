"""Fuzz the parsers: only typed errors, in bounded time and memory."""

import argparse
import faulthandler
import itertools
import random
import sys
import time
import traceback
from collections import Counter

from hypothesis import Phase, given, seed, settings

from tests.fuzz.bounds import Cost, bounded
from tests.fuzz.harness import SETTINGS, inputs, outcome
from tests.fuzz.targets import TARGETS

BATCH = 200
ROW = "{:<16}{:>9}{:>9}{:>10}{:>9}{:>9}{:>8}"


class Campaign:
    """One target's run. Of the faults raised at one place, it keeps the shortest input."""

    def __init__(self, target):
        self.target, self.samples = target, target.samples()
        self.outcomes, self.worst, self.faults = Counter(), Cost(), {}
        for sample in self.samples:  # Imports and compiled patterns are no input's cost.
            sample.parse(sample.write(sample.value))

    def attempt(self, sample, data):
        try:
            with bounded(len(data), self.worst, self.target.spare_bytes):
                error = outcome(self.target, sample, data)
        except Exception as fault:
            known = self.faults.get(place := (type(fault), _origin(fault)))
            if known is None or len(data) < len(known[1]):
                self.faults[place] = (sample, data, fault)
            error = fault
        self.outcomes[None if error is None else _origin(error)] += 1

    def run(self, first_seed, seconds, examples):
        for data in self.target.floods():
            self.attempt(self.samples[0], data)
        end, left = time.process_time() + seconds, examples
        for number in itertools.count():
            size = min(left, BATCH) if examples else BATCH

            @seed(f"{first_seed} {number}")
            @settings(SETTINGS, max_examples=size, phases=[Phase.generate])
            @given(inputs(self.samples))
            def batch(case):
                self.attempt(*case)

            batch()
            left -= size
            if left <= 0 if examples else time.process_time() >= end:
                return


def _origin(error):
    """The lines that led to it, which tell one kind of refusal from another."""
    while error.__cause__:
        error = error.__cause__
    return tuple((f.f_code, line) for f, line in traceback.walk_tb(error.__traceback__))[-2:]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; default all")
    parser.add_argument("--seconds", type=float, default=120, help="CPU time, shared by them")
    parser.add_argument("--examples", type=int, default=0, help="for each, in place of a time")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if args.examples < 0:
        parser.error("--examples cannot be negative")
    names, faults = args.targets or list(TARGETS), 0
    faulthandler.enable()
    print(f"seed {args.seed}")
    print(ROW.format("target", "inputs", "taken", "refusals", "max ms", "max KiB", "faults"))
    for name in names:
        run = Campaign(TARGETS[name])
        run.run(args.seed, args.seconds / len(names), args.examples)
        counts = (run.outcomes.total(), run.outcomes[None], len(run.outcomes.keys() - {None}))
        costs = (round(run.worst.seconds * 1000), run.worst.peak >> 10)
        print(ROW.format(name, *counts, *costs, len(run.faults)), flush=True)
        faults += len(run.faults)
        for sample, data, fault in run.faults.values():
            print(f"\nFrom {sample}, length {len(data)}: {data!a:.2000}", file=sys.stderr)
            traceback.print_exception(fault, limit=-4)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
