"""Assets through the HTTP API, and under a token's limits."""

import pytest

from arknode import Forbidden, Refused
from tests.actors.assets.scenes import MOST, assert_holds, gift
from tests.node.server.serving import code_of, serving
from tests.node.server.test_tokens import spender


def test_a_remote_caller_loses_no_digit(world, alice, bob):
    asset = gift(world, alice, MOST, sats=5_000, name="<script>", decimals="0")
    with serving(alice) as served:
        admin, http = served.client("admin"), served.http("spend")
        assert http.get("/v1/assets").json()["assets"][0]["spendable"] == str(MOST)
        body = {"to": bob.address(), "amount": str(2**63 + 1), "asset": asset}
        sent = http.post("/v1/send-assets", json=body, headers={"Idempotency-Key": "k"}).json()
        assert sent["assets"][0]["amount"] == str(-(2**63) - 1)
        assert code_of(http.post(f"/v1/assets/{asset}/burn", json={"all": True}))[0] == 403
        admin.assets.send([(bob.address(), 2**62 + 1)], asset=asset).result(60)
        assert admin.assets.burn(asset, 1).result(60).assets[0].amount == -1
        assert admin.assets.balances() == alice.assets.balances()
        assert admin.assets.history(asset) == alice.assets.history(asset)
        assert admin.assets.info(asset).supply == MOST - 1
        assert admin.assets.receive(asset, 5).endswith(f"&assetid={asset}&amount=5")
        assert [e.assets for e in admin.events()] == [e.assets for e in alice.events()]
        assert "<script>" not in admin.dump_html()
    assert_holds(world, bob, {asset: 2**63 + 2**62 + 2})


@pytest.mark.parametrize("limit", ["max_payment", "max_day", "destinations"])
def test_a_token_with_limits_parts_with_no_asset(world, alice, bob, limit):
    asset, to = gift(world, alice, 500, sats=50_000), bob.address()
    alice.deposit(50_000, onchain=True)
    shop = spender(alice, **{limit: [to] if limit == "destinations" else 10**6})
    carrier, plain = shop.refresh(all=True).result().outputs
    for parting in (
        lambda: shop.assets.send(to, 1, asset=asset),
        lambda: shop.assets.burn(asset, 1),
        lambda: shop.exit([carrier, plain]),
    ):
        with pytest.raises(Forbidden, match="parts with no asset"):
            parting()
    with pytest.raises(Refused, match="would abandon the assets"):
        shop.exit([plain])
    assert_holds(world, alice, {asset: 500})
