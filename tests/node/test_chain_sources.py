"""Choosing chain sources at `init`, and failing over between them, over real HTTP."""

import pytest

from arknode import InvalidInput, Node
from arknode.devnet.esplora import Esplora
from arknode.devnet.wire import Response
from arknode.home import config
from tests.node import test_home

nobody = test_home.nobody


@pytest.fixture
def without(monkeypatch):
    """`without("raw")` takes from the explorer every route whose path holds that text."""
    handle = Esplora.handle

    def remove(*parts):
        def spoilt(self, request):
            gone = any(part in request.path for part in parts)
            return Response.text("no route", 404) if gone else handle(self, request)

        monkeypatch.setattr(Esplora, "handle", spoilt)

    return remove


def test_init_names_what_a_wallet_cannot_do_without_and_makes_none(new_user, without):
    user = new_user("new")
    without("outspend", "/scripthash/", "/address/")
    error = user.error("init", *user.sources)
    assert error["code"] == "chain_unsuitable" and not user.directory.exists()
    assert "an address's coins" in error["message"] and "who spent an output" in error["message"]


def test_init_warns_of_what_it_can_do_without(new_user, without):
    assert new_user("whole").init()["warnings"] == []
    without("/raw", "/package", "fee")
    user = new_user("new")
    result = user("init", *user.sources)
    assert result.status == 0
    for lack in ("raw blocks", "package relay", "fee estimates"):
        assert f"warning: the chain source does not offer {lack}" in result.err
    user.json("sync")
    assert "no_fee_rate" in [alert["code"] for alert in user("--json", "health").json["alerts"]]


def test_exit_takes_a_fee_rate_when_there_is_no_estimate(carol, without):
    carol.fund()
    without("fee")
    assert carol.error("exit", "--all", "--dry-run")["code"] == "no_fee_rate"
    assert carol.json("exit", "--all", "--dry-run", "--fee-rate", 3)["quote"]["fee_rate"] == 3


def test_a_wallet_boards_through_its_second_source(new_user, server, nobody):
    user = new_user("new")
    error = user.error("init", *user.sources, "--fallback-esplora", nobody)
    assert f"source 2 ({nobody})" in error["message"] and not user.directory.exists()
    user.init("--fallback-esplora", server.esplora_url)
    assert config.load(user.directory, {}).fallback_esplora_urls == (server.esplora_url,)
    user.devnet("fund", user.address("--boarding"), 50_000)
    assert user.json("board", env={"ARKNODE_ESPLORA_URL": nobody})["status"] == "successful"


@pytest.mark.parametrize("urls", [[5], ["no-scheme"], None, ["http://a.invalid"] * 9])
def test_bad_fallbacks_are_refused_before_any_request(tmp_path, nobody, urls):
    with pytest.raises(InvalidInput, match="fallback_esplora"):
        Node.create(tmp_path / "new", operator=nobody, esplora=nobody, fallback_esplora=urls)
