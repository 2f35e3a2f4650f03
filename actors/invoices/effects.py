"""The last look at invoices whose deadline has passed. It only asks, and books nothing."""

from __future__ import annotations

from arknode.actors.books.holdings import receipt_id
from arknode.actors.effects.environment import Environment
from arknode.actors.runtime.outbox import Emit
from arknode.messages.invoices import LastLook, LastLooked
from arknode.protocol.address import ArkAddress, onchain_script
from arknode.storage.actions import ACTIONS
from arknode.storage.coins import is_known
from arknode.storage.invoices import need_invoice
from arknode.storage.scanner import CURSORS, OWED
from arknode.storage.wallet import IDENTITY

GRACE = 30
"""What the mempool shows this soon after a deadline counts as sent before it."""
MEMPOOL_QUESTIONS = 10
"""An explorer takes a request for each address. So if more lapse at once, none is asked about."""


def last_look(env: Environment, look: LastLook, _: Emit) -> LastLooked:
    with env.store.read() as view:
        network, found = IDENTITY.need(view).network, [need_invoice(view, id) for id in look.ids]
    waiting = [it for it in found if it.status.is_waiting]
    ark = {ArkAddress.decode(it.address).script: it.id for it in waiting}
    chain = {
        onchain_script(it.onchain_address, network): it for it in waiting if it.onchain_address
    }
    prompt = [at for at, it in chain.items() if env.clock() <= (it.expires_at or 0) + GRACE]
    outputs = env.chain.unspent(prompt) if 0 < len(prompt) <= MEMPOOL_QUESTIONS else ()
    vtxos = env.operator.vtxos_on(list(ark)) if ark else ()
    tip = env.chain.tip().block if chain else None
    with env.store.read() as view:
        unbooked = tuple(
            (chain[output.script].id, output)
            for output in outputs
            if not ACTIONS.has(view, receipt_id(output.outpoint))
        )
        is_behind = CURSORS.need(view).read_to != tip
        doubts = {it.id for at, it in chain.items() if is_behind or OWED.has(view, at.hex())}
        doubts |= {ark[it.script] for it in vtxos if not (it.spent or is_known(view, it.outpoint))}
    return LastLooked(look.ids, tuple(sorted(doubts | {id for id, _ in unbooked})), unbooked)
