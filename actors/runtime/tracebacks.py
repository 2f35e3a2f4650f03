"""A traceback that is safe to store: names and line numbers, with no value, source or path."""

from __future__ import annotations

import traceback
from itertools import dropwhile

_FRAMES, _CAUSES, _WIDTH = 20, 4, 200


def outline(error: BaseException | None) -> tuple[str, ...]:
    """In Python's order: each cause first, the innermost frame last, then the exception's type."""
    lines: list[str] = []
    for _ in range(_CAUSES):
        if error is None:
            break
        frames = (
            f"{frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        )
        below_runtime = [*dropwhile(lambda frame: frame.startswith(f"{__package__}."), frames)]
        lines[:0] = [*below_runtime[-_FRAMES:], type(error).__name__]
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return tuple(line[:_WIDTH].encode(errors="replace").decode() for line in lines)
