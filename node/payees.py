"""Reading whom an Ark payment goes to."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from arknode import inputs
from arknode.actors.provenance import trusted_signers
from arknode.actors.selection import payable_signers
from arknode.inputs import Amount
from arknode.messages.actions import Payment
from arknode.messages.errors import InvalidInput
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.uri import parse_destination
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
    if not isinstance(to, str):
        raise InvalidInput(f"an address is text, not {type(to).__name__}", "invalid_address")
    destination = parsed(view, now, lambda network, keys: parse_destination(to, network, keys))
    if not destination.is_ark:
        message = f"{destination.text} is an on-chain address: pay it with send-onchain"
        raise InvalidInput(message, "invalid_address")
    given = {inputs.sats(sats) for sats in (destination.amount, amount) if sats is not None}
    if len(given) > 1:
        raise InvalidInput(f"the URI asks for {destination.amount} sat, not {amount}")
    if bool(given) == everything:
        raise InvalidInput("give either an amount or all", "invalid_amount")
    label = inputs.text(label or destination.label, "a label")
    return Payment(destination.text, destination.script, next(iter(given), 0), label)
