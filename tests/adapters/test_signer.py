"""The signer's own behaviour. Every flow of a node checks its signatures."""

import pytest
from embit.util import py_secp256k1, secp256k1

from arknode.adapters.keyfile import Seed
from arknode.adapters.signer import SeedSigner
from arknode.protocol.keys import generate_mnemonic
from arknode.protocol.network import Network


@pytest.mark.parametrize("fallen_back", [False, True])
def test_deriving_keys_in_pure_python_is_warned_of_once(monkeypatch, caplog, fallen_back):
    if fallen_back:
        monkeypatch.setattr(secp256k1, "ec_pubkey_create", py_secp256k1.ec_pubkey_create)
    signer = SeedSigner(Seed(generate_mnemonic(bytes(16))), Network.REGTEST)

    assert signer.xpub(0) != signer.xpub(1)
    assert caplog.text.count("pure Python") == fallen_back
