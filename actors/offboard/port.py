"""What an offboard asks of the operator. Its calls fail as those of `ports.Operator` do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from arknode.protocol.offboard import Order, Ownership
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx


class Offboards(Protocol):
    def prepare(self, order: Order, proofs: Sequence[Ownership]) -> tuple[Tx, tuple[Outpoint, ...]]:
        """The unsigned transaction, and the connector that it names for each input."""

    def finish(self, txid: str, forfeits: Sequence[Psbt]) -> Tx: ...
