"""Stores a verified package: its ancestry, scripts, coins and history entry in one turn."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors import scripts
from arknode.actors.books import addresses, holdings, key_epochs, ledger
from arknode.actors.flow import Flows, PolicyActor, Rank
from arknode.actors.rules.templates import terms_of
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Stage
from arknode.messages.codec import Record, UnknownTag
from arknode.messages.coins import OwnScript
from arknode.messages.errors import Refused
from arknode.messages.packages import PACKAGES, ImportVtxos
from arknode.messages.receiver import RECEIVER, CatchUp, Resubscribe
from arknode.messages.recovery import RECOVERY, Keep
from arknode.messages.restore import RESTORER, Restore
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Admit
from arknode.messages.wallet import Begin
from arknode.protocol.package import Entry
from arknode.storage.actions import CLAIMS
from arknode.storage.ancestry import SPENDERS, SPENT_BEFORE_RESTORE
from arknode.storage.assets import moves
from arknode.storage.coins import ENDED_VTXOS, VTXOS, find_custom
from arknode.storage.txn import View


class Importer(PolicyActor):
    kind = PACKAGES
    rank = Rank.PLANNER

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Begin(Action(request=ImportVtxos() as request) as action):
                with ledger.refusing():
                    return self._import(turn, action, request)
        raise Unexpected(message)

    def _import(self, turn: Turn, action: Action, request: ImportVtxos) -> Action:
        known = {
            entry.outpoint: why
            for entry, own in request.vtxos
            if (why := _obstacle(turn.txn, entry) or (None if own else _lacks_flow(turn, entry)))
        }
        skipped = request.skipped | known
        new = [(entry, own) for entry, own in request.vtxos if entry.outpoint not in known]
        if not new:
            why = next(iter(skipped.values()), Problem("no_coins", "the package is empty"))
            raise Refused(f"nothing was imported: {why.message}", why.code)
        if unknown := addresses.keep_delegate_keys(turn.txn, request.delegates):
            turn.tell(RESTORER, Restore(delegates=unknown))  # Later coins may be under them.
        holdings.keep_provenance(turn, request.provenance, self._policy)
        for entry, own in new:
            if own:
                _take_own(turn, entry, own)
            else:
                _take_custom(turn, entry)
        # Only the operator knows what was spent off chain since the export.
        turn.tell(RECEIVER, Resubscribe())
        turn.tell(RECEIVER, CatchUp(full=True))
        action = replace(
            action,
            stage=Stage.COMMITTED,
            amount=sum(entry.amount for entry, own in new if own),
            outputs=tuple(entry.outpoint for entry, _ in new),
            assets=moves(
                turn.txn, (VTXOS.need(turn.txn, e.outpoint).vtxo for e, own in new if own)
            ),
            skipped=skipped,
            request=None,
        )
        return ledger.finish(turn, action)


def _obstacle(view: View, entry: Entry) -> Problem | None:
    outpoint = entry.outpoint
    if VTXOS.has(view, outpoint) or CLAIMS.has(view, outpoint) or find_custom(view, outpoint):
        return Problem("already_imported", f"the wallet already has VTXO {outpoint}")
    if ENDED_VTXOS.has(view, outpoint) or SPENDERS.has(view, outpoint):
        return Problem("already_spent", f"VTXO {outpoint} was spent after the export")
    if SPENT_BEFORE_RESTORE.has(
        view, outpoint
    ):  # History has its spend, and nothing would book that again.
        return Problem("already_spent", f"the operator's records show VTXO {outpoint} as spent")
    return None


def _lacks_flow(turn: Turn, entry: Entry) -> Problem | None:
    """Kept without its flow's terms, the coin could not exit, nor be imported again."""
    try:
        if terms := terms_of(entry):
            Flows.of(turn).templates.taking(terms)
    except (UnknownTag, Refused):
        return Problem("unknown_template", f"no flow of this node can take VTXO {entry.outpoint}")
    return None


def _take_custom(turn: Turn, entry: Entry) -> None:
    keep = Keep(entry.outpoint, entry.leaves)
    if terms := terms_of(entry):
        template = Flows.of(turn).templates.taking(terms)
        template.reinstate(turn, entry, terms)
        keep = replace(keep, template=template.kind)
    turn.call(RECOVERY, keep)


def _take_own(turn: Turn, entry: Entry, own: OwnScript) -> None:
    known = scripts.find_own(turn.txn, own.lock.script) or own
    addresses.remember(turn.txn, replace(known, label=known.label or own.label))
    key_epochs.open_paid_epoch(turn.txn, own.lock)
    vtxo = holdings.describe(turn.txn, entry.outpoint, entry.amount, own.lock, int(turn.now))
    ledger.relay(turn, [entry.outpoint], Admit(vtxo))
