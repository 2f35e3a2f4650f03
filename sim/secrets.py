"""Searching bytes for what must never leave the signer."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Collection

from arknode.adapters.keyfile import Seed
from arknode.protocol import schnorr
from arknode.protocol.network import Network
from arknode.protocol.note import Note
from arknode.sim.violation import Violation

EPOCHS, INDEXES = 2, 2


class Secrets:
    def __init__(self, seed: Seed) -> None:
        accounts = [seed.account(Network.REGTEST, epoch) for epoch in range(EPOCHS)]
        keys = [account.secret(index) for account in accounts for index in range(INDEXES)]
        keys.append(schnorr.tweak_secret(keys[0]))
        self._needles = [" ".join(seed.mnemonic.split()[:3]).encode()]
        self._notes: list[tuple[Collection[str], list[bytes]]] = []
        for key in keys:
            self.add(key)

    def add(self, key: bytes) -> None:
        self._needles += (key, key.hex().encode())

    def add_note(self, note: Note, may_hold: Collection[str]) -> None:
        """It has to be stored and sent, and a proof has it in base64, at any alignment."""
        shifted = (b64encode(bytes(shift) + note.preimage)[4:-4] for shift in range(3))
        spellings = [note.preimage, note.preimage.hex().encode(), note.encode().encode(), *shifted]
        self._notes.append((may_hold, spellings))

    def check(self, data: bytes, where: str) -> None:
        for may_hold, spellings in self._notes:
            if where not in may_hold and any(map(data.__contains__, spellings)):
                raise Violation("secret_leaked", f"{where} holds a note")
        if any(map(data.__contains__, self._needles)):
            raise Violation("secret_leaked", f"{where} holds a secret")
