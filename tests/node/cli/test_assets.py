"""Assets from the command line."""


def test_a_wallet_is_given_an_asset_sends_some_and_burns_the_rest(carol, tmp_path):
    words = "--ticker", "\x1b[2JTKN", "--decimals", 2
    asset = carol.devnet("issue", carol.address(), 100_000, *words)["asset"]
    carol.fund(10_000)
    assert "the transaction that issued it" in carol("assets", "show", asset).out
    assert '100,000  1000 "[2JTKN"' in carol("assets", "list").out

    uri = carol.json("assets", "receive", asset, 1_250, "--label", "=1+1")["uri"]
    assert carol.error("pay", uri)["code"] == "asset_request"
    (rows := tmp_path / "rows.csv").write_text(f"address,amount,asset\n{uri},1250,{asset}\n")
    assert carol.error("pay", "--file", rows)["code"] == "invalid_recipients"
    assert f"-1,250 of asset {asset} to tark1" in carol("assets", "send", "--file", rows).out
    assert carol.json("assets", "burn", asset, "--all")["assets"][0]["amount"] == "-100000"
    lines = carol("assets", "history", "--csv").out.splitlines()
    assert [line.split(",")[5] for line in lines] == ["units", "-100000", "1250", "-1250", "100000"]
    assert ",'=1+1," in lines[2]
    assert carol.balance() == {"spendable": 10_330}
