"""A solver's card: its key, how to reach it and what it charges, under its signature."""

import json
from dataclasses import dataclass
from typing import Any

from . import schnorr
from .encoding import sha256
from .errors import DecodeError, SignatureError
from .json_fields import Fields, Json

MAX_CARD_BYTES = 65_536
_MAX_RELAYS = 8
_WHOLE = 10_000


@dataclass(frozen=True, slots=True)
class Market:
    """What a solver advertises for Lightning. Only a quote binds it."""

    fee_bps: int
    fee_flat: int
    min_pay: int
    max_pay: int
    min_receive: int
    max_receive: int
    """A maximum of zero turns that direction off."""

    def fee_on(self, given: int) -> int:
        return -(-given * self.fee_bps // _WHOLE) + self.fee_flat

    def cost_of(self, delivered: int) -> int:
        """What must be given for this much to arrive."""
        return -(-(delivered + self.fee_flat) * _WHOLE // (_WHOLE - self.fee_bps))


@dataclass(frozen=True, slots=True)
class Card:
    name: str
    key: bytes
    market: Market
    relays: tuple[str, ...] = ()
    url: str | None = None
    """Of its HTTP API, from `transports.http.url`."""

    @classmethod
    def parse(cls, text: str) -> "Card":
        """Raises unless its own key signed it, and it has a Lightning market and a transport."""
        if len(text) > MAX_CARD_BYTES:
            raise DecodeError("the solver's card is too long to be one")
        card = Fields.parse(text, "the solver's card")
        key = card.key("discovery_pubkey")
        if not schnorr.verify(key, card_digest(card.values), card.hex("sig", 64)):
            message = "the solver's card was changed after it was signed, or its key is wrong"
            raise SignatureError(message)
        transports = card.part("transports")
        http, listed = transports.part("http"), transports.part("nostr").items("relays")
        relays = tuple(
            Fields({"a relay": url}, card.what).text("a relay") for url in listed[:_MAX_RELAYS]
        )
        url = http.text("url") if http.has("url") else None
        if not (url or relays):
            raise DecodeError("the solver's card names no relay and no URL")
        return cls(card.remark("name")[:64] or key.hex()[:16], key, _market(card), relays, url)


def card_digest(card: Json) -> bytes:
    unsigned = {name: value for name, value in card.items() if name != "sig"}
    try:
        text = json.dumps(unsigned, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return sha256(text.encode())
    except (ValueError, RecursionError):
        raise DecodeError("the solver's card holds what no card does") from None


def signed_card(card: Json, secret: bytes) -> dict[str, Any]:
    named = {**card, "discovery_pubkey": schnorr.xonly_key(secret).hex()}
    return {**named, "sig": schnorr.sign(secret, card_digest(named), bytes(32)).hex()}


def _market(card: Fields) -> Market:
    for entry in card.items("markets"):
        market = Fields.of(entry, "a market of the solver's card")
        base, asset = (market.part(side).remark("id") for side in ("base_asset", "quote_asset"))
        lightning = market.remark("quote_corridor") == "lightning" or asset.startswith("bolt11:")
        if not lightning or "/asset:" in base:
            continue
        if market.number("fee_bps", 0) >= _WHOLE:
            raise DecodeError("the solver's card asks the whole amount as its fee")
        names = ["fee_bps", "fee_flat"]
        names += [f"{end}_{side}_amount" for side in ("quote", "base") for end in ("min", "max")]
        return Market(*(market.number(name, 0) for name in names))
    raise DecodeError("the solver's card offers no Lightning swaps", "no_lightning_market")
