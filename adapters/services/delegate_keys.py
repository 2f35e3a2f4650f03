"""A delegate's key, for a restore that is given its URL."""

from __future__ import annotations

from arknode.actors.restore.port import DelegateKeys
from arknode.adapters.services import Service, Services
from arknode.adapters.services.delegates import DelegateClient
from arknode.protocol.schnorr import xonly


class KeyClient:
    def __init__(self, services: Services) -> None:
        self._client = DelegateClient(services)

    def key_at(self, url: str) -> bytes:
        return xonly(self._client.info(url).key)


SERVICE = Service(DelegateKeys, KeyClient)
