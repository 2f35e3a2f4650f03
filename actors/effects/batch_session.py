"""One cosigner's connection to the operator's batches. It lives in memory alone."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from arknode.actors.effects.batch_feed import Feed
from arknode.actors.effects.environment import Environment, TreeSigner
from arknode.actors.ports import Stream
from arknode.actors.runtime.outbox import Emit
from arknode.messages.errors import ArknodeError, Refused, Unreachable
from arknode.messages.operator import BatchEvent, StreamOpened
from arknode.messages.round import Heard, Listening
from arknode.messages.signing import Evidence
from arknode.protocol.branch import Branch


class BatchSession:
    """`name` is that under which the signer derives the cosigner's key."""

    def __init__(self, env: Environment, name: str, number: int) -> None:
        self._env, self._name, self.number = env, name, number
        self._cosigner = env.signer.cosigner(name)
        self._feed = Feed()
        self._stream: Stream | None = None
        self._signer: TreeSigner | None = None

    def listen(self, inputs: Sequence[str], cosigns: bool, emit: Emit) -> None:
        def listener(event: BatchEvent) -> None:
            opened = isinstance(event, StreamOpened)
            if news := Listening(self._cosigner) if opened else self._feed.push(event):
                emit(Heard(self.number, news))

        topics = [*inputs, *([self._cosigner.hex()] if cosigns else [])]
        self._stream = self._env.operator.batch_events(topics, listener)

    def send_nonces(self, batch: str, branch: Branch, evidence: Evidence | None = None) -> None:
        """Fresh ones, at each call."""
        self._signer = self._env.signer.tree_signer(self._name, branch, evidence)
        nonces = self._signer.nonces
        self._feed.expect(batch, nonces)
        deliver(partial(self._env.operator.submit_nonces, batch, self._cosigner, nonces))

    def sign_tree(self, batch: str, nonces: Mapping[str, Mapping[bytes, bytes]]) -> None:
        if self._signer is None:
            raise Refused("the signing session is gone", "interrupted")
        partials = self._signer.sign(nonces)
        deliver(partial(self._env.operator.submit_tree_signatures, batch, self._cosigner, partials))

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        if self._signer:
            self._signer.wipe()


def deliver(send: Callable[[], None]) -> None:
    """Send the same bytes again if no answer came. If they never arrive, the batch says so."""
    try:
        send()
    except Unreachable:
        with contextlib.suppress(ArknodeError):
            send()
