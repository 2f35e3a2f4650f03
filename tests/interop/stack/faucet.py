"""Coins for tests, from a key of our own: Core may have been built without its wallet."""

import os

from embit import ec, script
from embit.transaction import Transaction, TransactionInput, TransactionOutput

COINBASE_MATURITY = 100
FIRST_SUBSIDY = 50 * 10**8
FEE = 1000


class Faucet:
    """Mines one coin, then pays from it and keeps the change."""

    def __init__(self, bitcoind):
        self._bitcoind = bitcoind
        self._key = ec.PrivateKey(os.urandom(32))
        self._script = script.p2wpkh(self._key)
        (block,) = bitcoind.mine(1, self._script.data)
        bitcoind.mine(COINBASE_MATURITY)
        self._coin = (bitcoind.call("getblock", block)["tx"][0], 0, FIRST_SUBSIDY)

    def pay(self, address, sats):
        """Broadcast a payment, as output 0, and return its txid."""
        txid, vout, value = self._coin
        change = value - sats - FEE
        tx = Transaction(
            vin=[TransactionInput(bytes.fromhex(txid), vout)],
            vout=[
                TransactionOutput(sats, script.address_to_scriptpubkey(address)),
                TransactionOutput(change, self._script),
            ],
        )
        sighash = tx.sighash_segwit(0, script.p2pkh_from_p2wpkh(self._script), value)
        tx.vin[0].witness = script.witness_p2wpkh(
            self._key.sign(sighash), self._key.get_public_key()
        )
        txid = self._bitcoind.call("sendrawtransaction", tx.serialize().hex())
        self._coin = (txid, 1, change)
        return txid
