"""Reading whom a payment goes to, and for how much."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeVar

from arknode.actors.effects.provenance import trusted_signers
from arknode.actors.rules.selection import payable_signers
from arknode.api import inputs
from arknode.api.inputs import Amount
from arknode.messages.actions import Payment
from arknode.messages.errors import InvalidInput
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.uri import Destination, parse_destination
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY

T = TypeVar("T")


def parsed(view: View, now: float, parse: Callable[[Network, Collection[bytes]], T]) -> T:
    """An address under a lapsed signer is read too, so that a retry still finds its key.

    The wallet refuses to start a payment to it.
    """
    network = IDENTITY.need(view).network
    with inputs.parsing():
        try:
            return parse(network, payable_signers(view, now))
        except ProtocolError:
            return parse(network, sorted(trusted_signers(view)))


def payment_to(
    view: View,
    now: float,
    to: str,
    amount: Amount | None,
    label: str = "",
    everything: bool = False,
) -> Payment:
    _need_text(to)
    destination = parsed(view, now, lambda network, keys: parse_destination(to, network, keys))
    if not destination.is_ark:
        message = f"{destination.text} is an on-chain address: pay it with send-onchain"
        raise InvalidInput(message, "invalid_address")
    given = {inputs.sats(sats) for sats in (destination.amount, amount) if sats is not None}
    if len(given) > 1:
        raise InvalidInput(f"the URI asks for {destination.amount} sat, not {amount}")
    if bool(given) == everything:
        raise InvalidInput("give either an amount or all", "invalid_amount")
    return _payment(destination, next(iter(given), 0), label)


def destination_of(view: View, now: float, to: str, onchain: bool = False) -> Destination:
    _need_text(to)
    network, signers = IDENTITY.need(view).network, payable_signers(view, now)
    with inputs.parsing():
        return parse_destination(to, network, signers, onchain=onchain)


def onchain_payee(view: View, now: float, to: str) -> Payment:
    """Its amount is what a URI asks for, or else zero."""
    destination = destination_of(view, now, to, onchain=True)
    return _payment(destination, destination.amount or 0)


def with_amount(payee: Payment, amount: Amount | None) -> Payment:
    """The amount comes from the caller, from the URI, or from both alike."""
    sats = payee.amount if amount is None else inputs.sats(amount)
    if not sats:
        raise InvalidInput("say how much: give an amount, or a URI with one", "invalid_amount")
    if payee.amount not in (0, sats):
        raise InvalidInput(f"the URI asks for {payee.amount} sat, not {sats}", "invalid_amount")
    return replace(payee, amount=sats)


def _payment(destination: Destination, amount: int, label: str = "") -> Payment:
    label = inputs.text(label or destination.label, "a label")
    return Payment(destination.text, destination.script, amount, label)


def _need_text(to: object) -> None:
    if not isinstance(to, str):
        raise InvalidInput(f"an address is text, not {type(to).__name__}", "invalid_address")
