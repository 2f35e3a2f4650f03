"""Asking the indexer and the chain which of a range of keys have ever been paid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from operator import attrgetter

from arknode.actors.effects.chain_reading import in_parts
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import trusted_signers
from arknode.actors.restore.copies import terms_since
from arknode.actors.runtime.outbox import Emit
from arknode.actors.scripts import lock_for
from arknode.messages.coins import Identity, KeyRef, Lock, Purpose
from arknode.messages.errors import Cause, Refused, WatchOnly
from arknode.messages.operator import Terms
from arknode.messages.restore import Survey, Surveyed
from arknode.protocol.delay import Delay
from arknode.protocol.keys import CHANGE, RECEIVE
from arknode.storage.backup import stale_copy
from arknode.storage.delegate_keys import delegate_keys
from arknode.storage.wallet import IDENTITY, TERMS

FORMER_MAINNET_DELAY = Delay.seconds(605_184)
SPARE_KEYS = 2_000
SAMPLED = 5
"""An explorer takes a request for each address. So in an epoch that shows no sign of use, only
the first in this many are asked about."""

Tracks = tuple[tuple[Purpose, int], ...]
_OFFCHAIN: Tracks = ((Purpose.VTXO, RECEIVE),)
_ONCHAIN: Tracks = ((Purpose.BOARDING, RECEIVE), (Purpose.ONCHAIN, RECEIVE))
_FOREIGN_CHANGE: Tracks = ((Purpose.ONCHAIN, CHANGE),)
"""Other BIP86 wallets with these words put their change here."""


class Surveyor:
    """Handles each `Survey`. What it remembers only spares requests, and dies with the process."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._survey: Survey | None = None
        self._answers: dict[bytes, bool] = {}
        """For that survey, so that a failure or a "slow down" costs none of those already in."""
        self._scanned: set[bytes] = set()
        self._xpub = cache(lambda epoch: env.signer.xpub(epoch))
        """A remote signer takes a request for each."""

    def __call__(self, effect: Survey, _: Emit) -> Surveyed:
        """Any failure fails the whole range: no answer is never taken for "unused"."""
        env = self._env
        with env.store.read() as view:
            identity, terms, signers = IDENTITY.need(view), TERMS.need(view), trusted_signers(view)
            since, stale, delegates = terms_since(view), stale_copy(view), delegate_keys(view)
        if stale and effect.start == 0 and effect.epoch < len(identity.xpubs):
            _check_current(terms, env.operator.terms())
        try:
            self._with_epoch(identity, effect.epoch)
        except WatchOnly:  # Its descriptor ends before this epoch.
            self._survey = None
            return Surveyed(effect, (), ())
        if effect != self._survey:
            self._survey, self._answers = effect, {}

        def locks_of(part: Survey, tracks: Tracks) -> list[Lock]:
            keys = self._with_epoch(identity, part.epoch)
            locks = _locks(keys, terms, since, sorted(signers), delegates, part, tracks)
            return list(dict.fromkeys(locks))

        # One script can be both a VTXO's and a deposit's, if the two delays were ever the same.
        offchain = locks_of(effect, _OFFCHAIN)
        listed = {vtxo.script for vtxo in env.operator.vtxos_on([lock.script for lock in offchain])}
        used = [lock for lock in offchain if lock.script in listed]
        if effect.ark_only:
            return self._found(effect, identity, used)
        in_bulk, is_new = env.chain.asks_in_bulk(), effect.epoch >= len(identity.xpubs)
        spared = 0 if in_bulk or (is_new and listed) else effect.spared
        rest = replace(effect, start=max(effect.start, spared))
        onchain = locks_of(rest, _ONCHAIN)
        if in_bulk and not self._scanned.issuperset(lock.script for lock in onchain):
            parts = (locks_of(part, _ONCHAIN + _FOREIGN_CHANGE) for part in _ahead(effect))
            self._scan([lock.script for locks in parts for lock in locks])
        if is_new and not (in_bulk or listed):
            horizon = effect.ahead[0] if effect.ahead else effect.end
            first = [lock for lock in onchain if lock.key.index * SAMPLED < horizon]
            onchain = onchain if self._paid(first) else first
        paid = self._paid(onchain)
        # Change needs an earlier receipt, but a source with no history forgets one that is spent.
        if in_bulk or rest.start or any(lock.purpose is Purpose.ONCHAIN for lock in paid):
            paid += self._paid(locks_of(rest, _FOREIGN_CHANGE))
        return self._found(effect, identity, used + paid)

    def _found(self, effect: Survey, identity: Identity, used: list[Lock]) -> Surveyed:
        self._survey = None
        xpubs = self._with_epoch(identity, effect.epoch).xpubs
        return Surveyed(effect, xpubs if used else (), tuple(used), xpubs[effect.epoch])

    def _with_epoch(self, identity: Identity, epoch: int) -> Identity:
        later = map(self._xpub, range(len(identity.xpubs), epoch + 1))
        return replace(identity, xpubs=(*identity.xpubs, *later))

    def _scan(self, scripts: list[bytes]) -> None:
        """Such a source goes through all coins for any script that is new to it, and remembers."""
        self._env.chain.used(scripts)
        self._scanned.update(scripts)

    def _paid(self, locks: list[Lock]) -> list[Lock]:
        chain, answers = self._env.chain, self._answers
        for part in in_parts(chain, [lock.script for lock in locks if lock.script not in answers]):
            paid = chain.used(part)
            answers |= {script: script in paid for script in part}
        return [lock for lock in locks if answers[lock.script]]


def _ahead(effect: Survey) -> Iterator[Survey]:
    """The rest of the scan, with room for it to grow: most in the epoch that it has reached."""
    for offset, end in enumerate(effect.ahead or (effect.end,)):
        if offset == 0:
            yield replace(effect, end=4 * end + SPARE_KEYS if effect.start else 4 * end)
        else:
            yield replace(effect, epoch=effect.epoch + offset, start=0, end=2 * end)


def _check_current(known: Terms, offered: Terms) -> None:
    """Under a backup's old terms, the scan would miss every address made under the new."""
    shape = attrgetter("signer", "exit_delay", "boarding_delay")
    if shape(known) != shape(offered):
        raise Refused("the wallet has yet to take up the operator's new terms", Cause.BUSY)


def _locks(
    identity: Identity,
    terms: Terms,
    since: list[Terms],
    signers: list[bytes],
    delegates: list[bytes],
    effect: Survey,
    tracks: Tracks,
) -> Iterator[Lock]:
    former = (FORMER_MAINNET_DELAY,) if terms.network.is_mainnet else ()
    delays = {
        Purpose.VTXO: (*(each.exit_delay for each in since), *former, *effect.delays),
        Purpose.BOARDING: (*(each.boarding_delay for each in since), *effect.delays),
    }
    for purpose, branch in tracks:
        variants = [
            replace(terms, signer=signer, exit_delay=delay, boarding_delay=delay)
            for signer, delay in product(signers, dict.fromkeys(delays.get(purpose, ())))
        ]
        named = (b"", *delegates) if purpose is Purpose.VTXO else (b"",)
        indexes = range(effect.start, effect.end)
        for index, variant, delegate in product(indexes, variants or [terms], named):
            yield lock_for(
                identity, variant, purpose, KeyRef(effect.epoch, branch, index), delegate
            )
