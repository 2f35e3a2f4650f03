"""What a chain source tells us, as typed values."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True)
class Block:
    height: int
    hash: str
    time: int

    def confirmations(self, tip_height: int) -> int:
        return tip_height - self.height + 1


@dataclass(frozen=True, slots=True)
class Header:
    block: Block
    median_time: int


@dataclass(frozen=True, slots=True)
class Sighting:
    """A transaction that the source knows: in `block`, or else in the mempool."""

    txid: str
    block: Block | None = None

    def seniority(self) -> tuple[bool, int]:
        """Sorts the earliest block first, and the mempool last."""
        return self.block is None, self.block.height if self.block else 0


@dataclass(frozen=True, slots=True)
class Unspent:
    outpoint: Outpoint
    amount: int
    script: bytes
    block: Block | None = None


@dataclass(frozen=True, slots=True)
class Lack:
    """A kind of question that a source cannot answer."""

    message: str
    essential: bool
    """No wallet can work without it."""
