"""Why the chain says no."""

from arknode.devnet.errors import DevnetError


class ChainError(DevnetError):
    """The chain cannot do what was asked, and is unchanged."""


class Rejected(ChainError):
    """The mempool refuses a transaction. `reason` is Bitcoin Core's reject string."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}, {detail}" if detail else reason)
        self.reason = reason


class BlockRefused(ChainError):
    """The consensus engine refuses a block."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Bitcoin Core refused the block: {reason}")
        self.reason = reason
