"""Every release's store, with operations in flight, opens whole and finishes its work."""

import json
import tarfile
from importlib.metadata import version
from pathlib import Path

import pytest

from arknode.sim.world import World
from arknode.storage.absence import CONTRACT_DATES
from arknode.storage.coins import all_custom
from tests.actors.delegation.scenes import assert_sound, comes_back, renewals, renewed_while_off
from tests.books import DAY, assert_at_rest, paid_onchain

FOLDER = Path(__file__).parent


def unpack(archive, home):
    with tarfile.open(archive) as tar:
        for member in tar:
            (home / member.name).parent.mkdir(parents=True, exist_ok=True)
            (home / member.name).write_bytes(tar.extractfile(member).read())
    return json.loads((home / "facts.json").read_text())


def test_this_release_has_its_fixture():
    assert (FOLDER / f"{version('arknode')}.tar.xz").exists()


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_released_store_opens_and_finishes(archive, tmp_path):
    facts = unpack(archive, tmp_path)
    assert len(facts["pending"]) >= 10

    with World(tmp_path, seed=1, start=facts["now"], keep_devnet=True) as world:
        alice, bob = world.wallet("alice"), world.wallet("bob")
        assert alice.audit().ok
        with bob.process.store.read() as view:
            dated = {key.partition(" ")[2] for key in CONTRACT_DATES.keys(view)}
            assert dated == {coin.outpoint for coin in all_custom(view)} != set()
        alice.commit(alice.operation(key="prepared"))
        for pause in (70, 600, 600, DAY + 3600, 600, 600):
            alice.sync()
            world.advance(pause)
        alice.sync()
        bob.sync()

        assert {alice.operation(id).status for id in facts["pending"]} == {"successful"}
        assert {alice.operation(key=key).status for key in facts["keys"]} == {"successful"}
        paid = facts["paid"]
        assert bob.balance().spendable == paid.pop("bob")
        assert {address: paid_onchain(world, address) for address in paid} == paid
        assert all(bob.invoices.get(id).status == "paid" for id in facts.get("invoices", ()))
        assert [token.name for token in alice.tokens.list()] == facts.get("tokens", [])
        assert len(alice.channels()) == len(bob.channels()) == 1
        for node in (alice, bob):
            assert_at_rest(node)
            assert node.audit().ok


def test_a_released_delegate_renews_for_a_released_owner(tmp_path):
    facts = unpack(FOLDER / "0.2.0.tar.xz", tmp_path)
    had = facts["carol"]
    with World(tmp_path, seed=1, start=facts["now"], keep_devnet=True) as world:
        world.delegate(fee=had["fee"])
        carol = world.wallet("carol")
        world.run(70)
        assert carol.delegation.flush().delegated == had["sats"]
        renewed_while_off(world, carol)
        comes_back(world, carol)
        assert len(renewals(carol)) == 1
        assert carol.assets.balance(had["asset"]).spendable == had["units"]
        assert_sound(carol, had["sats"] - had["fee"])
