"""Putting the operator's transactions on chain, and seeing what answers them."""


def path_of(devnet, coin):
    """The signed tree transactions above a coin, parents first."""
    records, txid, path = devnet.operator.records, coin.outpoint.txid, []
    while txid in records.nodes:
        path.insert(0, records.psbt(txid).finalize())
        txid = records.nodes[txid].spends.txid
    return path


def publish(devnet, txs):
    for tx in txs:
        if not devnet.chain.confirmations(tx.txid):
            devnet.chain.mine_block([tx])
    devnet.tick()


def spender(devnet, outpoint):
    """The confirmed transaction that spends an output, if any."""
    spend = devnet.chain.outspend(outpoint)
    return spend.txid if spend and devnet.chain.confirmations(spend.txid) else None
