"""What webhooks ask of the world."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol


class Endpoints(Protocol):
    def deliver(self, endpoint: Path, message_id: str, body: bytes) -> None:
        """Sign and post to the endpoint that this file names. Raises unless it was accepted."""
