"""How the actors that read the world in passes stand."""

from __future__ import annotations

from arknode.messages.exit import Exiting
from arknode.messages.fraud import Watching
from arknode.messages.progress import Progress
from arknode.messages.receiver import Receiving
from arknode.messages.scanner import Scanning
from arknode.messages.wallet import WalletState
from arknode.storage.runtime import STATES
from arknode.storage.txn import View


def progress_of(view: View, address: str) -> Progress:
    match STATES.get(view, address):
        case Scanning(progress) | Receiving(progress) | WalletState(progress):
            return progress
        case Exiting(progress) | Watching(progress):
            return progress
    return Progress()
