"""Exit policies: how a coin is spent once its ancestry is on chain, dispatched by a stored kind."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import KeyRef
from arknode.messages.errors import InvalidInput, NotFound, Refused
from arknode.messages.exit import ExitJob, Target
from arknode.protocol.delay import Delay
from arknode.protocol.onchain import Coin
from arknode.protocol.tx import Tx, TxOut
from arknode.storage.ancestry import ancestor
from arknode.storage.txn import View

_NO_DELAY = 1 << 31


@dataclass(frozen=True, slots=True)
class Sweepable:
    """The node builds the final spend, and signs it with these wallet keys, by x-only key."""

    coin: Coin
    keys: Mapping[bytes, KeyRef]


@dataclass(frozen=True, slots=True)
class Presigned:
    """The final spend is this and is never rebuilt. With an anchor, it gets a fee child."""

    tx: Tx


Resolution = Sweepable | Presigned


class ExitResolver(abc.ABC):
    """Runs inside a turn: it may read the store, and must not wait or do I/O."""

    @property
    @abc.abstractmethod
    def kinds(self) -> Sequence[str]:
        """The policy kinds that it answers for."""

    @abc.abstractmethod
    def resolve(self, view: View, target: Target) -> Resolution:
        """Check the target's reference, and raise `Refused` if it is wrong."""

    def ended(self, turn: Turn, job: ExitJob) -> None:  # noqa: B027 - most have nothing to record
        """A job has completed or failed. What this writes commits with it."""


class Resolvers:
    def __init__(self) -> None:
        self._by_kind: dict[str, ExitResolver] = {}

    def add(self, resolvers: Iterable[ExitResolver]) -> None:
        for resolver in resolvers:
            kinds = resolver.kinds if isinstance(resolver, ExitResolver) else ()
            if isinstance(kinds, str) or not kinds or not all(kinds):
                name = type(resolver).__name__
                raise InvalidInput(f"{name} must be an ExitResolver that declares a list of kinds")
            for kind in kinds:
                if kind in self._by_kind:
                    raise InvalidInput(f"the exit policy kind {kind!r} is taken")
                self._by_kind[kind] = resolver

    def of(self, target: Target) -> ExitResolver:
        if target.kind not in self._by_kind:
            known = ", ".join(sorted(self._by_kind))
            message = f"no resolver knows the exit policy kind {target.kind!r}, only: {known}"
            raise Refused(message, "unknown_exit_policy")
        return self._by_kind[target.kind]

    def resolve(self, view: View, target: Target) -> Resolution:
        """The resolver's answer, once it is known to spend the very output of the target."""
        resolution, outpoint = self.of(target).resolve(view, target), target.outpoint
        output = output_of(view, target)
        if isinstance(resolution, Presigned):
            inputs = resolution.tx.inputs
            sound = any(txin.outpoint == outpoint for txin in inputs)
            sound = sound and all(txin.witness for txin in inputs)
        else:
            coin = resolution.coin
            sound = (coin.outpoint, coin.output) == (outpoint, output)
            sound = sound and all(key in resolution.keys for key in coin.keys)
        if not sound:
            message = f"the {target.kind!r} policy gives no signable spend of {outpoint}"
            raise Refused(message, "bad_exit_policy")
        return resolution


def output_of(view: View, target: Target) -> TxOut:
    made_by = ancestor(view, target.outpoint.txid)
    outputs = made_by.tx.outputs[:-1] if made_by else ()
    if target.outpoint.vout >= len(outputs):
        raise NotFound(f"the ancestry of {target.outpoint} is not stored")
    return outputs[target.outpoint.vout]


def delay_of(resolution: Resolution, target: Target) -> Delay:
    """How long after its own confirmation the target can be spent."""
    if isinstance(resolution, Sweepable):
        sequence = resolution.coin.sequence
    else:
        sequence = next(i.sequence for i in resolution.tx.inputs if i.outpoint == target.outpoint)
    return Delay(0) if sequence & _NO_DELAY else Delay.from_sequence(sequence)
