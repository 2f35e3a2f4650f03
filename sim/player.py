"""The process behind a `Player`: a line in for each schedule, and a line out for its outcome."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import shutil
import sys
import tempfile

from arknode.sim import results
from arknode.sim.players import READY
from arknode.sim.schedule import Schedule
from arknode.sim.simulate import play


def main(scratch: str) -> None:
    tempfile.tempdir = scratch
    answers = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)  # Whatever else is printed must not pass for an outcome.
    faulthandler.enable()
    results.code_digest()  # Now, while the files are still those that were imported.
    gc.freeze()
    try:
        answers.write(READY)
        for line in sys.stdin:
            timeout, _, schedule = line.partition(" ")
            # Its watchdog needs no GIL, so it also ends a run that is stuck inside a library.
            faulthandler.dump_traceback_later(float(timeout), exit=True)
            outcome = play(Schedule.from_json(json.loads(schedule)))
            faulthandler.cancel_dump_traceback_later()
            answers.write(results.line_of(outcome))
    except BrokenPipeError:
        pass
    shutil.rmtree(scratch, ignore_errors=True)  # Its parent was killed.


if __name__ == "__main__":
    main(sys.argv[1])
