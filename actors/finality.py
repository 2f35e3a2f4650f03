"""When a block is deep enough to act on what cannot be taken back."""

from __future__ import annotations

from arknode.actors.policy import Policy
from arknode.messages.chain import Block


def is_final(block: Block | None, tip: Block, policy: Policy) -> bool:
    return block is not None and tip.height - block.height + 1 >= policy.final_confirmations
