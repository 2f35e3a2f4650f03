"""Coins that fall due while the operator cannot be reached."""

import pytest

from arknode import Policy
from arknode.actors.policy import BLOCK
from arknode.actors.wallet.outage import REAL_TRY_SECONDS
from arknode.adapters.transport import Request
from arknode.messages.actions import Action, Kind
from arknode.messages.rotation import StartAction
from arknode.messages.wallet import WALLET, Refresh
from arknode.protocol.outpoint import Outpoint
from arknode.sim.transport import Fault
from tests.books import assert_audited
from tests.probes import warned

pytestmark = pytest.mark.rule("V4")


@pytest.fixture
def alice(world):
    """Her coin is critical, and its first refresh has failed. It has no fee coin to exit with."""
    node = world.wallet("alice", policy=Policy(chain_poll_seconds=300, indexer_poll_seconds=3_600))
    node.grant(100_000)
    cut(node, "/v1/info", "/v1/batch/")
    world.advance(node.vtxos()[0].expires_at - world.now - 35 * BLOCK)
    world.run(10)
    assert refreshes(node) == ["failed"]
    return node


def cut(node, *paths):
    node.process.intercept = lambda seen: (
        Fault.LOSE if isinstance(seen, Request) and seen.path.startswith(paths) else None
    )


def refreshes(node):
    return sorted(each.status for each in node.history() if each.kind == "refresh")


def live(world, blocks):
    for _ in range(blocks):
        world.advance(BLOCK)
        world.run(10)


@pytest.mark.parametrize("restarts", [False, True])
def test_no_round_opens_until_the_first_block_after_the_operator_is_back(world, alice, restarts):
    live(world, 5)
    assert refreshes(alice) == ["failed"]
    assert any(
        "cannot refresh 1 VTXO" in it.message for it in warned(alice, "operator_unreachable")
    )
    assert [coin.state for coin in alice.vtxos()] == ["live"]
    if restarts:
        alice.process.restart()
    cut(alice)
    live(world, 1)
    assert refreshes(alice) == ["failed", "successful"]
    assert_audited(alice)


def test_an_operator_that_runs_batches_and_gives_no_terms_still_refreshes_the_coin(world, alice):
    cut(alice, "/v1/info")
    live(world, REAL_TRY_SECONDS // BLOCK + 1)
    assert refreshes(alice) == ["failed", "successful"]


def test_a_refresh_that_the_user_asks_for_does_not_wait_for_the_ping(world, alice):
    cut(alice, "/v1/info")
    alice.refresh()
    world.run(10)
    assert refreshes(alice) == ["failed", "successful"]


def test_a_move_of_coins_that_have_just_failed_gets_one_try(world, alice):
    request = Refresh((Outpoint(alice.vtxos()[0].outpoint),), urgent=True)
    move = Action("move", Kind.REFRESH, int(world.now), WALLET, automatic=True, request=request)
    paths = []
    alice.process.intercept = lambda seen: paths.append(seen.path) or Fault.LOSE
    alice.process.dispatcher.submit(WALLET, StartAction(move), wants_reply=False)
    world.run(10)
    assert refreshes(alice) == ["failed", "failed"]
    assert paths.count("/v1/batch/events") == 1
