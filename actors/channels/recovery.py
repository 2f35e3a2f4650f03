"""The keeper of recovery-only VTXOs: their records, their fraud watch and their expiry."""

from __future__ import annotations

import math
from dataclasses import replace

from arknode.actors.books import holdings, ledger
from arknode.actors.flow import PolicyActor
from arknode.actors.policy import BLOCK
from arknode.actors.rules.expiry import thresholds
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.channels import AtRisk, Attend, channel_address
from arknode.messages.codec import Record
from arknode.messages.errors import NotFound, Refused
from arknode.messages.fraud import FRAUD, Endangered, Guard
from arknode.messages.recovery import RECOVERY, Expiring, Keep, MarkSpent, RecoveryVtxo, SetDelay
from arknode.messages.runtime import Problem
from arknode.protocol.ancestry import Role
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.taproot import TapTree
from arknode.protocol.vtxo_script import closures
from arknode.storage.ancestry import ANCESTORS, ancestor
from arknode.storage.balance import expiry_time
from arknode.storage.channels import channel_at, spender_of
from arknode.storage.coins import RECOVERY_VTXOS, is_known
from arknode.storage.exits import JOBS, is_confirmed
from arknode.storage.txn import View


class Keeper(PolicyActor):
    kind = RECOVERY

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Keep():
                with ledger.refusing():
                    return self._keep(turn, message)
            case SetDelay(outpoint, delay):
                return _put(turn, replace(_need(turn.txn, outpoint), delay=delay))
            case MarkSpent(outpoint, by):
                return _mark_spent(turn, _need(turn.txn, outpoint), by)
            case Expiring(outpoint) | Endangered(outpoint):
                coin = _need(turn.txn, outpoint)
                if by := spender_of(turn.txn, outpoint):
                    _mark_spent(turn, coin, by)
                elif isinstance(message, Endangered):
                    _endangered(turn, message)
                else:
                    self._mind_expiry(turn, coin)
                return None
        raise Unexpected(message)

    def _keep(self, turn: Turn, keep: Keep) -> RecoveryVtxo:
        txn, outpoint, tree = turn.txn, keep.outpoint, TapTree(keep.leaves)
        if is_known(txn, outpoint) or find_own(txn, tree.output_script):
            raise Refused(f"{outpoint} is a VTXO of the wallet", "vtxo_conflict")
        if known := RECOVERY_VTXOS.get(txn, outpoint):
            if known.leaves != keep.leaves:
                raise Refused(f"{outpoint} is saved with other leaves", "vtxo_conflict")
            return known
        if keep.provenance:
            holdings.keep_provenance(turn, keep.provenance, self._policy)
        made_by = ancestor(txn, outpoint.txid)
        if made_by is None or made_by.role is Role.CHECKPOINT:
            raise NotFound(f"the ancestry of {outpoint} is not stored")
        output = made_by.tx.output(outpoint.vout)
        if output.script != tree.output_script:
            raise Refused(f"{outpoint} does not pay the tree of these leaves", "wrong_template")
        delays = (closure.delay for closure in closures(tree) if closure.delay)
        delay = min(delays, key=lambda each: each.approx_seconds, default=None)
        expires_at = holdings.expiry_of(txn, outpoint.txid, turn.now)[0]
        coin = _put(turn, RecoveryVtxo(outpoint, output.amount, keep.leaves, expires_at, delay))
        turn.call(FRAUD, Guard(outpoint, RECOVERY))
        self._mind_expiry(turn, coin)
        return coin

    def _mind_expiry(self, turn: Turn, coin: RecoveryVtxo) -> None:
        """Warn twice as early as a wallet VTXO falls due, since two parties have to act."""
        txid = coin.outpoint.txid
        expires_at, lifetime = holdings.expiry_of(turn.txn, txid, turn.now)
        if by_height := holdings.counts_blocks(turn.txn, txid):
            coin = _put(turn, replace(coin, expires_at=expires_at))
        left = coin.expires_at - expiry_time(turn.txn, turn.now)
        critical, due = thresholds(ANCESTORS.need(turn.txn, txid).ancestor.depth, self._policy)
        critical, due = min(critical * BLOCK, lifetime // 4), min(2 * due * BLOCK, lifetime // 2)
        if is_confirmed(turn.txn, txid):
            return  # On chain it has no batch to expire with.
        if left <= due:
            when = f"expires in {left / 3600:.0f} h" if left > 0 else "has expired"
            message = f"{coin.outpoint} {when} with its batch, whatever its delays: close it"
            ledger.warn(turn, Problem("recovery_expiring", message), (coin.outpoint,))
        if left <= critical:
            _tell_channel(turn, coin.outpoint, AtRisk())
        if left > 0:
            repeat = ledger.WARNING_INTERVAL
            wait = left - due if left > due else min(repeat, left - critical * (left > critical))
            wait = min(wait, math.ceil(self._policy.chain_poll_seconds)) if by_height else wait
            turn.set_timer(coin.outpoint, wait, Expiring(coin.outpoint))


def _need(view: View, outpoint: Outpoint) -> RecoveryVtxo:
    if coin := RECOVERY_VTXOS.get(view, outpoint):
        return coin
    raise NotFound(f"there is no recovery-only VTXO {outpoint}")


def _put(turn: Turn, coin: RecoveryVtxo) -> RecoveryVtxo:
    RECOVERY_VTXOS.put(turn.txn, coin.outpoint, coin)
    return coin


def _mark_spent(turn: Turn, coin: RecoveryVtxo, by: str) -> RecoveryVtxo:
    if coin.spent_by:
        return coin
    turn.cancel_timer(coin.outpoint)
    turn.tell(FRAUD, Guard(coin.outpoint))
    _tell_channel(turn, coin.outpoint, Attend())
    return _put(turn, replace(coin, spent_by=by))


def _endangered(turn: Turn, news: Endangered) -> None:
    outpoint = news.outpoint
    if news.lost:
        problem = Problem("rival_spend", f"{news.txid} has cut {outpoint} off from the chain")
    else:
        message = f"{news.txid}, an ancestor of {outpoint}, is on chain, so the coin must exit"
        problem = Problem("fraud", message)
    if not JOBS.has(turn.txn, outpoint):  # Our own exit publishes its ancestors too.
        ledger.warn(turn, problem, (outpoint,))
    _tell_channel(turn, outpoint, AtRisk(news.lost))


def _tell_channel(turn: Turn, outpoint: Outpoint, message: Record) -> None:
    if channel := channel_at(turn.txn, outpoint):
        turn.tell(channel_address(channel.id), message)
