"""The demo passes because things happened, and fails when they did not."""

import pytest

from arknode import ArknodeError
from arknode.demo import story
from arknode.demo.books import Books, Totals
from tests.node.cli.shell import arknode

PAYEE, WALLET = b"\x00\x14" + bytes(20), b"\x00\x14" + bytes([1] * 20)


def test_the_whole_story_holds_whatever_the_users_own_settings(tmp_path):
    env = {"ARKNODE_DIR": str(tmp_path / "mine"), "ARKNODE_POLICY_AUTOMATIC": "false"}
    result = arknode("demo", "--json", env=env)
    assert (result.status, result.json["ok"], result.err) == (0, True, ""), result
    steps = {step["name"]: step for step in result.json["steps"] if step["ok"]}
    assert list(steps) == [scene.__name__ for scene in story.SCENES]
    assert "160,000 sat came from the faucet" in steps["account"]["detail"]
    assert "79,000 sat is at the address" in steps["account"]["detail"]
    assert not (tmp_path / "mine").exists()


def test_the_whole_story_holds_under_mainnets_conditions():
    result = arknode("demo", "--like", "mainnet", "--json")
    assert (result.status, result.json["ok"]) == (0, True), result
    details = {step["name"]: step["detail"] for step in result.json["steps"]}
    assert list(details) == [scene.__name__ for scene in story.SCENES]
    assert "too young" in details["refresh"] and "29.5 days passed" in details["renew"]
    assert "78,800 sat is at the address" in details["account"]
    assert "  200 sat went to the operator" in details["account"]


def test_money_that_never_reached_the_chain_fails_the_demo(monkeypatch):
    monkeypatch.setattr(story, "SCENES", (story.deposit, story.board, story.account))
    result = arknode("demo", "--json")
    assert (result.status, result.json["ok"]) == (1, False)
    assert [step["ok"] for step in result.json["steps"]] == [True, True, False]
    assert "off by 150,000 sat" in result.json["error"]["message"]


def test_the_books_take_amounts_from_the_chain_and_miss_no_sat(world):
    chain = world.chain
    paid, kept, stray = chain.fund(PAYEE, 700), chain.fund(WALLET, 500), chain.fund(WALLET, 400)
    books = Books([paid, kept], [PAYEE])
    with pytest.raises(ArknodeError, match="not confirmed"):
        books.close(chain, [kept])
    chain.mine()
    assert books.close(chain, [kept]) == Totals(funded=1200, paid_out=700, held=500, miners=0)
    with pytest.raises(ArknodeError, match="off by 100 sat"):
        books.close(chain, [stray])
