"""Whether a block is deep, for what we only observe. Our own transactions wait for the scanner."""

from __future__ import annotations

from arknode.actors.policy import Policy
from arknode.messages.chain import Block


def is_final(block: Block | None, tip: Block, policy: Policy) -> bool:
    return block is not None and block.confirmations(tip.height) >= policy.final_confirmations
