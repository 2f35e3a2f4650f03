"""All that a host needs to give a watch-only node a signer of its own: `Node.open(signer=...)`."""

from arknode.actors.effects.environment import Signer, TreeSigner
from arknode.home.signer import SignerHome
from arknode.messages.coins import KeyRef
from arknode.messages.errors import SignerRefused, SignerWait
from arknode.messages.signing import Evidence, OperatorSigned, Replacement, Trade

__all__ = [
    "Evidence",
    "KeyRef",
    "OperatorSigned",
    "Replacement",
    "Signer",
    "SignerHome",
    "SignerRefused",
    "SignerWait",
    "Trade",
    "TreeSigner",
]
