"""How deep a transaction is.

Only the scanner declares one final, since only it takes that back after a deep reorg. Whoever
books money on finality asks `watches.declared_final`; the rest need only these.
"""

from __future__ import annotations

from arknode.actors.policy import Policy
from arknode.messages.chain import Block
from arknode.messages.scanner import Fate

VISIBLE = (Fate.MEMPOOL, Fate.CONFIRMED, Fate.FINAL)


def is_final(block: Block | None, tip: Block, policy: Policy) -> bool:
    return block is not None and block.confirmations(tip.height) >= policy.final_confirmations


def has_depth(fate: Fate, block: Block | None, tip_height: int | None, depth: int) -> bool:
    """By the scanner's news, which the stored tip may lag behind. Depth zero is the mempool."""
    if block is None or tip_height is None:
        return depth <= 0 and fate in VISIBLE
    return fate is Fate.FINAL or max(1, block.confirmations(tip_height)) >= depth
