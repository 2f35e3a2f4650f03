"""A channel is funded and closed through the development operator and through arkd."""

import pytest

from arknode import Node, Refused, Unreachable
from arknode.adapters.arkade import ArkadeClient
from tests.actors.channels.scenes import assert_sound, close, prepare, settle_on, split
from tests.interop.flows import board, die_before, on_each_dialect, wait_for_spendable
from tests.interop.stack.process import wait_until

pytestmark = pytest.mark.interop

GUARDED = {"ARKD_INDEXER_SIGNING_PRIVKEY": "11" * 32}


def fund(network, funder, peer):
    board(network, funder, 80_000)
    id = prepare(funder, peer)
    settle_on(funder, peer, id, 20_000)
    funder.fund_channel(id).result(30)

    def is_listed():
        try:
            return peer.verify_channel(id).state == "open"
        except Refused as refusal:
            assert refusal.code == "not_funded"
            return False

    wait_until(is_listed, "the indexer to list the channel", 30)
    return id


def assert_closed(alice, bob, id):
    wait_for_spendable(alice, 60_000)
    wait_for_spendable(bob, 20_000)
    assert alice.channel(id).closed_by == bob.channel(id).closed_by != ""
    assert_sound(alice, bob)


@pytest.mark.rule("C3")
@pytest.mark.parametrize(
    "arkd_settings",
    [{}, *(GUARDED | {"ARKD_INDEXER_EXPOSURE": each} for each in ("withheld", "private"))],
    ids=["public", "withheld", "private"],
)
@on_each_dialect
def test_funds_a_channel_and_closes_it_together(network, wallet):
    alice, bob = wallet(network), wallet(network)
    id = fund(network, alice, bob)
    with Node.connect(alice.directory) as handle:
        close(bob, handle, id, split(alice, bob, 20_000))
    assert_closed(alice, bob, id)

    bob.send(alice.address(), all=True).result(30)
    wait_for_spendable(alice, 80_000)


@on_each_dialect
def test_close_survives_a_lost_answer_and_a_kill_before_finalizing(network, wallet, monkeypatch):
    alice, bob = wallet(network), wallet(network)
    id = fund(network, alice, bob)
    payouts, submit, submits = split(alice, bob, 20_000), ArkadeClient.submit_transfer, []

    def unanswered(*arguments):
        submits.append(submit(*arguments))
        raise Unreachable("the answer was lost")

    monkeypatch.setattr(ArkadeClient, "submit_transfer", unanswered)
    acceptance = alice.accept_close(id, payouts, bob.propose_close(id, payouts))
    assert len(submits) == 1

    die_before("finalize_transfer", bob, "finish_close", id=id, acceptance=acceptance)
    with Node.open(bob.directory) as bob:
        assert_closed(alice, bob, id)
