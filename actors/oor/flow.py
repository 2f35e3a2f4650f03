"""What out-of-round payments bring to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.oor import publishing, receiving, sending
from arknode.actors.oor.machine import MACHINE
from arknode.actors.oor.receiver import Receiver
from arknode.actors.oor.transfer import TransferActor
from arknode.actors.rules.mirroring import Stake, pays
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.receiver import RECEIVER, Receiving
from arknode.messages.runtime import Job
from arknode.messages.transfer import FinalizeTransfer, Session, SubmitTransfer
from arknode.storage.coins import is_known
from arknode.storage.receiver import INCOMING, INCOMING_DUE, INCOMING_SETTLED
from arknode.storage.runtime import STATES
from arknode.storage.txn import View, ordinal


def _returning(view: View, action: Action) -> int:
    """A payment that funds a contract goes on after its change has come."""
    is_back = action.outputs and is_known(view, action.outputs[-1])
    is_coming = action.kind is Kind.SEND and action.stage is not Stage.PREPARED and not is_back
    return action.change if is_coming else 0


def _knows(view: View, action: Action) -> bool:
    session = STATES.get(view, action.owner)
    return isinstance(session, Session) and session.action == action.id


def _stake(view: View, job: Job) -> Stake | None:
    """One that spends only a contract's leaves claims or refunds, and may have a deadline."""
    if not isinstance(job.effect, SubmitTransfer | FinalizeTransfer):
        return None
    session = STATES.get(view, job.origin)
    is_payment = isinstance(session, Session) and session.plan.inputs and pays(view, session.action)
    return Stake.PAYMENT if is_payment else None


def _is_quiet(view: View) -> bool:
    receiving = STATES.get(view, RECEIVER)
    return not (isinstance(receiving, Receiving) and receiving.checking)


def check_incoming(view: View) -> Iterator[Finding]:
    rows = list(INCOMING.items(view))
    due = {f"{ordinal(row.due)} {key}": "" for key, row in rows if row.due is not None}
    settled = {f"{row.vtxo.settled_by} {key}": "" for key, row in rows if row.vtxo.settled_by}
    yield from compare(view, INCOMING_DUE, due)
    yield from compare(view, INCOMING_SETTLED, settled)


FLOW = Flow(
    actors=lambda policy: [Receiver(policy), TransferActor(policy)],
    handlers=lambda env: sending.handlers(env) | receiving.handlers(env),
    diagram=MACHINE.diagram,
    knows={TransferActor.kind: _knows},
    exit_resolvers=(publishing.PaymentResolver(),),
    needed=publishing.being_published,
    keeps=lambda view, txid: not INCOMING.is_empty(view, f"{txid}:"),
    returning=_returning,
    stake=_stake,
    is_quiet=_is_quiet,
    checks=(check_incoming,),
)
