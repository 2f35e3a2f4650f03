"""Restoring, from the command line, a wallet whose coins name a delegate."""

import pytest

from arknode.actors.scripts import lock_for
from arknode.home.layout import open_store
from arknode.messages.coins import KeyRef, Purpose
from arknode.protocol.tx import TxOut
from arknode.storage.wallet import IDENTITY, TERMS
from tests.actors.three_leaves.scenes import DELEGATE

KEY = DELEGATE.hex()


@pytest.mark.rule("D2")
def test_the_words_need_the_delegates_key_and_the_commands_say_so(new_user):
    erin, heir = new_user("erin"), new_user("heir")
    words = erin.init()["mnemonic"].encode()
    store = open_store(erin.directory)
    with store.read() as view:
        keys = IDENTITY.need(view), TERMS.need(view)
    store.close()
    script = lock_for(*keys, Purpose.VTXO, KeyRef(0, 0, 0), DELEGATE).script
    erin.server.call(lambda devnet: devnet.operator.grant([TxOut(700_000, script)]))

    assert "try `--delegate KEY_OR_URL`" in erin("restore", "--gap", 1).out
    found = erin("restore", "--gap", 1, "--delegate", KEY).out
    assert "700,000 sat" in found and f"Write `--delegate {KEY}`" in found
    shown = erin("mnemonic")
    assert (shown.out.strip().encode(), KEY in shown.err) == (words, True)
    assert erin.json("descriptor")["delegates"] == [KEY]

    assert "need --restore" in heir("init", *heir.sources, "--delegate", KEY).line(2)
    typo = heir.error("init", *heir.sources, "--restore", "--delegate", KEY[1:], stdin=words)
    assert typo["code"] == "invalid_key" and not heir.directory.exists()
    restored = heir.init("--restore", "--gap", 1, "--delegate", KEY, stdin=words)
    assert (restored["balance"]["spendable"], restored["delegates"]) == (700_000, [KEY])
