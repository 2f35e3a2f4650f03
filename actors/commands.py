"""Commands that mean the same from every machine. Those of one flow are in its folder."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.codec import Record
from arknode.messages.coins import Coin
from arknode.messages.vtxo import VtxoEvent
from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True)
class Tell:
    to: str
    message: Record


@dataclass(frozen=True, slots=True)
class TellCoins:
    outpoints: tuple[Outpoint, ...]
    event: VtxoEvent
    whole: bool = True
    """If one refuses, the turn fails."""


@dataclass(frozen=True, slots=True)
class FreeExpired:
    coins: tuple[Coin, ...]
