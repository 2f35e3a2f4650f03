"""The wallet's key epochs, as the public API shows them."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.api.views import Json, as_json
from arknode.messages.rotation import KeyStage
from arknode.storage.rotation import epoch, held_under, stage_of
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


@dataclass(frozen=True, slots=True)
class KeyInfo:
    epoch: int
    """Also its BIP86 account."""
    stage: KeyStage
    next_stage_at: int | None
    """The height at which its stage changes, where only blocks stand in the way."""
    amount: int
    coins: int
    xpub: str

    def as_json(self) -> Json:
        return as_json(self)


def read_keys(view: View) -> list[KeyInfo]:
    keys = []
    for number, xpub in enumerate(IDENTITY.need(view).xpubs):
        own, successor, stage = epoch(view, number), epoch(view, number + 1), stage_of(view, number)
        ends = {
            KeyStage.SCHEDULED: own.activates_at,
            KeyStage.NOT_YET_REPORTING: own.reports_at,
            KeyStage.ACTIVE: successor.reports_at,
            KeyStage.NEW_KEY_FOR_CHANGE: successor.drains_at,
            KeyStage.FORWARDING: successor.closes_at,
            KeyStage.FINISHING: own.retires_at,
        }
        held = [coin.amount for coin in held_under(view, number)]
        keys.append(KeyInfo(number, stage, ends.get(stage) or None, sum(held), len(held), xpub))
    return keys
