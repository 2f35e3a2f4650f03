"""Taking a verified VTXO into the wallet, whichever way it came."""

from __future__ import annotations

from arknode.actors.books import addresses, key_epochs, ledger, watches
from arknode.actors.books.ancestry import put_provenance
from arknode.actors.policy import Policy
from arknode.actors.rules.finality import is_final
from arknode.actors.rules.listing import as_listed
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, find_own
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.coins import Lock, Provenance, Vtxo
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receipts import Arrived
from arknode.messages.round import Output
from arknode.messages.scanner import Eventuality, Fate
from arknode.messages.vtxo import RECEIPTS, Admit
from arknode.protocol.ancestry import Role
from arknode.protocol.assets import given_to
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS
from arknode.storage.assets import moves
from arknode.storage.coins import VTXOS, find_coin, is_known
from arknode.storage.expiry import counts_blocks, expiry_of
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, TERMS, TIP


def describe(view: View, outpoint: Outpoint, amount: int, lock: Lock, now: int) -> Vtxo:
    """A VTXO as its stored ancestry shows it. Expiry is ours to compute, not the operator's."""
    made_by = ANCESTORS.need(view, outpoint.txid).ancestor
    expires_at, lifetime = expiry_of(view, outpoint.txid, now)
    return Vtxo(
        outpoint,
        amount,
        lock,
        created_at=min(now, expires_at),
        expires_at=expires_at,
        lifetime=lifetime,
        depth=made_by.depth,
        commitments=tuple(made_by.lifetimes),
        preconfirmed=made_by.role is not Role.TREE,
        unconfirmed=any(COMMITMENTS.need(view, id).block is None for id in made_by.lifetimes),
        swept=amount < TERMS.need(view).dust,
        assets=given_to(made_by.tx, outpoint.vout),
        counts_blocks=counts_blocks(view, outpoint.txid),
    )


def take(
    turn: Turn, outpoint: Outpoint, output: Output, row: IndexedVtxo | None = None, paid_at: int = 0
) -> Vtxo | None:
    """Admit an output if it is ours and new. A payment also gets its entry in history."""
    own = None if output.onchain else find_own(turn.txn, output.script)
    if own is None or is_known(turn.txn, outpoint):
        return None
    key_epochs.open_paid_epoch(turn.txn, own.lock)
    vtxo = describe(turn.txn, outpoint, output.amount, own.lock, int(turn.now))
    vtxo = as_listed(vtxo, row) if row else vtxo
    ledger.relay(turn, [outpoint], Admit(vtxo))
    addresses.note_paid(turn.txn, own.lock)
    for txid in vtxo.commitments if vtxo.unconfirmed else ():
        if COMMITMENTS.need(turn.txn, txid).block is None:  # Its last watch may have ended.
            watch_commitment(turn, txid)
    if output.payment:
        receipt = Action(
            receipt_id(outpoint),
            Kind.RECEIVE,
            int(turn.now),
            owner=RECEIPTS,
            stage=Stage.SUBMITTED,
            amount=vtxo.amount,
            outputs=(outpoint,),
            txid=outpoint.txid,
            label=own.label,
            parked="its commitment to confirm",
            note="it carries assets, so its sats are kept apart" if vtxo.assets else "",
            address=address_of(own.lock, IDENTITY.need(turn.txn).network),
            paid_at=paid_at or int(turn.now),
            assets=moves(turn.txn, [vtxo]) if vtxo.assets else (),
        )
        turn.call(RECEIPTS, Arrived(receipt))
    return vtxo


def receipt_id(outpoint: Outpoint) -> str:
    """Of the movement that brought a coin in from outside."""
    return ledger.derived_id(outpoint)


def awaits_commitment(view: View, receipt: Action) -> bool:
    """Whether a commitment under the coin that it brought, spent or not, is in no block."""
    coin = find_coin(view, receipt.outputs[0])
    under = (COMMITMENTS.get(view, txid) for txid in (coin.vtxo.commitments if coin else ()))
    return any(commitment and commitment.block is None for commitment in under)


def keep_provenance(turn: Turn, provenance: Provenance, policy: Policy) -> None:
    """Store verified ancestry, and follow the commitments that it hangs from."""
    put_provenance(turn.txn, provenance)
    tip = TIP.get(turn.txn)
    for txid in provenance.commitments:
        if not (tip and is_final(COMMITMENTS.need(turn.txn, txid).block, tip.header.block, policy)):
            watch_commitment(turn, txid)


def watch_commitment(turn: Turn, txid: str) -> None:
    """Have `receipts` told how a commitment stands, until it is final or dead."""
    known = COMMITMENTS.need(turn.txn, txid)
    inputs = tuple(txin.outpoint for txin in Tx.parse(known.raw).inputs)
    fate = Fate.CONFIRMED if known.block else Fate.UNSEEN
    watches.file(turn, Eventuality(txid, RECEIPTS, inputs, fate=fate, block=known.block))


def value_after_fee(view: View, action: Action) -> int:
    held = (VTXOS.get(view, outpoint) for outpoint in action.inputs)
    return max(0, sum(coin.vtxo.amount for coin in held if coin) - action.fee)
