"""A lone private key, as on a paper wallet: its usual scripts, and a spend of all its coins."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from . import embit_bridge, schnorr
from .embit_bridge import hash160
from .errors import ProtocolError
from .network import Network
from .onchain import MAX_STANDARD_VSIZE, Coin, check_dust, fee_at, key_path_script
from .script import is_p2tr, push
from .sighash import SIGHASH_ALL, Sighasher
from .tx import Tx, TxIn, TxOut, total

_MAINNET_WIF, _TESTNET_WIF = 0x80, 0xEF
_MAX_WIF_LENGTH = 52
_LONGEST_ECDSA = bytes(72)
_NO_RANDOMNESS = bytes(32)
"""BIP340 allows it. Like the ECDSA signatures, a sweep is then the same each time it is made."""


@dataclass(frozen=True, slots=True)
class PrivateKey:
    """Neither its `repr` nor any of its errors shows the secret."""

    secret: bytes = field(repr=False)
    public: bytes

    @classmethod
    def from_wif(cls, text: str, network: Network) -> Self:
        from btclib_secp256k1 import keys

        text = text.strip()
        try:
            data = embit_bridge.base58_decode(text) if len(text) <= _MAX_WIF_LENGTH else b""
        except ProtocolError:
            data = b""
        if len(data) < 33 or data[33:] not in (b"", b"\x01"):
            raise ProtocolError("that is not a private key in WIF form", "invalid_key")
        if data[0] != (_MAINNET_WIF if network.is_mainnet else _TESTNET_WIF):
            raise ProtocolError(f"that private key is not for {network}", "wrong_network")
        secret = data[1:33]
        public = schnorr.public_key(secret)
        return cls(secret, public if data[33:] else keys.pubkey_from_prvkey(secret, False))

    @property
    def scripts(self) -> tuple[bytes, ...]:
        """P2PKH; and for a compressed key P2WPKH, P2WPKH in P2SH, and P2TR."""
        if len(self.public) != 33:
            return (self._legacy,)
        nested = b"\xa9\x14" + hash160(self._segwit) + b"\x87"
        return self._legacy, self._segwit, nested, key_path_script(schnorr.xonly(self.public))

    def sweep(self, coins: Sequence[Coin], script: bytes, rate: float) -> Tx:
        """The signed transaction that pays all these coins, less its fee, to `script`."""
        spent = [coin.output for coin in coins]
        sized_inputs = tuple(
            self._input(coin, bytes(64) if is_p2tr(coin.output.script) else _LONGEST_ECDSA)
            for coin in coins
        )
        vsize = Tx(2, sized_inputs, (TxOut(0, script),)).vsize
        if vsize > MAX_STANDARD_VSIZE:
            raise ProtocolError("the key has more coins than one transaction holds", "too_large")
        amount = max(0, total(spent) - fee_at(rate, vsize))
        check_dust(amount, script)
        bare = tuple(TxIn(coin.outpoint, coin.sequence) for coin in coins)
        tx = Tx(2, bare, (TxOut(amount, script),))
        taproot = Sighasher(tx, spent)
        inputs = []
        for index, coin in enumerate(coins):
            if is_p2tr(coin.output.script):
                secret = schnorr.tweak_secret(self.secret)
                signature = schnorr.sign(secret, taproot.digest(index), _NO_RANDOMNESS)
            else:
                signature = self._ecdsa(tx, index, coin.output)
            inputs.append(self._input(coin, signature))
        return Tx(2, tuple(inputs), tx.outputs)

    @property
    def _legacy(self) -> bytes:
        return b"\x76\xa9\x14" + hash160(self.public) + b"\x88\xac"

    @property
    def _segwit(self) -> bytes:
        return b"\x00\x14" + hash160(self.public)

    def _input(self, coin: Coin, signature: bytes) -> TxIn:
        txin, script = TxIn(coin.outpoint, coin.sequence), coin.output.script
        if is_p2tr(script):
            return replace(txin, witness=(signature,))
        if script == self._legacy:
            return replace(txin, script_sig=push(signature) + push(self.public))
        redeem = b"" if script == self._segwit else push(self._segwit)
        return replace(txin, witness=(signature, self.public), script_sig=redeem)

    def _ecdsa(self, tx: Tx, index: int, spent: TxOut) -> bytes:
        from btclib_secp256k1 import dsa

        amount = None if spent.script == self._legacy else spent.amount
        digest = embit_bridge.ecdsa_sighash(tx.serialize(), index, self._legacy, amount)
        return dsa.sign(digest, self.secret) + bytes([SIGHASH_ALL])
