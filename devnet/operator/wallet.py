"""The operator's on-chain money. It draws on the faucet whenever it runs short."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from arknode.devnet.chain import Chain, Rejected
from arknode.devnet.chain.chain import MAX_REORG
from arknode.devnet.operator.holds import Holds
from arknode.devnet.operator.keys import Keys
from arknode.devnet.operator.records import Records
from arknode.protocol.exit import fee_child
from arknode.protocol.onchain import Coin, Draft, InsufficientFunds, fee_at, fund
from arknode.protocol.tx import SEQUENCE_FINAL, TRUC_VERSION, Tx, TxOut

TOP_UP = 20_000_000


class Wallet:
    """It never spends a coin that is in `holds`, or that a withheld commitment spends."""

    def __init__(self, chain: Chain, keys: Keys, records: Records, holds: Holds) -> None:
        self._chain, self._keys, self._records, self._holds = chain, keys, records, holds
        self._top_ups: set[str] = set()
        self._resends = True
        self._children: dict[str, tuple[Draft, float]] = {}

    def fund(
        self, outputs: Sequence[TxOut], coins: Sequence[Coin] = (), rate: float | None = None
    ) -> Draft:
        """Pay `outputs` from `coins` and the operator's own, which follow them. Change is last."""
        draft, script = Draft(tuple(coins), tuple(outputs)), self._keys.wallet_script

        def fee(vsize: int) -> int:
            return fee_at(self._chain.fee_rate if rate is None else rate, vsize)

        def funded() -> Draft:
            own = self._coins(self._top_ups.__contains__)
            return fund(draft, [coin for coin in own if not self._may_strand(coin)], script, fee)

        try:
            return funded()
        except InsufficientFunds as short:
            self._top_up(short.shortfall)
            return funded()

    def sign(self, draft: Draft) -> Tx:
        """Finish a transaction that needs nobody else's signature."""
        return self._keys.sign_own(draft.psbt).finalize()

    def publish(self, tx: Tx) -> None:
        """Commit the records, then broadcast. It is sent again if the chain loses it."""
        self._records.published.put(tx.txid, tx)
        self._records.commit()
        with suppress(Rejected):
            self._chain.broadcast(tx)

    def rebroadcast(self, *, enabled: bool) -> None:
        """Resend what the chain has lost, and forget what no reorg can change any more."""
        self._resends = enabled
        for txid, tx in list(self._records.published.items()):
            if self._chain.transaction(txid) is not None:
                settled = self._chain.confirmations(txid) > MAX_REORG
            else:
                rivals = filter(None, (self._chain.outspend(txin.outpoint) for txin in tx.inputs))
                settled = any(self._chain.confirmations(each.txid) > MAX_REORG for each in rivals)
                if enabled:
                    with suppress(Rejected):
                        self._chain.broadcast(tx)
            if settled:
                self._records.published.discard(txid)
                self._top_ups.discard(txid)

    def push(self, parent: Tx) -> None:
        """Offer a fee-free transaction with a child that pays for it. Call again at each block."""
        chain, rate = self._chain, self._chain.fee_rate
        self._children = {t: c for t, c in self._children.items() if not chain.confirmations(t)}
        old, old_rate = self._children.get(parent.txid, (None, 0.0))
        if old is not None and chain.transaction(old.tx.txid) is None:
            old = None
        if old is not None and old_rate >= rate:
            return
        coins = [*self._coins(lambda txid: False), *(old.coins[1:] if old else ())]
        try:
            child = fee_child(parent, coins, self._keys.wallet_script, rate, old)
        except InsufficientFunds as short:
            self._top_up(short.shortfall)  # A child may spend it only once it has confirmed.
            return
        if chain.submit_package([parent, self.sign(child)]).ok:
            self._children[parent.txid] = child, rate

    def _coins(self, may_be_unconfirmed: Callable[[str], bool]) -> list[Coin]:
        """Spending an input of a transaction that waits to be sent again would kill that one."""
        published = self._records.published.values() if self._resends else ()
        lost = (tx for tx in published if self._chain.transaction(tx.txid) is None)
        promised = {txin.outpoint for tx in lost for txin in tx.inputs}
        return [
            Coin(coin.outpoint, coin.output, sequence=SEQUENCE_FINAL)
            for coin in self._chain.utxos(self._keys.wallet_script)
            if (coin.block is not None or may_be_unconfirmed(coin.outpoint.txid))
            and coin.outpoint not in self._holds
            and coin.outpoint not in promised
            and coin.outpoint not in self._records.set_aside
        ]

    def _may_strand(self, coin: Coin) -> bool:
        """A reorg can leave a fee child's change under fee-free parents that nothing can bump."""
        record = self._chain.transaction(txid := coin.outpoint.txid)
        is_child = record is not None and record.tx.version == TRUC_VERSION
        return is_child and self._chain.confirmations(txid) <= MAX_REORG

    def _top_up(self, shortfall: int) -> None:
        txid = self._chain.fund(self._keys.wallet_script, shortfall + TOP_UP).txid
        self._top_ups.add(txid)
        if (record := self._chain.transaction(txid)) is not None:
            self._records.published.put(txid, record.tx)
