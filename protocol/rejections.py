"""Bitcoin Core's reasons for refusing a transaction, as far as a wallet acts on them."""

from __future__ import annotations

import enum


class Rejection(enum.StrEnum):
    PINNED = "pinned"
    """Its TRUC parent has more descendants in the mempool than a child could replace."""
    OTHER = "other"

    @classmethod
    def of(cls, text: str) -> Rejection:
        """Core has no codes for these, and Esplora passes its text on."""
        pinned = "TRUC-violation" in text and "descendant count limit" in text
        return cls.PINNED if pinned else cls.OTHER
