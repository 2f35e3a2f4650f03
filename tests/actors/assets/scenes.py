from arknode.protocol.tx import TxOut
from tests.books import assert_at_rest, assert_audited

MOST = 2**64 - 1


def gift(world, node, *amounts, sats=330, **metadata):
    """The id of each new asset, all on one coin."""
    coin = world.operator.issue(TxOut(sats, node.script()), *amounts, metadata=metadata)
    node.sync()
    return list(coin.assets) if len(amounts) > 1 else next(iter(coin.assets))


def grant(world, node, assets, coins=1, sats=330):
    made = world.operator.grant([TxOut(sats, node.script())] * coins, assets=assets)
    node.sync()
    return [coin.outpoint for coin in made]


def coins(node):
    return sorted((coin.amount, *coin.assets.values()) for coin in node.vtxos())


def assert_holds(world, node, expected):
    """By its balances, its history and the operator's records alike."""
    node.sync()
    assert {each.asset: each.total for each in node.assets.balances()} == expected
    booked, listed = dict.fromkeys(expected, 0), dict.fromkeys(expected, 0)
    for movement in node.assets.history():
        for move in movement.assets if movement.status == "successful" else ():
            booked[move.asset] = booked.get(move.asset, 0) + move.amount
    for coin in node.vtxos():
        for asset, units in world.operator.records.vtxos[coin.outpoint].assets.items():
            listed[asset] += units
    assert {asset: units for asset, units in booked.items() if units} == listed == expected
    assert_at_rest(node)
    assert_audited(node)
