"""Sending and burning assets."""

import json

import pytest

from arknode import FundsLocked, InsufficientFunds, InvalidInput, KeyConflict, Refused
from arknode.protocol.assets import moving_output
from arknode.protocol.errors import DecodeError
from arknode.sim.transport import Fault
from arknode.storage.coins import VTXOS
from tests.actors.assets.scenes import MOST, assert_holds, coins, gift, grant
from tests.actors.round.scenes import expire
from tests.books import crash_at_every_commit, retried
from tests.scenes import restored

A, B = "aa" * 34, "bb" * 34


@pytest.mark.rule("D21")
def test_the_payee_gets_dust_and_the_change_is_one_coin_apart_from_the_sats(world, alice, bob):
    asset, other = gift(world, alice, MOST, 7)
    alice.grant(10_000)
    address = bob.receive("order 1")
    preview = alice.assets.send(address, MOST - 5, asset=asset, dry_run=True).movement
    assert (preview.id, alice.assets.balance(asset).spendable) == ("", MOST)
    sent = alice.assets.send(address, str(MOST - 5), asset=asset).result()
    assert (sent.txid, sent.assets, sent.amount) == (preview.txid, preview.assets, -330)
    assert coins(alice) == [(330, 5, 7), (9_670,)]
    assert_holds(world, alice, {asset: 5, other: 7})
    assert_holds(world, bob, {asset: MOST - 5})

    (event,) = (event for event in bob.events() if event.kind == "received")
    assert (event.label, event.amount, event.assets[0].amount) == ("order 1", 330, MOST - 5)
    assert json.loads(json.dumps(sent.as_json()))["assets"] == [
        {"asset": asset, "amount": str(5 - MOST), "address": address}
    ]
    bob.refresh(all=True).result()
    world.chain.mine(6)
    assert_holds(world, bob, {asset: MOST - 5})
    assert [e.assets for e in bob.events() if e.kind == "settled"] == [event.assets]
    assert [movement.kind for movement in bob.assets.history(asset)] == ["receive"]


def test_several_recipients_and_assets_share_one_transaction(world, alice, bob):
    grant(world, alice, {A: 10}, coins=3)
    grant(world, alice, {B: MOST}, coins=2)
    uri = f"bitcoin:?ark={bob.address()}&assetid="
    rows = [(uri + A, 12, "first"), (uri + A, 13), (uri + B, MOST), (uri + B, 1)]
    sent = alice.assets.send(rows).result()
    assert [move.amount for move in sent.assets] == [-12, -13, -MOST, -1]
    assert coins(alice) == [(330, 5, MOST - 1)]
    assert_holds(world, alice, {A: 5, B: MOST - 1})
    assert_holds(world, bob, {A: 25, B: MOST + 1})
    newest, *older = bob.assets.history(limit=4)
    assert bob.assets.history(before=newest.cursor) == older
    assert len(bob.assets.history(A)) == 2


def test_change_is_split_only_where_one_coin_cannot_hold_it(world, alice, bob):
    many = [f"{number:04x}" * 17 for number in range(1, 121)]
    for half in (many[:60], many[60:]):
        grant(world, alice, {A: 1, **dict.fromkeys(half, 1)}, sats=1_000)
    alice.assets.send(bob.address(), 2, asset=A).result()
    assert sorted(len(coin.assets) for coin in alice.vtxos()) == [0, 10, 110]
    assert_holds(world, alice, dict.fromkeys(many, 1))


def test_the_sats_come_from_wherever_the_wallet_has_them(world, alice, bob):
    grant(world, alice, {A: 10})
    with pytest.raises(InsufficientFunds, match="needs 330 sat more"):
        alice.assets.send(bob.address(), 4, asset=A)
    grant(world, alice, {A: 20}, sats=500)
    alice.assets.send(bob.address(), 4, asset=A).result()
    assert coins(alice) == [(500, 26)]
    assert alice.assets.send(bob.address(), asset=A, all=True).result().amount == -500
    assert_holds(world, alice, {})
    assert_holds(world, bob, {A: 30})


def test_it_reads_few_coins_however_many_the_wallet_has(world, alice, bob, monkeypatch):
    grant(world, alice, {B: 5}, coins=30)
    grant(world, alice, {A: 5}, coins=30, sats=1_000)
    read, get = set(), VTXOS.get
    monkeypatch.setattr(VTXOS, "get", lambda view, key: read.add(key) or get(view, key))
    alice.assets.send(bob.address(), 12, asset=A, dry_run=True)
    assert alice.assets.balance(A).spendable == 150
    assert 3 <= len(read) <= 4


def test_a_key_pays_once_and_later_payments_wait_for_the_change(world, alice, bob):
    asset, address = gift(world, alice, 100), bob.address()
    alice.grant(10_000)
    sends = [alice.assets.send(address, 30, asset=asset, key=key) for key in "abc"]
    assert [each.state for each in sends[1:]] == ["queued"] * 2
    assert alice.assets.send(address, 30, asset=asset, key="b").id == sends[1].id
    with pytest.raises(KeyConflict):
        alice.assets.send(address, 31, asset=asset, key="a")
    with pytest.raises(KeyConflict):
        alice.send(address, 330, key="a")
    for each in sends:
        each.result()
    with pytest.raises(InsufficientFunds, match="out of 10 spendable"):
        alice.assets.send(address, 30, asset=asset)
    assert_holds(world, bob, {asset: 90})


@pytest.mark.parametrize("burns", [False, True], ids=["send", "burn"])
def test_a_restart_at_any_commit_moves_the_units_once(world, bob, burns):
    alice, runs = world.wallet("stepping", batch_size=1), []
    asset, address = gift(world, alice, 1_000), bob.address()
    alice.grant(100_000)

    def start(node):
        key = str(len(runs))
        if burns:
            return node.assets.burn(asset, 3, key=key)
        return node.assets.send(address, 3, asset=asset, key=key)

    def check(node, movement):
        runs.append(movement)
        assert node.assets.balance(asset).spendable == 1_000 - 3 * len(runs)

    flow = lambda node: retried(lambda: start(node).result())  # noqa: E731
    assert crash_at_every_commit(lambda: alice, flow, check) >= 4
    assert_holds(world, alice, {asset: 1_000 - 3 * len(runs)})
    assert bob.assets.balance(asset).total == (0 if burns else 3 * len(runs))


def test_a_burn_takes_only_what_it_names_and_frees_the_sats(world, alice):
    junk, kept = gift(world, alice, 500, 7)
    alice.assets.burn(junk, 100).result()
    assert_holds(world, alice, {junk: 400, kept: 7})
    alice.assets.burn(junk, all=True).result()
    assert coins(alice) == [(330, 7)]
    burnt = alice.assets.burn(kept, all=True).result()
    assert (burnt.kind, burnt.amount, alice.balance().spendable) == ("burn", 0, 330)
    assert [e.assets[0].amount for e in alice.events() if e.kind == "burned"] == [-100, -400, -7]
    assert_holds(world, alice, {})
    for amounts in ({}, {"amount": 1, "all": True}):
        with pytest.raises(InvalidInput, match="either an amount or all"):
            alice.assets.burn(kept, **amounts)


def test_no_packet_is_written_that_loses_a_unit():
    assert moving_output([{A: 5}], [{A: 4}], {A: 1})
    for outputs, burnt in (([{A: 4}], {}), ([{A: 6}], {}), ([{A: 5}], {B: 1}), ([], {})):
        with pytest.raises(DecodeError, match="every unit"):
            moving_output([{A: 5}], outputs, burnt)


def test_an_expired_coin_is_shown_as_recoverable_and_refreshed_first(world, bob):
    alice = world.wallet("idle", automatic=False)
    asset = gift(world, alice, 9)
    expire(world, alice, 7.1)
    assert alice.assets.balance(asset).recoverable == 9
    with pytest.raises(FundsLocked, match="refreshed first"):
        alice.assets.send(bob.address(), 9, asset=asset)
    alice.refresh().result()
    alice.assets.send(bob.address(), 9, asset=asset).result()
    assert_holds(world, bob, {asset: 9})


def test_the_words_restore_the_balance_and_its_history(world, alice, bob):
    asset = gift(world, alice, 100, sats=5_000, ticker="TKN")
    alice.assets.send(bob.address(), 30, asset=asset).result()
    alice.refresh(all=True).result()
    alice.assets.burn(asset, 5).result()
    world.run(60)
    again = restored(world, alice)
    assert_holds(world, again, {asset: 65})
    assert sorted(m.assets[0].amount for m in again.assets.history()) == [-30, -5, 100]
    again.assets.send(bob.address(), asset=asset, all=True).result()
    assert again.assets.balance(asset).ticker == "TKN"


def test_a_payment_that_a_lost_store_began_is_finished_with_its_packet(world, alice, bob):
    asset = gift(world, alice, 100, sats=5_000)
    alice.process.intercept = lambda each: (
        Fault.LOSE if getattr(each, "path", "").endswith("/finalize") else None
    )
    assert alice.assets.send(bob.address(), 30, asset=asset).wait().stage == "committed"
    world.run(60)
    again = restored(world, alice)
    world.run(60)
    assert_holds(world, again, {asset: 70})
    assert_holds(world, bob, {asset: 30})


def test_too_many_recipients_are_refused_whole(world, alice, bob):
    asset = gift(world, alice, 1_000, sats=200_000)
    with pytest.raises(Refused, match="split the payment"):
        alice.assets.send([(bob.address(), 1)] * 300, asset=asset)
    assert_holds(world, alice, {asset: 1_000})
