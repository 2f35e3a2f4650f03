"""Keeping each coin's request, and its date, in step with what becomes of the coin."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arknode.actors.delegation.composing import Composer
from arknode.actors.policy import Policy
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Coin, UnilateralExit, Vtxo
from arknode.messages.delegation import (
    REQUEST,
    Accepted,
    Cover,
    Delegate,
    Ended,
    Mandate,
    Superseded,
    Waiting,
)
from arknode.protocol.outpoint import Outpoint
from arknode.storage.absence import DELEGATED_DATES, LEAST_MARGIN, date_key, margin
from arknode.storage.balance import expiry_time
from arknode.storage.coins import VTXOS
from arknode.storage.delegation import COVERS, MANDATES, WAITING, mandates_of
from arknode.storage.txn import Txn, View
from arknode.storage.wallet import EXPIRY_GAP, TERMS

RETRY = backoff(60, 6 * 3600, factor=3)


def composer_for(turn: Turn, delegate: Delegate, policy: Policy) -> Composer:
    """The operator's limit on young coins is heeded however long ago it named it."""
    txn = turn.txn
    now, gap = expiry_time(txn, turn.now), EXPIRY_GAP.get(txn, "seconds")
    return Composer(delegate, TERMS.need(txn), policy, now, gap)


def vtxos_of(view: View, mandate: Mandate) -> list[Vtxo]:
    return [coin.vtxo for coin in _held(view, mandate.outpoints)]


def review(turn: Turn, outpoint: Outpoint, composer: Composer | None) -> None:
    """`composer` is None while no delegate is in use."""
    txn, coin = turn.txn, VTXOS.get(turn.txn, outpoint)
    if coin is None:
        for mandate in list(mandates_of(txn, outpoint)):
            set_aside(turn, mandate, Ended())
        uncover(txn, outpoint)
        WAITING.delete(txn, outpoint)
    elif composer:
        cover = COVERS.get(txn, outpoint)
        if cover and cover.request:
            reconsider(turn, MANDATES.need(txn, cover.request), composer)
        else:
            _cover(txn, coin.vtxo, None)
            WAITING.put(txn, outpoint, WAITING.get(txn, outpoint) or Waiting())


def reconsider(turn: Turn, mandate: Mandate, composer: Composer) -> None:
    coins = _held(turn.txn, mandate.outpoints)
    usable = [coin.vtxo for coin in coins if not isinstance(coin.state, UnilateralExit)]
    if len(usable) == len(mandate.coins) and composer.still_holds(mandate, usable):
        count_on(turn.txn, mandate)
    else:
        set_aside(turn, mandate, Superseded())


def count_on(txn: Txn, mandate: Mandate) -> None:
    for vtxo in vtxos_of(txn, mandate):
        _cover(txn, vtxo, mandate)
        WAITING.delete(txn, vtxo.outpoint)


def counts(view: View, mandate: Mandate) -> bool:
    covers = (COVERS.get(view, outpoint) for outpoint in mandate.outpoints)
    return any(cover and cover.request == mandate.id for cover in covers)


def set_aside(turn: Turn, mandate: Mandate, phase: Superseded | Ended) -> None:
    """What is left of its coins waits for another request."""
    if counts(turn.txn, mandate):
        for outpoint in mandate.outpoints:
            uncover(turn.txn, outpoint)
        for vtxo in vtxos_of(turn.txn, mandate):
            _cover(turn.txn, vtxo, None)
            WAITING.put(turn.txn, vtxo.outpoint, Waiting())
    turn.call(f"{REQUEST}/{mandate.id}", phase)


def put_off(turn: Turn, outpoints: Iterable[Outpoint], tries: int) -> None:
    later = Waiting(int(turn.now + RETRY.delay(tries)), tries)
    for coin in _held(turn.txn, outpoints):
        WAITING.put(turn.txn, coin.vtxo.outpoint, later)


def tries_of(view: View, vtxos: Sequence[Vtxo]) -> int:
    return max((WAITING.get(view, vtxo.outpoint) or Waiting()).tries for vtxo in vtxos)


def uncover(txn: Txn, outpoint: Outpoint) -> None:
    if old := COVERS.get(txn, outpoint):
        COVERS.delete(txn, outpoint)
        DELEGATED_DATES.delete(txn, date_key(old.until, outpoint))


def _cover(txn: Txn, vtxo: Vtxo, mandate: Mandate | None) -> None:
    expiry, until = vtxo.expires_at, vtxo.expires_at - margin(vtxo.depth)
    if mandate and isinstance(mandate.phase, Accepted):
        expiry = mandate.valid_at + mandate.lifetime
        until = expiry - LEAST_MARGIN
    cover = Cover(until, mandate.id if mandate else "")
    if cover != COVERS.get(txn, vtxo.outpoint):
        uncover(txn, vtxo.outpoint)
        COVERS.put(txn, vtxo.outpoint, cover)
        DELEGATED_DATES.put(txn, date_key(until, vtxo.outpoint), str(0 if vtxo.swept else expiry))


def _held(view: View, outpoints: Iterable[Outpoint]) -> list[Coin]:
    return [coin for outpoint in outpoints if (coin := VTXOS.get(view, outpoint))]
