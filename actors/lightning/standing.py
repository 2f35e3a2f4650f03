"""Reading from the books what a swap's machine decides by. Nothing here writes."""

from __future__ import annotations

from arknode.actors.books import transfers
from arknode.actors.books.arrivals import arrival
from arknode.actors.lightning.steps import Facts, Standing
from arknode.actors.policy import Policy
from arknode.actors.rules.invoicing import is_asking_for
from arknode.actors.rules.selection import payable_signers
from arknode.messages.actions import Action, Status
from arknode.messages.errors import Refused
from arknode.messages.invoices import Invoice
from arknode.messages.lightning import Claiming, Invoiced, Lockup, Receive, Received, Swap
from arknode.messages.runtime import Problem
from arknode.storage.actions import ACTIONS
from arknode.storage.addresses import OWNERS
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, ark_spender
from arknode.storage.balance import SCAN
from arknode.storage.coins import find_coin_anywhere, find_custom
from arknode.storage.exits import JOBS, find_job
from arknode.storage.lightning import swaps_to
from arknode.storage.runtime import STATES
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS, TIP


def facts_of(view: View, swap: Swap, now: float, policy: Policy) -> Facts:
    coins = tuple(_standing(view, swap, each) for each in swap.lockups)
    known = int(now), TIP.need(view).header.median_time, policy, coins
    restoring = SCAN.has(view, "")
    if not (isinstance(swap.phase, Invoiced) and coins):
        return Facts(*known, restoring=restoring)
    return Facts(*known, _obstacle(view, swap, now, policy), _is_unwanted(view, swap), restoring)


def _standing(view: View, swap: Swap, lockup: Lockup) -> Standing:
    at = lockup.outpoint
    coin, kept = find_coin_anywhere(view, at), find_custom(view, at)
    assert coin, "a lockup is kept before the swap notes it"
    assert kept, "and it is outside the balance"
    attempt = ACTIONS.get(view, lockup.attempt) if lockup.attempt else None
    home = _home(view, swap, lockup, attempt)
    under = (COMMITMENTS.get(view, txid) for txid in coin.vtxo.commitments)
    return Standing(
        lockup,
        kept.expires_at,
        unconfirmed=any(each and each.block is None for each in under),
        ended=bool(kept.spent_by),
        home=home.id if home else "",
        may_reorg=bool(home and home.owner.startswith("round/") and STATES.has(view, home.owner)),
        attempt=attempt,
        signed=bool(ark_spender(view, at)),
        exiting=JOBS.has(view, at),
    )


def _home(view: View, swap: Swap, lockup: Lockup, attempt: Action | None) -> Action | None:
    """Our own doing, or a coin that somebody pushed to us and that the receiver has verified."""
    job, pushed = find_job(view, lockup.outpoint), list[Action | None]()
    if (at := lockup.settled_into) and (row := lockup.listed):
        pushed.append(arrival(view, at, row.settled_by or at.txid))
    if txid := ark_spender(view, lockup.outpoint):
        tx = ANCESTORS.need(view, txid).ancestor.tx
        for vout, output in enumerate(tx.outputs):
            if output.script == swap.own.script and output.amount >= lockup.amount:
                pushed.append(arrival(view, tx.outpoint(vout), txid))
    found = (attempt, ACTIONS.get(view, job.action) if job else None, *pushed)
    return next((each for each in found if each and each.status is Status.SUCCESSFUL), None)


def _obstacle(view: View, swap: Swap, now: float, policy: Policy) -> Problem | None:
    total = sum(each.amount for each in swap.lockups)
    if swap.deal.contract.operator not in payable_signers(view, now):
        return Problem("signer_retired", "the operator has retired the key in its contract")
    if total > (TERMS.need(view).max_vtxo or total):
        return Problem("amount_too_high", f"the operator allows no coin of {total} sat")
    try:
        transfers.checkpoint_script(view, policy)
    except Refused as refusal:
        return Problem.of(refusal)
    return None


def _is_unwanted(view: View, swap: Swap) -> bool:
    if not (isinstance(swap.request, Receive) and swap.request.address):
        return False
    if any(isinstance(each.phase, Claiming | Received) for each in swaps_to(view, swap.address)):
        return True
    invoice = STATES.get(view, OWNERS.get(view, swap.address) or swap.actor)
    return isinstance(invoice, Invoice) and not is_asking_for(invoice, swap.deal.from_amount)
