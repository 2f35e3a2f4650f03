"""The numbers that a node runs by. Fixed for the life of the process."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import ClassVar

from arknode.protocol.delay import SECONDS_PER_BLOCK
from arknode.protocol.network import Network

BLOCK = SECONDS_PER_BLOCK
"""Seconds that we allow for a block wherever a rule counts blocks and the wire counts time."""


class Custody(enum.Enum):
    """Where a node's keys are."""

    SEED = enum.auto()
    SIGNER = enum.auto()
    """With a signer that wants evidence, and can be away."""
    NONE = enum.auto()


@dataclass(frozen=True, slots=True)
class Policy:
    custody: ClassVar[Custody] = Custody.SEED
    """No setting: the wiring finds it out."""

    automatic: bool = True
    """Refresh, and as a last resort exit, unprompted."""
    refresh_blocks: int = 144
    critical_blocks: int = 36
    blocks_per_exit_step: int = 6
    refresh_margin_blocks: int = 72
    free_refresh_blocks: int = 0
    """The operator's fee-free window before expiry, if it has one."""
    refresh_retry_blocks: int = 6
    max_depth: int = 1000
    """A coin whose exit path is this long is refreshed at once."""
    max_inputs: int = 100
    max_checkpoints: int = 128
    """A coin is verified only if no payment in its ancestry has more inputs."""
    small_coin: int = 5_000
    """Coins under this amount that are refreshed together share one replacement."""
    max_fee_base: int = 2_000
    max_fee_ppm: int = 10_000
    min_batch_lifetime: int = 0
    """Seconds; zero takes the network's floor."""
    min_checkpoint_delay: int = 0
    gather_seconds: float = 0.5
    registration_seconds: float = 60
    finalization_seconds: float = 120
    round_tries: int = 3
    change_wait_seconds: float = 120
    deposit_confirmations: int = 1
    final_confirmations: int = 6
    scan_window: int = 3
    forwarding_blocks: int = 36
    automatic_exit: bool = True
    """Exit a coin that is about to expire, or has expired unswept, once a refresh has failed."""
    max_fee_rate: float = 500
    """sat/vB; nothing on chain is paid for above it."""
    offboard_confirmations: int = 2
    """On mainnet."""
    test_offboard_confirmations: int = 0
    """On every other network. With zero, the mempool is enough."""
    reap_seconds: float = 3600
    chain_poll_seconds: float = 30
    indexer_poll_seconds: float = 60
    fallback_fee_rate: float = 0
    """sat/vB, for when no chain source has an estimate. With zero, what needs a rate waits."""
    settle_confirmations: int = 1
    """Of a batch, before the receipts in it are settled. On chain they wait until final."""
    settle_above: int = 0
    """Refresh a receipt of more than this many sats at once. Zero is never."""
    settle_when_free: bool = False
    """Such a refresh waits until the operator asks no fee for it."""
    auto_board: bool = False
    """Board each deposit once it has confirmed."""
    noted_gap: int = 0
    """The `--gap` that is written beside the words, so that `health` need not ask for it."""
    busy_payments: int = 16
    """After this many payments in about a day, change is cut into several coins. Zero is never."""
    private_lnurl: bool = False
    """Let a Lightning address or an LNURL name a private host, or one without HTTPS."""

    @property
    def listens(self) -> bool:
        """For payments, unprompted."""
        return self.automatic

    @property
    def window(self) -> int:
        """How many final blocks the scanner may read ahead of those that it has checked."""
        return max(1, min(self.scan_window, self.final_confirmations))

    def fee_cap(self, amount: int) -> int:
        """The most that an operation on this amount pays, unless its caller says otherwise."""
        return self.max_fee_base + amount * self.max_fee_ppm // 1_000_000

    def offboard_depth(self, network: Network) -> int:
        mainnet = network.is_mainnet
        return self.offboard_confirmations if mainnet else self.test_offboard_confirmations

    def lifetime_floor(self, network: Network) -> int:
        return self.min_batch_lifetime or (6_000 if network is Network.REGTEST else 86_400)

    def checkpoint_floor(self, network: Network) -> int:
        if self.min_checkpoint_delay:
            return self.min_checkpoint_delay
        return 86_016 if network.is_mainnet else 1_024
