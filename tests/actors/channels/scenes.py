"""A channel between two simulated nodes, at each stage of its life."""

import itertools

import pytest

from arknode import Refused
from arknode.audit import audit
from tests.books import assert_at_rest, assert_audited, retried

AMOUNT = 50_000


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value.code


def prepare(funder, peer, **options):
    """Prepared by the funder and accepted by the peer. Returns its id."""
    id = funder.open_channel(peer.channel_keys(), AMOUNT, **options).id
    assert peer.accept_channel(funder.channel_offer(id)).id == id
    return id


def split(funder, peer, to_peer, onchain=False):
    return {
        funder.address(onchain=onchain): AMOUNT - to_peer,
        peer.address(onchain=onchain): to_peer,
    }


def settle_on(funder, peer, id, to_peer):
    """Both store a final spend. Returns its txid."""
    payouts = split(funder, peer, to_peer, onchain=True)
    funder.store_final_spend(id, payouts, peer.sign_final_spend(id, payouts))
    return peer.store_final_spend(id, payouts, funder.sign_final_spend(id, payouts)).final_txid


def opened(funder, peer, to_peer=20_000, grant=80_000, **options):
    if grant:
        funder.grant(grant)
    id = prepare(funder, peer, **options)
    if to_peer is not None:
        settle_on(funder, peer, id, to_peer)
    funder.fund_channel(id).result()
    assert peer.verify_channel(id).state == "open"
    return id


def close(proposer, acceptor, id, payouts):
    proposal = retried(lambda: proposer.propose_close(id, payouts))
    acceptance = retried(lambda: acceptor.accept_close(id, payouts, proposal))
    return retried(lambda: proposer.finish_close(id, acceptance)).result()


def assert_sound(*nodes):
    for node in nodes:
        assert_audited(node)
        assert node.dead_letters() == []
        assert_at_rest(node)


def crash_both_at_every_commit(nodes, scene, flow, check):
    """Each run restarts both nodes after so many commits, until neither makes that many."""
    for commits in itertools.count(1):
        for effects_run in (False, True):
            scene()
            before = [node.process.restarts for node in nodes]
            for node in nodes:
                node.process.crash_after(commits, effects_run=effects_run)
            result = flow()
            for node in nodes:
                node.process.crash_after(None)
            check(result)
            if before == [node.process.restarts for node in nodes]:
                return commits
    raise AssertionError("unreachable")


def audit_each_commit(node):
    """From now on the books are checked after every commit."""
    process, commit, verified = node.process, node.process.commit, set()

    def checked():
        before = process.commits
        worked = commit()
        if process.commits > before:
            with process.store.read() as view:
                found = audit(view, verified)
            assert (found.unowned, found.problems) == ((), ())
        return worked

    process.commit = checked
