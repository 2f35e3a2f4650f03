"""Leaving in the wallet what the flows may need for fees."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import addresses
from arknode.actors.flow import Flows
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.coins import Purpose
from arknode.messages.errors import FundsLocked
from arknode.messages.onchain import Order
from arknode.protocol.address import dust_limit
from arknode.protocol.bump import paid_by_payee
from arknode.protocol.errors import ProtocolError
from arknode.protocol.onchain import Draft, fee_at
from arknode.protocol.tx import TxOut, total
from arknode.storage.onchain import fee_funds
from arknode.storage.txn import View


def spare(turn: Turn, order: Order, draft: Draft, rate: float, policy: Policy) -> tuple[Draft, str]:
    """The draft, with a note if it had to change: "all" is all but the reserve.

    Raises `FundsLocked` for an amount that would take of it. A move within the wallet never does.
    """
    txn = turn.txn
    back = [output for output in draft.outputs if _stays(txn, output)]
    if order.use_reserve or len(back) == len(draft.outputs):
        return draft, ""
    if not (needed := sum(flow.fee_reserve(txn, policy) for flow in Flows.of(turn))):
        return draft, ""
    funds = {utxo.outpoint: utxo.amount for utxo in fee_funds(txn)}
    taken = sum(funds.pop(coin.outpoint, 0) for coin in draft.coins)
    short = min(needed - sum(funds.values()), taken) - total(back)
    if short <= 0:
        return draft, ""
    reason = f"{needed} sat on chain are kept for the fees of an exit"
    refusal = FundsLocked(
        f"{reason}, and this would take {short} of them: add to the on-chain wallet, "
        "or spend them with `spend-onchain --use-reserve` (use_reserve=True)"
    )
    if not order.rest:
        raise refusal
    home = addresses.to_onchain_wallet(turn).script
    kept = TxOut(max(short, dust_limit(home)), home)
    try:
        draft = replace(draft, outputs=(TxOut(0, order.rest.script), kept), change=1)
        draft = paid_by_payee(draft, lambda vsize: fee_at(rate, vsize))
    except ProtocolError:
        raise refusal from None
    return draft, f"{kept.amount} sat stay for the fees of an exit; --use-reserve takes them too"


def _stays(view: View, output: TxOut) -> bool:
    own = find_own(view, output.script)
    return own is not None and own.lock.purpose is Purpose.ONCHAIN
