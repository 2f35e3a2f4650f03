"""Output descriptors (BIP380, BIP386): the public side of a wallet, one for each key epoch."""

import re
from dataclasses import dataclass
from typing import Self

from embit.descriptor.checksum import checksum

from . import embit_bridge
from .errors import ProtocolError
from .keys import derive_key, key_path
from .network import Network

_MAX_LENGTH = 200_000
_ONE = re.compile(
    r"(tr\(\[([0-9a-fA-F]{8})/86['hH]/([01])['hH]/(\d{1,9})['hH]\]([xt]pub\w{100,112})"
    r"/(?:<0;1>|0)/\*\))(?:#(\w{8}))?",
    re.ASCII,
)
_SHAPE = "tr([FINGERPRINT/86h/COINh/0h]XPUB/<0;1>/*)"
_CHILD_NUMBER = slice(9, 13)


@dataclass(frozen=True, slots=True)
class Descriptor:
    """It can spend nothing, but shows every address of the wallet."""

    fingerprint: bytes
    xpubs: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """No message quotes the text, which may be a secret given by mistake."""
        if not isinstance(text, str) or not 0 < len(text.strip()) <= _MAX_LENGTH:
            raise _invalid("is empty, too long or not text")
        if re.search(r"[xt]prv", text):
            raise _invalid("holds a private key, and a watch-only wallet takes public ones")
        fingerprints, xpubs = set[bytes](), list[str]()
        for epoch, part in enumerate(text.split()):
            if (found := _ONE.fullmatch(part)) is None:
                raise _invalid(f"is not of the form {_SHAPE}, as `arknode descriptor` prints it")
            body, fingerprint, coin, account, xpub, given = found.groups()
            if given and given != checksum(body):
                raise _invalid("fails its checksum: a character is wrong")
            derive_key(xpub, 0)
            child = int.from_bytes(embit_bridge.base58_decode(xpub)[_CHILD_NUMBER], "big")
            if int(account) != epoch or child != epoch + embit_bridge.HARDENED:
                raise _invalid("must list the accounts in order, from account 0")
            if (coin == "0") != xpub.startswith("x"):
                raise _invalid("has a key and a path of different networks")
            fingerprints.add(bytes.fromhex(fingerprint))
            xpubs.append(xpub)
        if len(fingerprints) > 1 or len({xpub[0] for xpub in xpubs}) > 1:
            raise _invalid("mixes the accounts of several wallets")
        return cls(fingerprints.pop(), tuple(xpubs))

    def check_network(self, network: Network) -> None:
        if self.xpubs[0].startswith("x") != network.is_mainnet:
            message = f"the operator is on {network}, and the descriptor is for another network"
            raise ProtocolError(message, "wrong_network")

    def encode(self, network: Network) -> str:
        bodies = []
        for epoch, xpub in enumerate(self.xpubs):
            steps = key_path(network, epoch, 0, 0)[:3]
            path = "/".join(f"{step - embit_bridge.HARDENED}h" for step in steps)
            bodies.append(f"tr([{self.fingerprint.hex()}/{path}]{xpub}/<0;1>/*)")
        return " ".join(f"{body}#{checksum(body)}" for body in bodies)


def _invalid(reason: str) -> ProtocolError:
    return ProtocolError(f"the descriptor {reason}", "invalid_descriptor")
