"""A chain that moves only when told, and ways to watch a scanner at work."""

from arknode.actors.runtime.actor import DurableActor
from arknode.engine.wiring import Extensions
from arknode.messages.coins import Purpose
from arknode.messages.scanner import SCANNER, Eventuality
from arknode.protocol import onchain, schnorr
from arknode.protocol.tx import TxOut
from arknode.storage.scanner import CURSORS
from arknode.storage.wallet import SCRIPTS
from tests.probes import stored

STRANGER = b"\x00\x14" + bytes(range(20))
_SECRET = bytes(range(1, 33))


class Owner(DurableActor):
    """Keeps the news that it gets, and can react to it."""

    kind = "owner"

    def __init__(self):
        super().__init__()
        self.news, self.react = [], lambda turn, news: None

    def receive(self, turn, message):
        self.news.append(message)
        self.react(turn, message)

    def fates(self, txid):
        return [news.fate for news in self.news if news.txid == txid]


def watched(world, name="alice", **options):
    owner = Owner()
    return world.wallet(name, extensions=Extensions([owner]), **options), owner


def expect(node, txid, inputs=()):
    node.process.ask(SCANNER, Eventuality(txid, Owner.kind, tuple(inputs)))


def mine(world, node, blocks=1):
    world.chain.mine(blocks)
    return node.sync()


def mine_to(world, node, height):
    return mine(world, node, height - world.chain.height)


def cursors(node):
    return stored(node, CURSORS.need)


def rivals(world):
    """Two unsent transactions that spend one confirmed coin of a stranger's."""
    key = schnorr.public_key(_SECRET)[1:]
    outpoint = world.chain.fund(onchain.key_path_script(key), 50_000)
    world.chain.mine(1)
    drafts = [
        onchain.send_all([onchain.Coin.by_key(outpoint, 50_000, key)], STRANGER, rate)
        for rate in (2, 10)
    ]
    secret = schnorr.tweak_secret(_SECRET)
    return [
        _signed(draft, lambda digest: schnorr.sign(secret, digest, bytes(32))) for draft in drafts
    ]


def spend_elsewhere(world, node, outpoint):
    """What another wallet with the same words would send."""
    output = world.chain.coin(outpoint).output
    lock = stored(node, lambda view: SCRIPTS.need(view, output.script.hex()).lock)
    assert lock.purpose is Purpose.ONCHAIN
    draft = onchain.send_all(
        [onchain.Coin(outpoint, TxOut(output.amount, lock.script))], STRANGER, 2
    )
    return node.process.env.finalized(draft, lambda _: lock.key)


def _signed(draft, sign):
    return draft.finalize([sign(request.digest) for request in draft.sign_requests()])
