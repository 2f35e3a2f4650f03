"""Turning a plan into an out-of-round transfer, for whichever actor needs one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import Held, input_of, spend_of
from arknode.messages.actions import Action, Stage
from arknode.messages.errors import Refused
from arknode.messages.round import Output
from arknode.messages.transfer import Plan, Session, Step, transfer_address
from arknode.messages.vtxo import ReserveSpend
from arknode.protocol.ancestry import MAX_ANCESTORS
from arknode.protocol.offchain import Transfer, build_transfer, checkpoint_delay
from arknode.storage.ancestry import is_within
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS


@lru_cache(maxsize=64)  # The wallet builds it for its id, and a worker again to sign it.
def build(plan: Plan) -> Transfer:
    spends = [spend_of(coin) for coin in plan.inputs]
    return build_transfer(spends, [out.txout for out in plan.outputs], plan.checkpoint_script)


def checkpoint_script(view: View, policy: Policy) -> bytes:
    """The operator's, unless it would let the operator steal a payment."""
    terms = TERMS.need(view)
    delay = checkpoint_delay(terms.checkpoint_script, terms.forfeit_key)
    if delay.approx_seconds < policy.checkpoint_floor(terms.network):
        message = f"the operator could take a payment's checkpoint after only {delay}"
        raise Refused(message, "unsafe_checkpoint_delay")
    return terms.checkpoint_script


def plan_for(view: View, coins: Sequence[Held], outputs: Sequence[Output], policy: Policy) -> Plan:
    """Refuses a payment that the operator could steal, or that its payee could not verify."""
    script = checkpoint_script(view, policy)
    if not is_within(view, {coin.outpoint.txid for coin in coins}, MAX_ANCESTORS - len(coins) - 1):
        message = f"the payment would have over {MAX_ANCESTORS} ancestors: refresh its coins first"
        raise Refused(message, "ancestry_too_large")
    return Plan(tuple(map(input_of, coins)), tuple(outputs), script)


def open_transfer(turn: Turn, action: Action, session: Session) -> Action:
    """Reserve the inputs, save the action, and hand both to the transfer's own actor."""
    plan = session.plan
    tx, inputs = build(plan).ark_tx.tx, tuple(coin.outpoint for coin in plan.inputs)
    ledger.relay(turn, inputs, ReserveSpend(action.id, signed=session.submits > 0))
    prepared = session.step is Step.PREPARED
    opened = replace(
        action,
        owner=transfer_address(tx.txid),
        parked="a commit or an abort" if prepared else "",
        txid=tx.txid,
        inputs=inputs,
        outputs=tuple(map(tx.outpoint, range(len(plan.outputs)))),
        amount=-sum(output.amount for output in plan.outputs if output.payment),
        change=sum(output.amount for output in plan.outputs if not output.payment),
    )
    ledger.retract(turn, opened, Stage.PREPARED if prepared else Stage.LOCKED)
    turn.call(opened.owner, session)
    return ledger.get(turn.txn, action.id)
