"""A delegate that does nothing or lies, alone or with the operator; and the signer's checks."""

from dataclasses import replace

import pytest

from arknode.actors.delegation.composing import unsigned_request
from arknode.devnet import wire
from arknode.messages.errors import SignerRefused
from arknode.messages.signing import Delegated, Evidence
from arknode.protocol import schnorr
from arknode.protocol.psbt import Psbt
from arknode.protocol.tree import TreeLeaf
from arknode.protocol.tx import TxOut, total
from arknode.storage.delegation import MANDATES
from tests.actors.delegation.scenes import (
    HOUR,
    Tap,
    alerts,
    assert_sound,
    comes_back,
    delegated,
    due_at,
    kinds,
    renewals,
    renewed_while_off,
    until,
)
from tests.books import assert_audited

LOOT = b"\x51\x20" + schnorr.xonly_key(b"\x07" * 32)


@pytest.mark.rule("D8")
@pytest.mark.parametrize("way", ["says yes and forgets", "dies", "refuses"])
def test_running_wallet_renews_in_time_when_the_delegate_does_not(world, alice, way):
    delegate = world.delegate(fee=500)
    replies = {"says yes and forgets": ({}, 200), "refuses": ({"code": 9, "message": "no"}, 500)}
    if way in replies:
        Tap(delegate, lambda asked: asked.method == "POST" and wire.Response.json(*replies[way]))
    alice.grant(100_000)
    alice.delegation.use(delegate.url)
    if way == "dies":
        delegate.kill()
    expiry = alice.vtxos()[0].expires_at
    until(world, expiry - 24 * HOUR - 60)
    world.run(300)
    assert alice.vtxos()[0].expires_at > expiry + 5 * 24 * HOUR and not renewals(alice)
    code = "not_delegated" if way == "refuses" else "delegate_missed"
    assert code in {event.code for event in alice.events()}
    status = alice.delegation.flush()
    assert status.off_until == status.off_until_alone and status.problem
    assert_sound(alice, 100_000)


def collude(world, monkeypatch, leaf):
    """The operator bends the leaf, and the delegate forfeits for whichever one it is shown."""

    def any_leaf(members, branch):
        return {member.id: branch.steps[-1].tx.txid for member in members}

    def loot(outputs, cosigners):
        return TreeLeaf((TxOut(total(outputs), LOOT),), cosigners)

    monkeypatch.setattr("arknode.actors.delegate.checks._assign_leaves", any_leaf)
    if leaf == "short":
        world.operator.faults.short_output = True
    else:
        monkeypatch.setattr("arknode.devnet.operator.plan.TreeLeaf", loot)


@pytest.mark.rule("D9", "D11")
@pytest.mark.parametrize("leaf", ["short", "missing"])
def test_forfeit_for_a_wrong_leaf_is_a_dispute_and_the_exit_is_tried(
    world, alice, monkeypatch, leaf
):
    delegated(world, alice, 100_000)
    alice.deposit(50_000, onchain=True)
    (old,), records = alice.vtxos(), world.operator.records
    with monkeypatch.context() as patch:
        collude(world, patch, leaf)
        commitment = renewed_while_off(world, alice)
    world.operator.faults.clear()
    forfeit = Psbt.from_base64(records.txs[records.vtxos[old.outpoint].spent_by])
    assert world.chain.confirmations(commitment) and forfeit.tx.inputs[0].outpoint == old.outpoint
    paid = [v.amount for v in records.vtxos_of(alice.script()) if not v.spent]
    assert paid == ([99_499] if leaf == "short" else [])

    comes_back(world, alice)
    (coin,) = alice.vtxos()
    assert coin.outpoint == old.outpoint and "does not hold the replacement" in coin.dispute
    assert not alice.history(kind="refresh") and "refreshed" not in kinds(alice)
    assert "delegate_missed" in alerts(alice) & {event.code for event in alice.events()}
    assert_audited(alice)

    until(world, old.expires_at - 6 * HOUR)
    while world.now < old.expires_at - HOUR and not world.chain.confirmations(old.outpoint[:64]):
        world.advance(600)
        world.run(20)
    assert world.chain.confirmations(old.outpoint[:64]) and not renewals(alice)
    world.run(60)
    assert world.chain.outspend(old.outpoint), "the operator answers the exit with its forfeit"
    assert [each.status for each in alice.history(kind="exit")] == ["failed"]
    assert [coin.amount for coin in alice.vtxos()] == paid
    assert_audited(alice)


@pytest.mark.rule("D9", "D11")
def test_coin_that_was_forfeited_for_a_commitment_that_is_gone_exits_before_its_deadline(
    world, alice
):
    delegated(world, alice, 100_000)
    alice.deposit(50_000, onchain=True)
    (old,) = alice.vtxos()
    until(world, due_at(alice) - 5)
    world.chain.auto_mine = False
    world.run(60)
    world.chain.mine()
    assert world.run_until(lambda: renewals(alice))
    commitment = world.chain.transaction(renewals(alice)[0].txid).tx
    world.operator.configure(rebroadcast=False)
    world.chain.reorg(1, [commitment.txid])
    world.run(600)
    assert [coin.outpoint for coin in alice.vtxos()] == [old.outpoint]
    assert len(renewals(alice, "pending")) == 1

    world.chain.auto_mine = True
    until(world, old.expires_at - 6 * HOUR)
    while world.now < old.expires_at - HOUR and not world.chain.confirmations(old.outpoint[:64]):
        world.advance(600)
        world.run(20)
    assert world.chain.confirmations(old.outpoint[:64]) and not renewals(alice)


@pytest.mark.rule("DF4")
@pytest.mark.parametrize("packet", ["kept", "dropped"])
def test_assets_go_through_a_renewal_or_nothing_is_forfeited(world, alice, packet):
    delegate = delegated(world, alice, 50_000)
    gift = world.operator.issue(TxOut(330, alice.script()), 700)
    alice.sync()
    assert alice.delegation.flush().delegated == 50_330
    world.operator.faults.drop_asset_packet = packet == "dropped"
    due = due_at(alice)
    alice.process.kill()
    until(world, due)
    world.run(120)
    comes_back(world, alice)
    (carrier,) = (coin for coin in alice.vtxos() if coin.assets)
    assert carrier.assets == gift.assets == world.operator.records.vtxos[carrier.outpoint].assets
    assert (carrier.outpoint == gift.outpoint) == (packet == "dropped")
    assert len(delegate.requests("renewed")) == len(renewals(alice)) == (packet == "kept")
    assert kinds(alice).count("received") == 2
    assert_sound(alice, 50_330 - 500 * (packet == "kept"))


@pytest.fixture
def cold(world):
    return world.signer("cold")


@pytest.fixture
def hot(world, cold):
    node = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    node.sync()
    return node


def test_wallet_with_a_signer_delegates_only_to_a_key_that_the_signer_lists(world, cold, hot):
    delegate, plain = world.delegate(fee=500), hot.address()
    hot.grant(100_000)
    with pytest.raises(SignerRefused, match="not among"):
        hot.delegation.use(delegate.url)
    assert hot.address() == plain

    cold.set_limits(delegates=[delegate.key[1:].hex()])
    assert hot.delegation.use(delegate.url).delegated == 100_000
    renewed_while_off(world, hot)
    comes_back(world, hot)
    assert len(renewals(hot)) == 1 and cold.held() == []
    assert_sound(hot, 99_500)


@pytest.mark.rule("D6")
def test_signer_refuses_every_bent_request(world, cold, hot):
    delegate = world.delegate(fee=500)
    cold.set_limits(delegates=[delegate.key[1:].hex()], fees_per_day=10_000)
    hot.delegation.use(delegate.url)
    hot.grant(60_000, 40_000)
    hot.delegation.flush()
    with hot.process.store.read() as view:
        (honest,) = MANDATES.values(view)
    lock, (fee, kept) = honest.coins[0].lock, honest.outputs
    request = unsigned_request(honest)

    def sign(psbt, proof=request.proof):
        evidence = Evidence((lock,), proof and Delegated(proof))
        return hot.process.env.signer.sign(psbt, {lock.owner: lock.key}, None, evidence)

    def bent(**changes):
        other = unsigned_request(replace(honest, **changes))
        return other.forfeits[0], other.proof

    forfeit, entry = request.forfeits[0], request.forfeits[0].inputs[0]
    assert len(sign(forfeit)) == 1
    on_leaf_0 = forfeit.with_inputs({0: replace(entry, leaves=request.proof.inputs[1].leaves)})
    alone = bent(coins=honest.coins[1:], outputs=(replace(kept, amount=honest.coins[1].amount),))
    refused = {
        "leave part": [
            (forfeit, None),
            (forfeit.with_inputs({0: replace(entry, sighash_type=0x83)}),),
        ],
        "no forfeit of": [(on_leaf_0,), (forfeit, alone[1]), bent(forfeit_script=LOOT)],
        "pays .* to others": [
            bent(outputs=(fee, replace(kept, script=LOOT))),
            bent(outputs=(replace(fee, amount=2_001), replace(kept, amount=97_999))),
        ],
        "half of fees_per_day": [bent(outputs=(fee, replace(kept, amount=94_000)))],
    }
    for reason, attempts in refused.items():
        for attempt in attempts:
            with pytest.raises(SignerRefused, match=reason):
                sign(*attempt)
    cold.set_limits(delegates=[])
    with pytest.raises(SignerRefused, match="not among the signer's delegates"):
        sign(forfeit)
