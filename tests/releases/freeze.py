"""Writes this release's fixture: wallets killed with every kind of operation in flight.

Run it as a module before a release that changes the store. Never rewrite an earlier archive.
"""

import json
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from arknode.protocol.tx import TxOut
from arknode.sim.transport import Fault
from arknode.sim.world import World
from tests.actors.channels.scenes import opened
from tests.actors.delegation.scenes import delegated
from tests.books import outside_address

FOLDER = Path(__file__).parent


def start_everything(world, alice, bob):
    """Returns what each on-chain address, and Bob, must have gained once all of it has ended."""
    opened(alice, bob)
    coins = iter(alice.grant(*range(100_000, 1_100_000, 100_000)))
    for _ in range(3):
        alice.deposit(60_000, onchain=True)
    world.chain.auto_mine = False
    shop, addresses = bob.address(), [outside_address(number) for number in range(1, 5)]

    alice.prepare(shop, 1_000, vtxos=[next(coins)], key="prepared")
    alice.refresh([next(coins)], key="refresh, unconfirmed").wait()
    alice.send_onchain(addresses[0], 20_000, vtxos=[next(coins)], key="offboard").wait()
    alice.exit([next(coins)], key="exit").wait()
    alice.spend_onchain(addresses[1], 7_000, key="on-chain spend").wait()
    alice.deposit(30_000)
    alice.board(key="board, deposit unconfirmed").wait()

    def lose_last_steps(subject):
        return Fault.LOSE if subject.path.endswith(("/finalize", "/submitSignatures")) else None

    alice.process.intercept = lose_last_steps
    alice.send(shop, 2_000, vtxos=[next(coins)], key="cosigned").wait()
    alice.leave(addresses[2], [next(coins)], key="leave, unconfirmed").wait()
    alice.send(shop, 4_000, vtxos=[next(coins)], in_round=True, key="mid-round")
    world.settle()
    alice.queue_payment(addresses[3], 9_000, key="payout")
    alice.send(shop, 8_000, vtxos=[next(coins)], key="just stored")
    invoice = bob.invoices.create(16_000, key="order")
    alice.pay([(invoice.address, 16_000), (shop, 32_000)], key="list")
    alice.tokens.create("web", "spend", max_day=50_000)
    return {"bob": 63_000, **dict(zip(addresses, (20_000, 7_000, 600_000, 9_000), strict=True))}


def go_away(world, carol):
    """Delegates a coin and an asset, and is killed as it begins to redeem a note."""
    (asset,) = world.operator.issue(TxOut(1_000, carol.script()), 700).assets
    carol.sync()
    delegated(world, carol, 50_000, fee=500)
    carol.redeem(world.operator.note(5_000))
    carol.process.kill()
    return {"asset": asset, "units": 700, "sats": 56_000, "fee": 500}


def freeze(archive):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        with World(home, keep_devnet=True) as world:
            alice, bob = world.wallet("alice"), world.wallet("bob")
            carol = go_away(world, world.wallet("carol"))
            paid = start_everything(world, alice, bob)
            facts = {
                "now": world.now,
                "paid": paid,
                "carol": carol,
                "invoices": [invoice.id for invoice in bob.invoices.list()],
                "tokens": [token.name for token in alice.tokens.list()],
                "keys": [movement.key for movement in alice.history() if movement.key],
                "pending": [movement.id for movement in alice.pending()],
            }
            alice.process.kill()
            bob.process.kill()
        (home / "facts.json").write_text(json.dumps(facts, indent=1))
        with tarfile.open(archive, "x:xz") as tar:
            for path in sorted(home.rglob("*")):
                if path.is_file() and "lock" not in path.name:
                    tar.add(path, path.relative_to(home))


if __name__ == "__main__":
    freeze(Path(sys.argv[1]) if sys.argv[1:] else FOLDER / f"{version('arknode')}.tar.xz")
