"""Searching bytes for what must never leave the signer."""

from __future__ import annotations

from arknode.adapters.keyfile import Seed
from arknode.protocol import schnorr
from arknode.protocol.network import Network
from arknode.sim.violation import Violation

EPOCHS, INDEXES = 2, 2


class Secrets:
    def __init__(self, seed: Seed) -> None:
        accounts = [seed.account(Network.REGTEST, epoch) for epoch in range(EPOCHS)]
        keys = [account.secret(index) for account in accounts for index in range(INDEXES)]
        keys.append(schnorr.tweak_secret(keys[0]))
        self._needles = [" ".join(seed.mnemonic.split()[:3]).encode()]
        for key in keys:
            self.add(key)

    def add(self, key: bytes) -> None:
        self._needles += (key, key.hex().encode())

    def check(self, data: bytes, where: str) -> None:
        if any(map(data.__contains__, self._needles)):
            raise Violation("secret_leaked", f"{where} holds a secret")
