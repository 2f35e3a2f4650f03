"""A real validating signer on simulated time, behind its real wire, that can be killed."""

from __future__ import annotations

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from arknode.actors.wallet.terms import store_terms
from arknode.adapters.signing.ledger import Held, Verdict
from arknode.adapters.signing.remote import RemoteSigner
from arknode.adapters.signing.service import Service
from arknode.adapters.transport import Reader, Reply, Request, TransportError
from arknode.home import setup
from arknode.home.layout import open_store
from arknode.home.signer import LIMITS, SignerHome
from arknode.messages.operator import Terms
from arknode.protocol.descriptor import Descriptor
from arknode.sim.process import Surroundings


class SimSigner:
    """The cold host. It is its own transport, so each request is encoded and decoded."""

    def __init__(self, world: Surroundings, directory: Path) -> None:
        self._world, self.directory = world, directory
        self.descriptor = setup.descriptor_of(directory, None)
        self.after_answer: Callable[[], None] = lambda: None
        """Runs when a request is done. If it kills the signer, the answer is lost."""
        self.home: SignerHome | None = None
        self.start()

    def start(self) -> None:
        if self.home is None:
            rng = random.Random(self._world.rng.getrandbits(128))
            self.home = SignerHome(self.directory, self.now, rng.randbytes)
            self._service: Service = self.home.service()

    def kill(self) -> None:
        if self.home:
            self.home.close()
        self.home = None

    def restart(self) -> None:
        self.kill()
        self.start()

    def connect(self) -> RemoteSigner:
        return RemoteSigner(Descriptor.parse(self.descriptor), self, "simulated")

    def set_limits(self, **limits: object) -> None:
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in limits.items())
        (self.directory / LIMITS).write_text("".join(lines))

    def pin(self, terms: Terms) -> None:
        store = open_store(self.directory)
        try:
            with store.write() as txn:
                store_terms(txn, terms)
        finally:
            store.close()

    def held(self) -> list[Held]:
        """Those that wait for a person."""
        held = self.home.ledger.held() if self.home else []
        return [request for request in held if request.verdict is Verdict.WAITING]

    def decide(self, id: str, *, approved: bool = True) -> None:
        assert self.home, "the signer is dead"
        self.home.ledger.decide(id, Verdict.APPROVED if approved else Verdict.DENIED)

    def request(self, request: Request) -> Reply:
        if home := self.home:
            answer = self._service.answer(request.body)
            self.after_answer()
            if self.home is home:
                return Reply(200, answer)
        raise TransportError("the connection was refused")

    def stream(self, reader: Reader) -> NoReturn:
        raise TransportError("a signer has no streams")

    def now(self) -> float:
        return self._world.now

    def pause(self, seconds: float) -> None:
        """Only the simulator moves time."""

    def close(self) -> None:
        """The node's end closes, and the signer runs on."""
