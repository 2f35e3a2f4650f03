"""The command line. Any module here with a `typer.Typer` named `app` adds its commands.

Every module whose name has no leading underscore is imported for each command, so it imports the
node's API inside its functions.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from arknode.cli import invocation, output
from arknode.messages.errors import ArknodeError

PIPE_CLOSED = 141  # As for other tools. A payment that was made must not look refused.


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0 if done or safely pending, 1 if not, 2 for misuse."""
    args = list(sys.argv[1:] if argv is None else argv)
    invocation.begin(args)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller.
            setattr(sys, name, io.StringIO())
    try:
        status = _guarded(args)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again as it exits, and would report the same failure with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        output.note(f"error: cannot write the output: {error.strerror}")
        return 1
    return status


def _guarded(args: list[str]) -> int:
    try:
        from arknode.cli import _shortcut

        if (status := _shortcut.run(args)) is not None:
            return status
        from arknode.cli import program

        return program.run(args)
    except ArknodeError as error:
        output.failure(error.code, error.message)
        return 2 if error.code == "usage" else 1
    except KeyboardInterrupt:
        output.failure("interrupted", "interrupted; stored work resumes with `arknode sync`")
        return invocation.INTERRUPTED
    except BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("ARKNODE_DEBUG"):
            raise
        if isinstance(error, OSError):
            where = f"{error.filename}: " if error.filename else ""
            output.failure("os_error", f"{where}{error.strerror or error}")
        else:
            hint = "set ARKNODE_DEBUG=1 for a traceback"
            output.failure("internal_error", f"{type(error).__name__}: {error} ({hint})")
        return 1
