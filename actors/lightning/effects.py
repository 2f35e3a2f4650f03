"""A swap's calls to solvers, the indexer, the chain source and the signer."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer
from arknode.actors.lightning import quotes
from arknode.actors.lightning.port import Addresses, Solvers
from arknode.actors.lightning.receiving import short
from arknode.actors.ports import IndexerPrivate
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.errors import ArknodeError, Refused
from arknode.messages.lightning import (
    FetchCard,
    Fetched,
    FetchInvoice,
    FetchPreimage,
    GetQuote,
    GetStatus,
    Invoiced,
    Learnt,
    Look,
    Looked,
    QuoteAnswered,
    Quoting,
    Swap,
)
from arknode.messages.operator import IndexedVtxo
from arknode.messages.runtime import Effect, Problem
from arknode.protocol import rfq
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import SPENT_BEFORE_RESTORE
from arknode.storage.exits import find_job
from arknode.storage.lightning import find_swap
from arknode.storage.wallet import TERMS

MAX_LOCKUPS = 16
"""Anyone can pay a script, so only this many coins are taken up, the largest first."""
LONGEST_QUOTE = 3600


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {
        GetQuote: partial(_get_quote, env),
        GetStatus: partial(_get_status, env),
        Look: partial(_look, env),
        FetchPreimage: lambda effect, _: Learnt(env.signer.preimage(effect.secret)),
        FetchCard: lambda effect, _: Fetched(env.service(Solvers).card(effect.url)),
        FetchInvoice: partial(_fetch_invoice, env),
    }


def _fetch_invoice(env: Environment, effect: FetchInvoice, _: Emit) -> Fetched:
    addresses, private = env.service(Addresses), env.policy.private_lnurl
    return Fetched(addresses.invoice(effect.destination, effect.amount, allow_private=private))


def _get_quote(env: Environment, effect: GetQuote, _: Emit) -> QuoteAnswered | None:
    with env.store.read() as view:
        swap, terms, ask = find_swap(view, effect.swap), TERMS.need(view), effect.ask
    if swap is None or not isinstance(swap.phase, Quoting):
        return None
    payment_hash = b"" if swap.is_pay else env.signer.payment_hash(swap.secret)
    request = quotes.request_of(swap, ask, payment_hash)
    reply = rfq.read_reply(env.service(Solvers).ask(ask.solver.card, request.to_json()) or {})
    if not isinstance(reply, rfq.Quote):
        said = f"it declined: {reply}" if isinstance(reply, rfq.Refusal) else "it gave no quote"
        return QuoteAnswered(replace(ask, open_until=0), problem=Problem("swap_declined", said))
    now = env.clock()
    ask = replace(ask, open_until=min(reply.valid_until, int(now) + LONGEST_QUOTE))
    try:
        return QuoteAnswered(ask, quotes.offer_of(ask, request, reply, terms, now))
    except (ProtocolError, Refused) as error:
        return QuoteAnswered(ask, problem=Problem.of(error))


def _get_status(env: Environment, effect: GetStatus, _: Emit) -> Learnt | None:
    request = rfq.StatusRequest(effect.ask.rfq_id).to_json()
    answer = env.service(Solvers).ask(effect.ask.solver.card, request)
    reply = rfq.read_reply(answer) if answer else None
    preimage = reply.preimage if isinstance(reply, rfq.Status) else None
    return Learnt(preimage) if preimage and effect.contract.opens(preimage) else None


def _look(env: Environment, effect: Look, _: Emit) -> Looked:
    """The chain is read even if the operator is gone."""
    with env.store.read() as view:
        swap = find_swap(view, effect.swap)
        if swap is None or swap.offer is None:
            return Looked()
        exposed = {it.outpoint for it in swap.lockups if it.at_risk or find_job(view, it.outpoint)}
        dust = TERMS.need(view).dust
    try:
        rows = env.operator.vtxos_on([swap.deal.script], keep=lambda row: row.amount >= dust)
        looked = _read(env, swap, [row for row in rows if row.script == swap.deal.script])
    except (ArknodeError, ProtocolError) as error:
        looked = Looked(trouble=Problem.of(error))
    if swap.is_pay and not (swap.preimage or looked.preimage):
        on_chain = exposed | {row.outpoint for row in looked.listed if row.unrolled}
        with contextlib.suppress(ArknodeError):
            return replace(looked, preimage=_preimage_on_chain(env, swap, sorted(on_chain)))
    return looked


def _read(env: Environment, swap: Swap, rows: list[IndexedVtxo]) -> Looked:
    kept = {each.outpoint for each in swap.lockups}
    known = [row for row in rows if row.outpoint in kept]
    fresh = (row for row in rows if not (row.outpoint in kept or row.spent or row.assets))
    spent = [row for row in rows if row.spent][:MAX_LOCKUPS]
    claimed = _claims_among(env, swap, spent) if isinstance(swap.phase, Invoiced) else {}
    new = [row for row in spent if row.outpoint in claimed and row.outpoint not in kept]
    new += sorted(fresh, key=lambda row: -row.amount)[: max(0, MAX_LOCKUPS - len(kept) - len(new))]
    locked = sum(row.amount for row in (*known, *new) if not row.spent)
    if isinstance(swap.phase, Invoiced) and not claimed and 0 < locked < swap.deal.to_amount:
        return Looked(tuple(known), trouble=short(locked, swap))
    tracer, verified, trouble = Tracer(env), [], None
    for row in new:
        try:
            verified.append((row.outpoint, tracer.trace(row)))
            known.append(row)
        except (ProtocolError, Refused) as error:
            trouble = Problem(error.code, f"its lockup {row.outpoint} is not verified: {error}")
    preimage = next((claimed[row.outpoint] for row in known if row.outpoint in claimed), b"")
    if swap.is_pay and not swap.preimage:
        with contextlib.suppress(ArknodeError):  # The solver's status will show it too.
            preimage = _preimage_in_spends(env, swap, spent)
    is_paid = swap.is_pay and (preimage or swap.preimage)
    gone = (row for row in known if (row.settled_by or row.ark_txid) and not is_paid)
    homes = ((row, _settled_into if row.settled_by else _spent_since) for row in gone)
    settled = ((row.outpoint, at) for row, find in homes if (at := find(env, swap, row)))
    return Looked(tuple(known), tuple(verified), tuple(settled), preimage, trouble)


def _claims_among(env: Environment, swap: Swap, spent: list[IndexedVtxo]) -> dict[Outpoint, bytes]:
    """Only our keys make the preimage, so a spend that shows it is the claim of a lost store."""
    shown = ((row.outpoint, _preimage_in_spends(env, swap, [row])) for row in spent)
    with contextlib.suppress(IndexerPrivate):  # There no lockup is verified, so none was claimed.
        return {outpoint: preimage for outpoint, preimage in shown if preimage}
    return {}


def _preimage_in_spends(env: Environment, swap: Swap, spent: Sequence[IndexedVtxo]) -> bytes:
    """Until a claim is finalized only its Ark transaction shows it, and not its checkpoint."""
    txids = list({txid: None for row in spent for txid in (row.ark_txid, row.spent_by) if txid})
    for psbt in env.operator.virtual_txs(txids).values() if txids else ():
        if preimage := swap.deal.contract.preimage_in(psbt):
            return preimage
    return b""


def _preimage_on_chain(env: Environment, swap: Swap, coins: Sequence[Outpoint]) -> bytes:
    for spender in filter(None, map(env.chain.spender, coins)):
        tx = env.chain.transaction(spender.txid)
        if preimage := tx and swap.deal.contract.preimage_in(tx):
            return preimage
    return b""


def _spent_since(env: Environment, swap: Swap, lockup: IndexedVtxo) -> Outpoint | None:
    """A coin of ours that it became, and that a lost store spent: no ancestry is kept of those."""
    with env.store.read() as view:
        if not SPENT_BEFORE_RESTORE.first_key(view, f"{lockup.ark_txid}:"):
            return None
    shown = env.operator.virtual_txs([lockup.spent_by, lockup.ark_txid]).values()
    txs, at = {psbt.txid: psbt.tx for psbt in shown}, lockup.outpoint
    for txid in (lockup.spent_by, lockup.ark_txid):
        if txid not in txs or all(txin.outpoint != at for txin in txs[txid].inputs):
            return None
        at = Outpoint.of(txid, 0)
    for vout, output in enumerate(txs[lockup.ark_txid].outputs):
        if output.script == swap.own.script and output.amount >= lockup.amount:
            return Outpoint.of(lockup.ark_txid, vout)
    return None


def _settled_into(env: Environment, swap: Swap, lockup: IndexedVtxo) -> Outpoint | None:
    """Another party may push an expired lockup home in a round."""
    least = lockup.amount - min(env.policy.fee_cap(lockup.amount), lockup.amount // 10)

    def fits(row: IndexedVtxo) -> bool:
        in_batch = not row.preconfirmed and row.commitments == (lockup.settled_by,)
        return in_batch and least <= row.amount <= lockup.amount

    return next((row.outpoint for row in env.operator.vtxos_on([swap.own.script], 0, fits)), None)
