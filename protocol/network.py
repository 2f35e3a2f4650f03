"""The networks an operator can run on, under the names it reports."""

from enum import StrEnum

from .errors import ProtocolError


class Network(StrEnum):
    BITCOIN = "bitcoin"
    TESTNET = "testnet"
    TESTNET4 = "testnet4"
    SIGNET = "signet"
    MUTINYNET = "mutinynet"
    REGTEST = "regtest"

    @classmethod
    def parse(cls, name: str) -> "Network":
        try:
            return cls(name)
        except ValueError:
            message = f"unknown network {name!r:.40}; the known ones are {', '.join(cls)}"
            raise ProtocolError(message, "unknown_network") from None

    @property
    def is_mainnet(self) -> bool:
        return self is Network.BITCOIN

    @property
    def ark_prefix(self) -> str:
        return "ark" if self.is_mainnet else "tark"

    @property
    def segwit_prefix(self) -> str:
        if self is Network.REGTEST:
            return "bcrt"
        return "bc" if self.is_mainnet else "tb"

    @property
    def p2pkh_version(self) -> int:
        return 0x00 if self.is_mainnet else 0x6F

    @property
    def p2sh_version(self) -> int:
        return 0x05 if self.is_mainnet else 0xC4

    @property
    def coin_type(self) -> int:
        """The second level of a BIP86 path."""
        return 0 if self.is_mainnet else 1
