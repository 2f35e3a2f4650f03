"""Upper bounds on the weight that an operator counts for an intent or a payment of ours."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.messages.round import Output

INPUT = 432
"""An outpoint and sequence, two signatures, the collaborative leaf and its control block."""
OVERHEAD = 96 + INPUT
"""The header, with an anchor or a proof's extra input."""


def weight(inputs: int, outputs: Iterable[Output]) -> int:
    return inputs * INPUT + sum(4 * (9 + len(output.script)) for output in outputs)


def fits(inputs: int, outputs: Iterable[Output], limit: int) -> bool:
    return OVERHEAD + weight(inputs, outputs) <= limit
