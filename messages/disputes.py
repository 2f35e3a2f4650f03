"""Why no payment may use a coin that is not proven spent."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Self


class DisputeCause(enum.StrEnum):
    NONE = ""
    ON_CHAIN = "on_chain"
    """It is in a block and has no exit under way."""
    CALLED_SPENT = "called_spent"
    CALLED_EXPIRED = "called_expired"
    UNPROVEN_SPEND = "unproven_spend"
    PAYMENT_UNFINISHED = "payment_unfinished"
    PAYMENT_CANNOT_FINISH = "payment_cannot_finish"
    OFFBOARD_LOST = "offboard_lost"
    SIGNER_RETIRED = "signer_retired"


# Stores of 0.1.0 hold these very sentences, so rewording one needs its old text kept for reading.
_SENTENCES = {
    DisputeCause.NONE: "",
    DisputeCause.ON_CHAIN: "it is on chain, so only an exit can take it",
    DisputeCause.CALLED_SPENT: "the operator calls it spent",
    DisputeCause.CALLED_EXPIRED: "the operator counts it as expired: refresh it",
    DisputeCause.PAYMENT_UNFINISHED: "it is an input of an unfinished payment",
    DisputeCause.PAYMENT_CANNOT_FINISH: "it is an input of a payment that cannot finish: exit it",
    DisputeCause.OFFBOARD_LOST: (
        "it was forfeited for an offboard that can no longer confirm, so exit it"
    ),
    DisputeCause.SIGNER_RETIRED: "the operator has retired the key that it was made under",
}
_CAUSES = {sentence: cause for cause, sentence in _SENTENCES.items()}


@dataclass(frozen=True, slots=True)
class Dispute:
    """False if there is none. `str` gives the sentence for people."""

    cause: DisputeCause = DisputeCause.NONE
    detail: str = ""
    """What was found wrong with an unproven spend, which is shown as it is."""

    @classmethod
    def from_text(cls, text: str) -> Self:
        cause = _CAUSES.get(text)
        return cls(DisputeCause.UNPROVEN_SPEND, text) if cause is None else cls(cause)

    def __bool__(self) -> bool:
        return self.cause is not DisputeCause.NONE

    def __str__(self) -> str:
        return _SENTENCES.get(self.cause, self.detail)


NO_DISPUTE = Dispute()
