"""The operator port, over Arkade's REST and event-stream API."""

from arknode.adapters.arkade.client import ArkadeClient

__all__ = ["ArkadeClient"]
