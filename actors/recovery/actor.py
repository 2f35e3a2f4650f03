"""The way in and out for coins outside the balance, and the bearer of their news to their flows."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import holdings, ledger
from arknode.actors.flow import Flows, PolicyActor, Rank
from arknode.actors.policy import BLOCK
from arknode.actors.rules.templates import Template
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.codec import Record
from arknode.messages.errors import NotFound, Refused
from arknode.messages.fraud import FRAUD, Endangered, Guard
from arknode.messages.recovery import RECOVERY, Expiring, Keep, MarkSpent, SetDelay
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Admit, Amend, ExpiryNear, SpentElsewhere
from arknode.protocol.ancestry import Role
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.taproot import TapTree
from arknode.storage.ancestry import ancestor
from arknode.storage.coins import find_custom, is_known, need_custom
from arknode.storage.exits import JOBS, is_confirmed


class Keeper(PolicyActor):
    kind = RECOVERY
    rank = Rank.KEEPER

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Keep(outpoint):
                with ledger.refusing():
                    self._keep(turn, message)
            case SetDelay(outpoint, delay):
                need_custom(turn.txn, outpoint)
                ledger.relay(turn, [outpoint], Amend(delay=delay))
            case MarkSpent(outpoint, by):
                _mark_spent(turn, outpoint, by)
            case ExpiryNear() | Endangered():
                _pass_on(turn, message)
                return None
            case Expiring():
                return None
            case _:
                raise Unexpected(message)
        return need_custom(turn.txn, outpoint)

    def _keep(self, turn: Turn, keep: Keep) -> None:
        txn, outpoint, tree = turn.txn, keep.outpoint, TapTree(keep.leaves)
        if is_known(txn, outpoint) or find_own(txn, tree.output_script):
            raise Refused(f"{outpoint} is a VTXO of the wallet", "vtxo_conflict")
        templates = Flows.of(turn).templates
        template = templates.named(keep.template) if keep.template else None
        if known := find_custom(txn, outpoint):
            if known.leaves != keep.leaves:
                raise Refused(f"{outpoint} is saved with other leaves", "vtxo_conflict")
            if template and template is not templates.find(txn, outpoint):
                raise Refused(f"{outpoint} is saved under another template", "vtxo_conflict")
            return
        if keep.provenance:
            holdings.keep_provenance(turn, keep.provenance, self._policy)
        made_by = ancestor(txn, outpoint.txid)
        if made_by is None or made_by.role is Role.CHECKPOINT:
            raise NotFound(f"the ancestry of {outpoint} is not stored")
        output = made_by.tx.output(outpoint.vout)
        if output.script != tree.output_script:
            raise Refused(f"{outpoint} does not pay the tree of these leaves", "wrong_template")
        lock = (template or templates.of(txn, outpoint)).lock(tree)
        vtxo = holdings.describe(txn, outpoint, output.amount, lock, int(turn.now))
        # These two only keep a coin out of payments, and nothing would keep them true for this one.
        ledger.relay(turn, [outpoint], Admit(replace(vtxo, unconfirmed=False, swept=False)))
        turn.tell(FRAUD, Guard(outpoint, RECOVERY))


def _mark_spent(turn: Turn, outpoint: Outpoint, by: str) -> None:
    if need_custom(turn.txn, outpoint).spent_by:
        return
    ledger.relay(turn, [outpoint], SpentElsewhere(by))
    turn.tell(FRAUD, Guard(outpoint))
    if template := Flows.of(turn).templates.find(turn.txn, outpoint):
        template.spent(turn, outpoint)


def _pass_on(turn: Turn, news: ExpiryNear | Endangered) -> None:
    templates, outpoint = Flows.of(turn).templates, news.outpoint
    if by := templates.spender_of(turn.txn, outpoint):
        _mark_spent(turn, outpoint, by)
        return
    template = templates.find(turn.txn, outpoint)
    if template is None:  # Its flow hears of it at a start that has the flow.
        turn.set_timer(f"{news.TAG}:{outpoint}", BLOCK, news)
    if isinstance(news, ExpiryNear):
        _expiry_near(turn, news, template or Template())
    else:
        _endangered(turn, news, template or Template())


def _expiry_near(turn: Turn, news: ExpiryNear, template: Template) -> None:
    outpoint = news.outpoint
    if is_confirmed(turn.txn, outpoint.txid):
        return  # On chain it has no batch to expire with.
    when = f"expires in {news.left / 3600:.0f} h" if news.left > 0 else "has expired"
    message = f"{outpoint} {when} with its batch, whatever its delays: close it"
    ledger.warn(turn, Problem("recovery_expiring", message), (outpoint,))
    if news.critical:
        template.at_risk(turn, outpoint)


def _endangered(turn: Turn, news: Endangered, template: Template) -> None:
    outpoint = news.outpoint
    if news.lost:
        problem = Problem("rival_spend", f"{news.txid} has cut {outpoint} off from the chain")
    else:
        message = f"{news.txid}, an ancestor of {outpoint}, is on chain, so the coin must exit"
        problem = Problem("fraud", message)
    if not JOBS.has(turn.txn, outpoint):  # Our own exit publishes its ancestors too.
        ledger.warn(turn, problem, (outpoint,))
    (template.cut_off if news.lost else template.at_risk)(turn, outpoint)
