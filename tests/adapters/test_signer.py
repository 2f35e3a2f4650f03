"""The signer's own behaviour. Every flow of a node checks its signatures."""

import os
from dataclasses import replace

import pytest
from embit.util import py_secp256k1, secp256k1

from arknode.adapters.keyfile import Seed
from arknode.adapters.signer import BranchSigner, SeedSigner
from arknode.protocol import musig
from arknode.protocol.keys import generate_mnemonic
from arknode.protocol.network import Network
from tests.protocol.batches import OURS, SECRETS, batch


@pytest.mark.parametrize("fallen_back", [False, True])
def test_deriving_keys_in_pure_python_is_warned_of_once(monkeypatch, caplog, fallen_back):
    if fallen_back:
        monkeypatch.setattr(secp256k1, "ec_pubkey_create", py_secp256k1.ec_pubkey_create)
    signer = SeedSigner(Seed(generate_mnemonic(bytes(16))), Network.REGTEST)

    assert signer.xpub(0) != signer.xpub(1)
    assert caplog.text.count("pure Python") == fallen_back


def test_tree_signer_signs_the_transaction_and_not_the_digest_it_is_told():
    honest = batch().branch()
    lying = replace(honest, steps=tuple(replace(step, digest=bytes(32)) for step in honest.steps))
    theirs = {
        step.tx.txid: {
            key[1:]: musig.Nonce.generate(SECRETS[key], honest.group(step), step.digest).public
            for key in step.cosigners
        }
        for step in honest.steps
    }

    signer = BranchSigner(SECRETS[OURS], lying, os.urandom)
    ours, partials = signer.nonces, signer.sign(theirs)

    for step in honest.steps:
        nonce = ours[step.tx.txid]
        nonces = musig.aggregate_nonces(list({**theirs[step.tx.txid], OURS[1:]: nonce}.values()))
        session = musig.Session(honest.group(step), nonces, step.digest)
        assert session.verify(OURS, nonce, partials[step.tx.txid])
