"""Asking the indexer and the chain which of a range of keys have ever been paid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from operator import attrgetter

from arknode.actors.environment import Environment
from arknode.actors.provenance import trusted_signers
from arknode.actors.restore.copies import terms_since
from arknode.actors.runtime.outbox import Emit
from arknode.actors.scripts import lock_for
from arknode.messages.coins import Identity, KeyRef, Lock, Purpose
from arknode.messages.errors import Refused
from arknode.messages.operator import Terms
from arknode.messages.restore import Survey, Surveyed
from arknode.protocol.delay import Delay
from arknode.protocol.keys import CHANGE, RECEIVE
from arknode.storage.backup import stale_copy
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
        since, stale = terms_since(view), stale_copy(view)
    if stale and effect.start == 0 and effect.epoch < len(identity.xpubs):
        _check_current(terms, env.operator.terms())
    later = range(len(identity.xpubs), effect.epoch + 1)
    identity = replace(identity, xpubs=(*identity.xpubs, *map(env.signer.xpub, later)))
    locks = dict.fromkeys(_locks(identity, terms, since, sorted(signers), effect))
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


def _check_current(known: Terms, offered: Terms) -> None:
    """Under a backup's old terms, the scan would miss every address made under the new."""
    shape = attrgetter("signer", "exit_delay", "boarding_delay")
    if shape(known) != shape(offered):
        raise Refused("the wallet has yet to take up the operator's new terms", "busy")


def _locks(
    identity: Identity, terms: Terms, since: list[Terms], signers: list[bytes], effect: Survey
) -> Iterator[Lock]:
    former = (FORMER_MAINNET_DELAY,) if terms.network.is_mainnet else ()
    delays = {
        Purpose.VTXO: (*(each.exit_delay for each in since), *former, *effect.delays),
        Purpose.BOARDING: (*(each.boarding_delay for each in since), *effect.delays),
    }
    for purpose, branch in _TRACKS:
        variants = [
            replace(terms, signer=signer, exit_delay=delay, boarding_delay=delay)
            for signer, delay in product(signers, dict.fromkeys(delays.get(purpose, ())))
        ]
        for index, variant in product(range(effect.start, effect.end), variants or [terms]):
            yield lock_for(identity, variant, purpose, KeyRef(effect.epoch, branch, index))
