"""A restored copy whose scan meets a rate limit still saves its coins."""

from arknode import Policy
from arknode.adapters.transport import Reply, Request
from arknode.sim.transport import Fault
from tests.actors.exit.scenes import FEE_COIN
from tests.books import DAY
from tests.node.mirrors import lose_disk, mirrored

HOUR = 3_600


def restored(world, life, allowance, period, batches=True):
    """The explorer answers that many questions about addresses, and then none for a while."""
    original = mirrored(world)
    original.grant(50_000)
    original.deposit(FEE_COIN, onchain=True)
    original.mirror.wait(60)
    (coin,) = original.vtxos()
    world.operator.stop()
    node = lose_disk(world, original, policy=Policy(chain_poll_seconds=300))
    node.process.kill()
    world.advance(coin.expires_at - world.now - life)
    world.operator.start()
    left, until = allowance, 0

    def limit(request):
        nonlocal left, until
        if not isinstance(request, Request):
            return None
        if request.path.startswith("/v1/"):
            return None if batches or "/batch/" not in request.path else Fault.LOSE
        if not left:
            left, until = allowance, world.now + period
        if world.now < until:
            return Reply(429, b"", until - world.now)
        left -= "/scripthash/" in request.path
        return None

    node.process.intercept = limit
    node.process.start()
    return node, coin


def test_short_waits_do_not_hold_up_a_refresh(world):
    node, coin = restored(world, 12 * HOUR, allowance=10, period=60)
    assert world.run_until(lambda: node.vtxos()[0].expires_at > coin.expires_at + DAY, 900)
    assert "reconciling" in [alert.code for alert in node.health().alerts]


def test_a_coin_that_cannot_be_renewed_exits_in_time(world):
    _, coin = restored(world, 5 * HOUR, allowance=40, period=HOUR // 2, batches=False)
    assert world.run_until(lambda: world.chain.confirmations(coin.outpoint[:64]), 3 * HOUR)
