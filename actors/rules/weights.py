"""Upper bounds on the weight that an operator counts for an intent or a payment of ours."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.messages.round import Output
from arknode.storage.delegate_keys import DELEGATE_KEYS
from arknode.storage.txn import View

INPUT = 432
"""An outpoint and sequence, two signatures, the collaborative leaf and its control block."""
THREE_LEAF_INPUT = INPUT + 32
"""Its control block has one more hash."""
OVERHEAD = 96 + THREE_LEAF_INPUT
"""The header, with an anchor or a proof's extra input."""
_ASSET_BYTES, _PACKET_BYTES = 63, 24
"""One asset's group with one input and one output; and the output that holds the groups."""


def heaviest_input(view: View) -> int:
    """Of any coin that the wallet may hold."""
    return INPUT if DELEGATE_KEYS.is_empty(view) else THREE_LEAF_INPUT


def weight(inputs: int, outputs: Iterable[Output], each: int = INPUT) -> int:
    return inputs * each + 4 * sum(map(_size, outputs))


def _size(output: Output) -> int:
    packet = _PACKET_BYTES + _ASSET_BYTES * len(output.assets) if output.assets else 0
    return 9 + len(output.script) + packet


def fits(inputs: int, outputs: Iterable[Output], limit: int, each: int = INPUT) -> bool:
    return OVERHEAD + weight(inputs, outputs, each) <= limit
