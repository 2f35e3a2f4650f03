import pytest

from arknode.protocol.address import onchain_address
from arknode.protocol.network import Network
from arknode.protocol.private_key import PrivateKey
from tests.actors.onchain.scenes import PAYEE, WORDS, paper_key, signed_elsewhere
from tests.node.cli.shell import until


@pytest.mark.rule("G9", "FF26")
def test_key_in_then_out_by_psbt_and_by_sweep(new_user, tmp_path):
    user = new_user("erin")
    user.init("--restore", stdin=WORDS.encode())
    wif = paper_key(7)
    script = PrivateKey.from_wif(wif, Network.REGTEST).scripts[1]
    user.devnet("fund", onchain_address(script, Network.REGTEST), 60_000)
    user.devnet("mine", 1)
    assert user.error("import-key", stdin=b"nonsense")["code"] == "invalid_key"
    assert user.json("import-key", stdin=f"{wif}\n".encode())["kind"] == "import"
    assert user.error("import-key", stdin=wif.encode())["code"] == "already_imported"

    assert user.error("spend-onchain", PAYEE, "1 BTC")["code"] == "insufficient_funds"
    staged = user.json("spend-onchain", PAYEE, 10_000, "--psbt", "--fee-rate", 2)
    assert user("psbt", staged["id"]).out.strip() == staged["psbt"]
    (tmp_path / "signed").write_text(signed_elsewhere(staged["psbt"]))
    assert user.json("submit-psbt", tmp_path / "signed")["txid"] == staged["txid"]

    assert user.error("bump", "nonsense")["code"] == "not_found"

    unsent = user.json("sweep", PAYEE, "--psbt")
    assert user.error("bump", unsent["id"], "--fee-rate", 9)["code"] == "unsigned"
    assert user.json("reject", unsent["id"])["status"] == "failed"
    assert user.json("sweep", PAYEE, "--broadcast", "later")["raw_tx"]
    until(lambda: user.json("sync")["pending"] == 0)
    assert user.balance() == {}
