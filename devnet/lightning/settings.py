"""A solver's terms, and the switches that make it misbehave."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Literal, get_args

from arknode.devnet.errors import DevnetError
from arknode.protocol.solver_card import Market

Lie = Literal["", "address", "hash", "amount", "locktime", "settled", "refunded"]
_USUAL = {"slow": 60, "short": 330}


@dataclass(slots=True)
class Terms:
    """A maximum of zero turns that direction off."""

    fee_bps: int = 30
    fee_flat: int = 0
    min_pay: int = 330
    max_pay: int = 10_000_000
    min_receive: int = 330
    max_receive: int = 10_000_000
    early: bool = False
    """Quote as early solvers do: eight leaves, and no exit delay named for the payer."""

    @property
    def market(self) -> Market:
        return Market(*(getattr(self, each.name) for each in fields(Market)))


@dataclass(slots=True)
class Faults:
    """All are off at first, and each stays on until it is cleared."""

    slow: float = 0  # Seconds before each step: paying, locking, claiming and refunding.
    silent: bool = False  # Answer nothing and do nothing.
    short: int = 0  # Lock only this many sats. Once cleared, lock the rest.
    greedy: bool = False  # Ask for a hundred times what is delivered.
    # A quote with its own `address` as the lockup, or with a `locktime` ten years away for a pay
    # and five minutes for a receive. An invoice for another `hash`, or for twice the `amount`.
    # Or keep a pay's lockup, pay nobody, and report it `settled` or `refunded`.
    lying: Lie = ""
    unroutable: bool = False  # Find no route, and refund.
    no_refund: bool = False  # Push no refund, and take back no lockup.
    no_finalize: bool = False  # Submit each transaction, and leave it pending.

    def clear(self) -> None:
        for switch in fields(self):
            setattr(self, switch.name, switch.default)

    def set(self, wanted: Iterable[object]) -> dict[str, object]:
        """Turn on just these, each as `greedy` or `slow=60`, and tell which are on."""
        values = {
            name: _value(name, text) for name, _, text in (str(w).partition("=") for w in wanted)
        }
        self.clear()
        for name, value in values.items():
            setattr(self, name, value)
        return {name: value for name, value in asdict(self).items() if value}


def _value(name: str, text: str) -> object:
    names, lies = [switch.name for switch in fields(Faults)], get_args(Lie)[1:]
    if name not in names:
        raise DevnetError(f"there is no fault {name!r:.40}: choose from {', '.join(names)}")
    if name == "lying" and (text or lies[0]) in lies:
        return text or lies[0]
    if name in _USUAL and (not text or (text.isdecimal() and len(text) < 10)):
        return int(text or _USUAL[name])
    if text:
        wanted = (
            "a number" if name in _USUAL else " or ".join(lies) if name == "lying" else "no value"
        )
        raise DevnetError(f"the fault {name} takes {wanted}")
    return True
