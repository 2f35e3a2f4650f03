"""What notes bring to a node."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from arknode.actors.books.findings import Finding
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.notes import statement_of
from arknode.actors.flow import Flow
from arknode.actors.notes.actor import Notes
from arknode.actors.runtime.outbox import Emit
from arknode.messages.errors import Refused
from arknode.messages.notes import NOTES, LookUpNote, NoteListed, note_lock
from arknode.storage.actions import OPEN, WATCHERS
from arknode.storage.notes import REDEMPTIONS
from arknode.storage.txn import View


def _look_up(env: Environment, ask: LookUpNote, _: Emit) -> NoteListed:
    """By its hash, so that another operator's note is not given away to this one."""
    wanted = ask.outpoint, note_lock(ask.outpoint).script
    rows = env.operator.vtxos_at([ask.outpoint])
    row = next((row for row in rows if (row.outpoint, row.script) == wanted), None)
    if row is None:
        message = "the operator does not know this note: it is another's, or has a typing error"
        raise Refused(message, "note_unknown")
    if row.spent:
        raise Refused("this note has been redeemed already", "note_used")
    if row.amount != ask.amount:
        message = f"the note says {ask.amount:,} sat, and the operator {row.amount:,}"
        raise Refused(f"{message}: check its last characters", "note_wrong_amount")
    return NoteListed(row)


def _check_notes(view: View) -> Iterator[Finding]:
    for row in REDEMPTIONS.values(view):
        is_watched = WATCHERS.has(view, f"{row.action} {NOTES}")
        if row.note and OPEN.has(view, row.action) and not is_watched:
            yield Finding("unowned", f"operation {row.action}", "nobody will erase its note")


FLOW = Flow(
    actors=lambda policy: [Notes()],
    handlers=lambda env: {LookUpNote: partial(_look_up, env)},
    checks=(_check_notes,),
    statement=statement_of,
)
