"""Trying each kind of question on a chain source, to name those that it cannot answer."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from arknode.actors.ports import Chain, NoFeeEstimate
from arknode.messages.chain import Lack
from arknode.messages.errors import RateLimited, Unreachable
from arknode.protocol.encoding import sha256
from arknode.protocol.outpoint import Outpoint

_UNUSED = sha256(b"arknode: an output and a transaction that do not exist")
_SCRIPT = b"\x00\x20" + _UNUSED


def of_explorer(chain: Chain, try_packages: Callable[[], None]) -> tuple[Lack, ...]:
    tip, txid = chain.tip().block, _UNUSED.hex()

    def read_block() -> None:
        nonlocal txid
        txid = chain.contents(tip.hash).coinbase if tip.height else txid

    return (
        *_try(read_block, "raw blocks", "each block costs a request for each address"),
        *_try(lambda: (chain.used([_SCRIPT]), chain.unspent([_SCRIPT])), "an address's coins"),
        *_try(lambda: (chain.sighting(txid), chain.transaction(txid)), "transactions"),
        *_try(lambda: chain.spender(Outpoint.of(txid, 0)), "who spent an output"),
        *_try(try_packages, "package relay", "no exit can be published through it"),
        *of_fees(chain),
    )


def of_fees(chain: Chain) -> tuple[Lack, ...]:
    cost = "exits and on-chain payments need a given rate"
    return tuple(_try(lambda: chain.fee_rates(1), "fee estimates", cost))


def _try(ask: Callable[[], object], what: str, cost: str = "") -> Iterator[Lack]:
    """`cost` is that of doing without. With none, no wallet can."""
    try:
        ask()
    except RateLimited:
        raise
    except (Unreachable, NoFeeEstimate) as error:
        so = f", so {cost}" if cost else ""
        yield Lack(f"the chain source does not offer {what}{so} ({error.message})", not cost)
