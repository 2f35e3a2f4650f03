"""Upper bounds on the weight that an operator counts for an intent or a payment of ours."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.messages.round import Output

INPUT = 432
"""An outpoint and sequence, two signatures, the collaborative leaf and its control block."""
OVERHEAD = 96 + INPUT
"""The header, with an anchor or a proof's extra input."""
_ASSET_BYTES, _PACKET_BYTES = 63, 24
"""One asset's group with one input and one output; and the output that holds the groups."""


def weight(inputs: int, outputs: Iterable[Output]) -> int:
    return inputs * INPUT + 4 * sum(map(_size, outputs))


def _size(output: Output) -> int:
    packet = _PACKET_BYTES + _ASSET_BYTES * len(output.assets) if output.assets else 0
    return 9 + len(output.script) + packet


def fits(inputs: int, outputs: Iterable[Output], limit: int) -> bool:
    return OVERHEAD + weight(inputs, outputs) <= limit
