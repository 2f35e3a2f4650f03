"""A regtest chain whose every block passes Bitcoin Core's consensus engine."""

from arknode.devnet.chain.blocks import Block
from arknode.devnet.chain.chain import BURIED, Chain
from arknode.devnet.chain.errors import BlockRefused, ChainError, Rejected
from arknode.devnet.chain.ledger import Coin, Spend, TxRecord
from arknode.devnet.chain.listeners import Reorg
from arknode.devnet.chain.mempool import Accepted, PackageResult
from arknode.devnet.chain.standard import MIN_RELAY_FEE_RATE

__all__ = [
    "BURIED",
    "MIN_RELAY_FEE_RATE",
    "Accepted",
    "Block",
    "BlockRefused",
    "Chain",
    "ChainError",
    "Coin",
    "PackageResult",
    "Rejected",
    "Reorg",
    "Spend",
    "TxRecord",
]
