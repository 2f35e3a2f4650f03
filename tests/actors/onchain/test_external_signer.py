from dataclasses import replace

import pytest
from embit import bip32, bip39
from embit.psbt import PSBT

from arknode import InvalidInput, NotFound, Refused
from arknode.messages.coins import Purpose
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from tests.actors.onchain.scenes import PAYEE, WORDS, fund, mine, signed_elsewhere
from tests.books import assert_at_rest, paid_onchain


@pytest.fixture
def alice(world):
    return world.wallet("alice", mnemonic=WORDS)


@pytest.mark.rule("FF26", "G1", "G4")
def test_another_implementation_signs_our_psbt_from_its_seed_alone(world, alice):
    fund(alice, 30_000, 20_000)
    operation = alice.spend_onchain(PAYEE, 40_000, external_signer=True)
    text = alice.psbt(operation)
    assert Psbt.from_base64(text).to_base64() == text
    root = bip32.HDKey.from_seed(bip39.mnemonic_to_seed(WORDS))
    paid, change = PSBT.from_string(text).outputs
    ((key, (_, origin)),) = change.taproot_bip32_derivations.items()
    assert root.derive(origin.derivation).xonly() == key.xonly()
    assert not paid.taproot_bip32_derivations
    world.advance(7_200)
    alice.process.restart()
    world.run(130)
    assert (operation.movement.waiting_for, alice.balance().pending) == ("the signed PSBT", 50_000)
    signed = signed_elsewhere(text)
    assert alice.submit_psbt(signed + "\n").wait().txid == Psbt.from_base64(text).txid
    assert alice.submit_psbt(Psbt.from_base64(signed).serialize()).id == operation.id
    mine(alice)
    assert paid_onchain(world, PAYEE) == 40_000
    assert_at_rest(alice)


@pytest.mark.rule("FF26", "W5")
def test_expired_deposit_is_signed_elsewhere_by_its_leaf(world, alice):
    fund(alice, 30_000, purpose=Purpose.BOARDING)
    world.advance(alice.onchain_coins()[0].expires_at - world.now + 60)
    operation = alice.sweep(PAYEE, external_signer=True)
    alice.submit_psbt(signed_elsewhere(alice.psbt(operation))).wait()
    mine(alice)
    assert paid_onchain(world, PAYEE) == 30_000 - operation.result(0).fee


@pytest.mark.rule("FF26")
def test_psbt_that_changed_in_transit_is_refused_and_the_right_one_still_works(world, alice):
    fund(alice, 50_000)
    operation = alice.spend_onchain(PAYEE, 10_000, external_signer=True)
    text = alice.psbt(operation)
    ours, good = Psbt.from_base64(text), Psbt.from_base64(signed_elsewhere(text))
    entry, (paid, change) = ours.inputs[0], ours.tx.outputs
    signature = good.witness(0)[0]

    def with_signature(value):
        return ours.with_inputs({0: replace(entry, key_signature=value)}).to_base64()

    other = replace(ours, tx=replace(ours.tx, outputs=(replace(paid, amount=10_001), change)))
    lie = replace(entry, witness_utxo=TxOut(60_000, entry.witness_utxo.script))
    for error, code, bad in [
        (InvalidInput, "malformed", text[:-20]),
        (InvalidInput, "malformed", b"\xff\x00"),
        (Refused, "missing_signature", text),
        (Refused, "bad_signature", with_signature(signature[:-1] + bytes([signature[-1] ^ 1]))),
        (Refused, "bad_sighash_type", with_signature(signature + b"\x81")),
        (Refused, "bad_signature", signed_elsewhere(ours.with_inputs({0: lie}).to_base64())),
        (NotFound, "not_found", signed_elsewhere(other.to_base64())),
    ]:
        with pytest.raises(error) as caught:
            alice.submit_psbt(bad)
        assert caught.value.code == code
    with pytest.raises(Refused, match="signed PSBT"):
        alice.commit(operation)
    assert alice.submit_psbt(with_signature(signature)).wait().stage == "committed"


@pytest.mark.rule("G6", "G7")
@pytest.mark.parametrize("give_up", ["cancel", "reject"])
def test_psbt_that_was_given_up_is_not_taken_back_and_keeps_its_key(world, alice, give_up):
    fund(alice, 50_000)
    operation = alice.spend_onchain(PAYEE, 10_000, external_signer=True, key="k")
    signed = signed_elsewhere(alice.psbt(operation))
    getattr(alice, give_up)(operation)
    assert alice.spend_onchain(PAYEE, 10_000, external_signer=True, key="k").id == operation.id
    for call in (lambda: alice.submit_psbt(signed), lambda: alice.psbt(operation)):
        with pytest.raises(Refused, match="not waiting"):
            call()
    assert alice.balance().onchain == 50_000


def test_signer_that_broadcasts_by_itself_is_followed(world, alice):
    fund(alice, 50_000)
    operation = alice.spend_onchain(PAYEE, 10_000, external_signer=True)
    world.chain.broadcast(Psbt.from_base64(signed_elsewhere(alice.psbt(operation))).finalize())
    mine(alice)
    assert operation.result(0).change == alice.balance().total
    assert_at_rest(alice)
