"""Several sources over one development chain, each with a connection that a test can spoil."""

import pytest

from arknode.actors.ports import ChainRejected, NoFeeEstimate
from arknode.adapters.esplora import EsploraChain
from arknode.adapters.failover import REST_SECONDS, STILL_SECONDS, FailoverChain
from arknode.adapters.transport import Reply
from arknode.devnet.esplora import Esplora
from arknode.messages.errors import RateLimited, Unreachable
from arknode.sim.transport import Fault, SimTransport
from tests.adapters.chains import devnet_world
from tests.devnet.coins import MINE, anchored, fee_child, funded, spend
from tests.probes import losing


class Pair:
    def __init__(self, chain):
        self.chain, now = chain, chain.clock.now
        self.first = SimTransport(Esplora(chain), "", None, now)
        self.second = SimTransport(Esplora(chain, "mempool"), "", None, now)
        sources = {"first": EsploraChain(self.first), "second": EsploraChain(self.second)}
        self.source = FailoverChain(sources, now)
        self.source.tip()


@pytest.fixture
def pair():
    with devnet_world() as world:
        yield Pair(world.chain)


def test_a_failed_source_rests_and_then_is_preferred_again(pair):
    outpoint, _ = funded(pair.chain)
    assert pair.second.requests == {}
    pair.first.intercept = down = losing("/", Fault.LOSE)
    for _ in range(3):
        assert [coin.outpoint for coin in pair.source.unspent([MINE])] == [outpoint]
    assert down.hits == 1
    pair.first.intercept = None
    pair.chain.clock.advance(REST_SECONDS + 1)
    pair.second.requests.clear()
    assert pair.source.tip().block.hash == pair.chain.tip.hash
    assert pair.second.requests == {}


def test_with_every_source_limited_the_shortest_wait_is_told(pair):
    pair.first.intercept = losing("/", Reply(429, b"", 600.0))
    assert pair.source.fee_rates(1) == (1,)
    pair.second.intercept = losing("/", Reply(429, b"", 10.0))
    with pytest.raises(RateLimited, match=r"second: .*; first: ") as caught:
        pair.source.tip()
    assert caught.value.retry_after == 10


def test_a_source_that_lags_is_not_asked_whether_a_coin_is_spent(pair):
    outpoint, _ = funded(pair.chain)
    pair.second.intercept = losing("/tip/hash", Reply(200, pair.chain.tip.hash.encode()))
    pair.chain.mine()
    pair.source.tip()
    pair.first.intercept = losing("/", Fault.LOSE)
    with pytest.raises(Unreachable, match=r"second: .* is behind"):
        pair.source.spender(outpoint)
    pair.second.intercept = None
    assert pair.source.spender(outpoint) is None


def test_a_source_on_another_network_is_never_used(pair):
    sources = {"only": EsploraChain(pair.second)}
    elsewhere = FailoverChain(sources, pair.chain.clock.now, "ab" * 32)
    with pytest.raises(Unreachable, match="on another network"):
        elsewhere.tip()
    assert [(lack.essential, lack.message[:5]) for lack in elsewhere.lacks()] == [(True, "only:")]


def test_what_one_source_does_not_offer_is_taken_from_the_next(pair):
    pair.first.intercept = lambda x: Reply(404) if "fee" in x.path or "package" in x.path else None
    parent = anchored(funded(pair.chain))
    pair.source.broadcast([parent, fee_child(parent, funded(pair.chain))])
    assert pair.chain.transaction(parent.txid)
    pair.chain.fee_rate = 7
    assert pair.source.fee_rates(1) == (7,)
    pair.second.intercept = pair.first.intercept
    with pytest.raises(NoFeeEstimate):
        pair.source.fee_rates(1)


def test_a_refusal_counts_only_if_no_other_source_may_have_relayed_it(pair):
    free = spend(funded(pair.chain), fee=0)
    with pytest.raises(ChainRejected):
        pair.source.broadcast([free])
    assert pair.second.requests == {}
    pair.first.intercept = losing("/tx", Fault.LOSE_REPLY)
    with pytest.raises(Unreachable):
        pair.source.broadcast([free])
    with pytest.raises(ChainRejected):
        pair.source.broadcast([free])


def test_a_source_whose_tip_stands_still_gives_way_to_one_that_moves(pair):
    old = pair.source.tip()
    pair.first.intercept = losing("/tip/hash", Reply(200, pair.chain.tip.hash.encode()))
    pair.chain.mine()
    assert pair.source.tip() == old and pair.second.requests == {}
    for wait in (STILL_SECONDS, REST_SECONDS + 1):
        pair.chain.clock.advance(wait)
        assert pair.source.tip().block.hash == pair.chain.tip.hash
