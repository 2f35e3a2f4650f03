"""Deciding on the indexer's claims about one batch, before the receiver may book any of them.

Left to itself, the receiver would take a renewal for a spend elsewhere and a payment to us. It
asks again until each claim is decided, so this actor needs no retries of its own.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import holdings, ledger
from arknode.actors.delegation.request import put_off_refresh
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import BLOCK
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.codec import Record
from arknode.messages.delegation import (
    DELEGATION,
    RENEWAL,
    RENEWAL_CHECK,
    Claimed,
    Examine,
    Examined,
    Forget,
    Inquiry,
    Missed,
    Renewal,
)
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import RECEIVER, CatchUp, Incoming, Verdict
from arknode.messages.runtime import EffectFailed, Problem
from arknode.messages.vtxo import Amend
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import CLAIMS
from arknode.storage.coins import VTXOS, is_known
from arknode.storage.delegate_keys import DELEGATE_KEYS
from arknode.storage.delegation import AT_WORK, INQUIRIES, RENEWED
from arknode.storage.receiver import INCOMING, PROVEN_FORFEITS
from arknode.storage.txn import View

PATIENCE = 6 * BLOCK
"""How long half of a renewal waits for the indexer to show the other half."""
KEPT_SECONDS = 2 * 86_400


def withholds(turn: Turn, claim: Incoming, verdict: Verdict) -> Problem | None:
    row = verdict.judged
    if DELEGATE_KEYS.is_empty(turn.txn) or not (batch := _batch_of(turn.txn, claim, verdict)):
        return None
    inquiry = INQUIRIES.get(turn.txn, batch)
    if inquiry and row.outpoint in inquiry.unrelated:
        return None
    turn.tell(f"{RENEWAL_CHECK}/{batch}", Claimed(row))
    if inquiry and (wrong := inquiry.wrong.get(row.outpoint)):
        return wrong
    why = inquiry.trouble.message if inquiry and inquiry.trouble else "that is being checked"
    return Problem(Cause.BUSY, f"a delegate may have renewed coins in {batch}: {why}")


def may_book(view: View, outpoint: Outpoint, now: float) -> bool:
    """The chain can show a delegated forfeit before the indexer shows what it was given for."""
    coin, claim = VTXOS.get(view, outpoint), INCOMING.get(view, outpoint)
    inquiry = INQUIRIES.get(view, claim.vtxo.settled_by) if claim else None
    is_wrong = inquiry and outpoint in inquiry.wrong and now - inquiry.heard_at >= PATIENCE
    return bool(coin and coin.vtxo.lock.delegate and not is_wrong)


def _batch_of(view: View, claim: Incoming, verdict: Verdict) -> str:
    """The batch that took or made this coin, if a delegate could have had a hand in that."""
    row = verdict.judged
    if CLAIMS.has(view, row.outpoint):
        return ""
    if coin := VTXOS.get(view, row.outpoint):
        return row.settled_by if coin.vtxo.lock.delegate and row.spent else ""
    own, is_leaf = find_own(view, row.script), len(row.commitments) == 1 and not row.preconfirmed
    is_new = verdict.provenance and not (claim.past or is_known(view, row.outpoint))
    return row.commitments[0] if own and own.lock.delegate and is_leaf and is_new else ""


class InquiryActor(PolicyActor):
    kind = RENEWAL_CHECK
    rank = Rank.PLANNER
    supervisor = DELEGATION

    def receive(self, turn: Turn, message: Record) -> None:
        inquiry = turn.state_as(Inquiry) or Inquiry({}, int(turn.now))
        match message:
            case Claimed(row) if not _is_open(turn.txn, row, turn.key):
                return None  # It has been booked while this was on its way.
            case Claimed(row):
                if row.outpoint not in inquiry.claims:
                    inquiry = replace(inquiry, heard_at=int(turn.now), again=True)
                    _hold_back(turn, row)
                inquiry = replace(inquiry, claims={**inquiry.claims, row.outpoint: row})
                turn.set_timer("forget", KEPT_SECONDS, Forget())
            case Examined():
                AT_WORK.delete(turn.txn, turn.address)
                inquiry = self._conclude(turn, inquiry, message)
            case EffectFailed(_, problem):
                AT_WORK.delete(turn.txn, turn.address)
                inquiry = replace(inquiry, trouble=problem)
            case Forget():
                for key in list(PROVEN_FORFEITS.keys(turn.txn, f"{turn.key} ")):
                    PROVEN_FORFEITS.delete(turn.txn, key)
                return turn.retire()
            case _:
                raise Unexpected(message)
        wanted = inquiry.claims and (inquiry.again or isinstance(message, Claimed))
        if wanted and not AT_WORK.has(turn.txn, turn.address):
            patient = 0 <= turn.now - inquiry.heard_at < PATIENCE
            turn.effect(Examine(turn.key, tuple(inquiry.claims.values()), patient))
            AT_WORK.put(turn.txn, turn.address)
            inquiry = replace(inquiry, again=False)
        return turn.become(inquiry)

    def _conclude(self, turn: Turn, inquiry: Inquiry, found: Examined) -> Inquiry:
        left_to_receiver = (*found.unrelated, *found.replaced)
        decided, trouble = set(left_to_receiver), None
        for outpoint in found.replaced:
            PROVEN_FORFEITS.put(turn.txn, f"{turn.key} {outpoint}")
        for leaf in found.credited:
            RENEWED.put(turn.txn, f"{turn.key} {leaf}")
        for exchange in found.exchanges:
            id = ledger.derived_id(f"renewal {turn.key} {min(exchange.coins)}")
            try:
                with turn.atomic():
                    holdings.keep_provenance(turn, found.provenance, self._policy)
                    turn.call(f"{RENEWAL}/{id}", Renewal(id, turn.key, exchange, found.provenance))
            except (ProtocolError, Refused) as error:
                trouble = Problem.of(error)
            else:
                decided |= {*exchange.coins, *(row.outpoint for row in exchange.made)}
        if decided & inquiry.claims.keys() or found.wrong.keys() - inquiry.wrong.keys():
            turn.tell(RECEIVER, CatchUp(retry=True))
        if cheated := tuple(found.wrong.keys() - inquiry.wrong.keys()):
            why = f"as asked: {found.wrong[min(cheated)].message}"
            turn.tell(DELEGATION, Missed(tuple(sorted(cheated)), why))
        claims = {at: row for at, row in inquiry.claims.items() if at not in decided}
        unrelated = tuple(dict.fromkeys((*inquiry.unrelated, *left_to_receiver)))
        return replace(
            inquiry, claims=claims, unrelated=unrelated, wrong=found.wrong, trouble=trouble
        )


def _is_open(view: View, row: IndexedVtxo, batch: str) -> bool:
    at = row.outpoint
    return VTXOS.has(view, at) if row.settled_by == batch else not is_known(view, at)


def _hold_back(turn: Turn, row: IndexedVtxo) -> None:
    """The operator would refuse a payment or a refresh with a coin that it calls spent."""
    coin = VTXOS.get(turn.txn, row.outpoint)
    if coin and not coin.vtxo.dispute:
        ledger.relay(turn, [row.outpoint], Amend(dispute=Dispute(DisputeCause.CALLED_SPENT)))
        put_off_refresh(turn, [row.outpoint], PATIENCE)
