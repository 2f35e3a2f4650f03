"""The official SDK, in a Node process that `sdk.mjs` runs."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from bench.stage import check

Sdk = Callable[..., Any]
"""Takes a command's name and its arguments, and returns its result."""


@contextlib.contextmanager
def running() -> Iterator[Sdk]:
    command = ["node", str(Path(__file__).with_suffix(".mjs"))]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

        def call(name: str, **arguments: Any) -> Any:
            assert process.stdin
            assert process.stdout
            print(json.dumps({"command": name, **arguments}), file=process.stdin, flush=True)
            reply = process.stdout.readline()
            check(bool(reply), f"the SDK failed at {name}")
            return json.loads(reply)

        yield call
