"""Asking the indexer and the chain which of a range of keys have ever been paid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from arknode.actors.environment import Environment
from arknode.actors.provenance import trusted_signers
from arknode.actors.runtime.outbox import Emit
from arknode.actors.scripts import lock_for
from arknode.messages.coins import Identity, KeyRef, Lock, Purpose
from arknode.messages.operator import Terms
from arknode.messages.restore import Survey, Surveyed
from arknode.protocol.delay import Delay
from arknode.protocol.keys import CHANGE, RECEIVE
from arknode.storage.wallet import IDENTITY, TERMS

FORMER_MAINNET_DELAY = Delay.seconds(605_184)
_TRACKS = (
    (Purpose.VTXO, RECEIVE),
    (Purpose.BOARDING, RECEIVE),
    (Purpose.ONCHAIN, RECEIVE),
    (Purpose.ONCHAIN, CHANGE),  # Other BIP86 wallets with these words put their change here.
)


def survey(env: Environment, effect: Survey, _: Emit) -> Surveyed:
    """Any failure fails the whole range: no answer is never taken for "unused"."""
    with env.store.read() as view:
        identity, terms, signers = IDENTITY.need(view), TERMS.need(view), trusted_signers(view)
    later = range(len(identity.xpubs), effect.epoch + 1)
    identity = replace(identity, xpubs=(*identity.xpubs, *map(env.signer.xpub, later)))
    locks = dict.fromkeys(_locks(identity, terms, sorted(signers), effect))
    # One script can be both a VTXO's and a deposit's, if the two delays were ever the same.
    offchain = [lock for lock in locks if lock.purpose is Purpose.VTXO]
    onchain = [lock for lock in locks if lock.purpose is not Purpose.VTXO]
    listed = {vtxo.script for vtxo in env.operator.vtxos_on([lock.script for lock in offchain])}
    paid = env.chain.used([lock.script for lock in onchain])
    used = (
        *(lock for lock in offchain if lock.script in listed),
        *(lock for lock in onchain if lock.script in paid),
    )
    return Surveyed(effect, identity.xpubs if used else (), used)


def _locks(
    identity: Identity, terms: Terms, signers: list[bytes], effect: Survey
) -> Iterator[Lock]:
    former = (FORMER_MAINNET_DELAY,) if terms.network.is_mainnet else ()
    delays = {
        Purpose.VTXO: (terms.exit_delay, *former, *effect.delays),
        Purpose.BOARDING: (terms.boarding_delay, *effect.delays),
    }
    for purpose, branch in _TRACKS:
        variants = [
            replace(terms, signer=signer, exit_delay=delay, boarding_delay=delay)
            for signer, delay in product(signers, delays.get(purpose, ()))
        ]
        for index, variant in product(range(effect.start, effect.end), variants or [terms]):
            yield lock_for(identity, variant, purpose, KeyRef(effect.epoch, branch, index))
