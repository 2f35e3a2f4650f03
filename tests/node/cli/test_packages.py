import pytest


@pytest.mark.rule("G8")
def test_export_restores_a_wallet_whose_operator_is_gone(new_user, tmp_path):
    erin, heir, file = new_user("erin"), new_user("heir"), tmp_path / "vtxos.json"
    words = erin.init()["mnemonic"].encode()
    assert erin.error("export", file)["code"] == "no_coins"
    erin.fund(50_000)
    erin.devnet("operator", "stop")
    assert erin.json("export", file)["amount"] == 50_000
    assert file.stat().st_mode & 0o077 == 0
    assert "exists" in erin("export", file).line()
    assert erin.error("import", file)["code"] == "already_imported"
    assert erin.error("import", "-", stdin=file.read_bytes()[:500])["code"] == "package_truncated"
    assert heir.init("--restore", "--package", file, stdin=words)["status"] == "successful"
    assert heir.balance()["spendable"] == 50_000
