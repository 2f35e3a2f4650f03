"""All that a host program needs to write durable actors and flows of its own, and to run them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from arknode.actors.books import addresses, ledger
from arknode.actors.books.findings import Finding
from arknode.actors.flow import Flow
from arknode.actors.machine import Diagram, Machine, Step
from arknode.actors.runtime.actor import DurableActor, Keyed, Unexpected
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.runtime.turn import Turn
from arknode.api import inputs
from arknode.api.inputs import Amount
from arknode.api.payees import payment_to
from arknode.api.views import Movement
from arknode.messages.actions import Action, OperationEnded, Status
from arknode.messages.codec import Record, record
from arknode.messages.errors import InvalidInput
from arknode.messages.receipts import ReceiptChanged
from arknode.messages.runtime import (
    Answer,
    ChildFailed,
    Effect,
    EffectFailed,
    Retry,
    Started,
)
from arknode.messages.wallet import WALLET, Send, Submit
from arknode.storage.wallet import IDENTITY

if TYPE_CHECKING:
    from arknode.api.system import System

__all__ = [
    "Answer",
    "ChildFailed",
    "Diagram",
    "DurableActor",
    "Effect",
    "EffectFailed",
    "Emit",
    "Finding",
    "Flow",
    "Handler",
    "Keyed",
    "Machine",
    "OperationEnded",
    "ReceiptChanged",
    "Record",
    "Retry",
    "Started",
    "Step",
    "System",
    "Turn",
    "Unexpected",
    "pay",
    "receive",
    "record",
]


def __getattr__(name: str) -> Any:
    """`System` brings threads and locks, which a module that only defines actors does without."""
    if name != "System":
        raise AttributeError(f"module 'arknode.host' has no attribute {name!r}")
    from arknode.api.system import System

    return System


def pay(
    turn: Turn, to: str, amount: Amount | None = None, *, key: str, label: str = ""
) -> Movement:
    """Start an Ark payment that commits with this turn, or not at all. Raises `Refused`.

    The actor is told `OperationEnded` when it ends; at once, if the key's payment already has.
    """
    if not (key := inputs.text(key, "an idempotency key")):
        raise InvalidInput("a payment from a turn needs an idempotency key")
    _need_wallet(turn)
    request = Send((payment_to(turn.txn, turn.now, to, amount),))
    submit = Submit(request, key, label=inputs.text(label, "a label"))
    action = turn.call_for(WALLET, submit, Action)
    if action.status is Status.PENDING:
        ledger.notify_at_end(turn, action.id)
    else:
        turn.tell(turn.address, OperationEnded.of(action))
    return Movement.of(action)


def receive(
    turn: Turn,
    label: str = "",
    amount: Amount | None = None,
    *,
    boarding: bool = False,
    onchain: bool = False,
    notify: bool = False,
) -> str:
    """A fresh address, as from `Node.receive`, that is given out only if this turn commits.

    With `notify`, the actor is told `ReceiptChanged` of each payment to it, whenever that changes.
    """
    _need_wallet(turn)
    asked = None if amount is None else inputs.sats(amount)
    purpose = inputs.purpose(boarding, onchain)
    return addresses.issue(turn, purpose, inputs.text(label, "a label"), asked, notify)


def _need_wallet(turn: Turn) -> None:
    """A crash, where a refusal would drop told mail in silence."""
    if IDENTITY.is_empty(turn.txn):
        raise RuntimeError("a System has no wallet: give this actor to Node.open")
