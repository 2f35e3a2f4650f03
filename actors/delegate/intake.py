"""Checking a request as it arrives. It runs on the caller's thread, so a bad one costs no write."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.delegate.effects import current_terms
from arknode.actors.effects.environment import Environment
from arknode.actors.scripts import current_lock, find_own
from arknode.messages.coins import Purpose
from arknode.messages.delegate_server import Accept, Delegate, Renewal
from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import Terms
from arknode.protocol.assets import is_extension, leaf_output
from arknode.protocol.branch import MAX_TRUC_VSIZE
from arknode.protocol.delay import DAY
from arknode.protocol.delegation import Request
from arknode.protocol.delegation_checks import Coin, Conditions, check_request
from arknode.protocol.tx import TxOut, total
from arknode.storage.txn import View

LATE_SECONDS = 30 * DAY
"""For which a request is tried after its coins have expired, as a batch can still recover them."""


def examine(env: Environment, delegate: Delegate, request: Request) -> Accept:
    """Raises `ProtocolError` or `Refused` if it is unsound, `Unreachable` if that is unknown."""
    settings, intent = delegate.settings, request.intent
    if len(request.outpoints) > settings.max_coins:
        raise Refused(f"a request has at most {settings.max_coins} coins", "too_many_coins")
    terms, now = current_terms(env), env.clock()
    coins = {
        row.outpoint: Coin(
            TxOut(row.amount, row.script),
            row.expires_at,
            row.created_at,
            row.swept,
            row.spent,
            row.unrolled,
            dict(row.assets),
        )
        for row in env.operator.vtxos_at(request.outpoints)
    }
    with env.store.read() as view:
        fee_script = _fee_script(view, request)
    conditions = Conditions(
        delegate.key,
        settings.fee,
        fee_script,
        terms.signers,
        terms.forfeit_script,
        terms.dust,
        terms.fees,
        terms.exit_delay,
        terms.min_vtxo,
        terms.max_vtxo,
    )
    check_request(request, coins, conditions, now)
    _check_size(request, terms)
    latest = max(int(now), *(coin.expires_at for coin in coins.values())) + LATE_SECONDS
    if intent.valid_at >= latest:
        raise Refused("its `valid_at` is long after its coins' expiry", "valid_after_expiry")
    expired = tuple(at for at in request.outpoints if not coins[at].is_live(now))
    renewal = Renewal(
        request.id,
        request.outpoints,
        expired,
        _leaf(request),
        total([output for output in request.outputs if output.script == fee_script]),
        terms.forfeit_script,
        terms.dust,
        received_at=int(now),
        valid_at=intent.valid_at,
        give_up_at=min(latest, intent.expire_at or latest),
        due_at=max(intent.valid_at, int(now)),  # Or an early date would jump the queue.
        scripts=tuple(dict.fromkeys(coin.output.script for coin in coins.values())),
    )
    verified = tuple(f for f in request.forfeits if f.tx.inputs[0].outpoint not in expired)
    return Accept(renewal, replace(request, forfeits=verified))


def _check_size(request: Request, terms: Terms) -> None:
    """Its leaf is smaller than its proof, and one too large to relay would spoil the whole tree."""
    witnesses = [
        (*[bytes(65)] * len(leaf.keys), leaf.script, leaf.control_block)
        for entry in request.proof.inputs
        for leaf in entry.leaves[:1] or request.proof.inputs[1].leaves[:1]
    ]
    weight = request.proof.tx.with_witnesses(witnesses).weight
    if weight > terms.max_weight or request.proof.tx.vsize > MAX_TRUC_VSIZE:
        raise Refused("its proof is heavier than a batch can take", Cause.TOO_HEAVY)


def _fee_script(view: View, request: Request) -> bytes:
    """Any Ark address of the wallet will do: the owner may have asked for it some time ago."""
    found = (find_own(view, output.script) for output in request.outputs)
    ours = (own.lock for own in found if own and own.lock.purpose is Purpose.VTXO)
    return next(ours, current_lock(view, Purpose.VTXO)).script


def _leaf(request: Request) -> tuple[TxOut, ...]:
    coins = [output for output in request.outputs if not is_extension(output.script)]
    packets = [leaf_output(out, request.id) for out in request.outputs if is_extension(out.script)]
    return (*coins, *packets)
