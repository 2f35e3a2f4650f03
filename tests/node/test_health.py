import shutil
from unittest import mock

import pytest

from arknode import Node, OperationFailed, Policy, Reader, StoreError
from arknode.api import health
from arknode.api.health import process
from arknode.storage.balance import BY_CATEGORY, Category
from arknode.storage.coins import VTXOS
from arknode.storage.txn import ordinal
from tests.books import DAY


def alerts(node):
    return {alert.code: alert.level for alert in node.health().alerts}


def test_it_warns_until_a_fee_coin_could_fund_an_exit(alice):
    assert alice.health().level == "ok"
    alice.grant(50_000)
    (alert,) = alice.health().alerts
    assert (alert.code, alert.level) == ("no_fee_coin", "warning")
    assert alice.address(onchain=True) in alert.message
    needed = alice.exit_quote(all=True).fee_coins_needed
    alice.deposit(needed - 1, onchain=True)
    assert "no_fee_coin" in alerts(alice)
    alice.deposit(1_000, onchain=True)
    assert alerts(alice) == {}


def test_an_outage_is_told_while_it_lasts_with_what_it_holds_up(world, alice, bob):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    world.operator.stop()
    alice.send(bob.address(), 1_000)
    world.run(90)
    assert alerts(alice) == {"operator_unreachable": "critical", "operation_stuck": "warning"}
    assert not alice.health().ok
    world.operator.start()
    world.run(200)
    assert alerts(alice) == {}


def test_expiry_is_a_warning_then_critical(world):
    node = world.wallet("idle", policy=Policy(automatic=False))
    node.grant(50_000)
    expiry = node.health().next_expiry
    for left, level in ((2 * DAY, None), (DAY / 2, "warning"), (3600, "critical"), (-60, None)):
        world.advance(expiry - left - world.now)
        assert alerts(node).get("near_expiry") == level
    unswept = {"expired": "critical", "recoverable": "warning", "no_fee_coin": "warning"}
    assert alerts(node) == unswept


def test_an_exit_that_is_not_on_chain_is_critical_near_the_deadline(world, alice):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    expiry = alice.health().next_expiry
    world.chain.auto_mine = False
    alice.exit(all=True)
    world.run(5)
    world.chain.fee_rate = 5_000
    for left, level in ((DAY / 2, None), (3 * 3600, "critical")):
        world.advance(expiry - left - world.now)
        assert alerts(alice).get("near_expiry") == level
    assert "its exit is not on chain yet" in str(alice.health().alerts)

    world.chain.auto_mine, world.chain.fee_rate = True, 1
    world.run(120)
    assert [coin.state for coin in alice.vtxos()] == ["unilateral_exit"]
    assert "near_expiry" not in alerts(alice)


def test_dead_letters_a_failing_disk_and_an_unfinished_restore_are_told(world, alice):
    world.expect_dead_letters("root")
    alice.process.tell("root", alice.process.env.operator.terms())
    world.run(60)
    assert alerts(alice) == {"dead_letters": "warning"}
    alice.process.dispatcher.problem = StoreError("no room", "disk_full")
    full = shutil.disk_usage(world.directory)._replace(free=5 << 20)
    with mock.patch.object(shutil, "disk_usage", return_value=full):
        assert list(alerts(alice)) == ["disk_failing", "disk_low", "dead_letters"]

    words = alice.mnemonic()
    again = world.wallet("again", mnemonic=words)
    again.sync()
    world.operator.stop()
    with pytest.raises(OperationFailed, match="scan incomplete"):
        again.restore()
    assert alerts(again)["scan_incomplete"] == "warning"


def test_it_reads_no_more_coins_however_many_there_are(alice):
    (outpoint,) = alice.grant(50_000)
    with alice.process.store.write() as txn:
        expiry = VTXOS.need(txn, outpoint).vtxo.expires_at
        for later in range(1, 2_000):
            BY_CATEGORY.put(txn, f"{Category.SPENDABLE} {ordinal(expiry + later)} {outpoint}", "0")
    with mock.patch.object(health, "urgency", wraps=health.urgency) as judged:
        assert alice.health().next_expiry == expiry
    assert 0 < judged.call_count <= 300


def test_the_command_fails_only_for_what_is_critical(carol):
    stopped = carol("--json", "health")
    assert (stopped.status, stopped.json["ok"], stopped.json["running"]) == (1, False, False)
    assert [alert["code"] for alert in stopped.json["alerts"]] == ["not_running"]
    with Node.open(carol.directory) as node:
        assert carol.json("health")["alerts"] == []
        node.sync()
        with mock.patch.object(process, "LOW_DISK_BYTES", 1 << 60):
            assert (carol("health").status, carol("health", "--strict").status) == (0, 1)
    (carol.directory / "arknode.toml").write_text("typo = 1")
    result = carol("health")
    assert result.status == 1 and result.out.startswith("critical: ") and "typo" in result.out
    with Reader.of(carol.directory) as wallet:
        assert not wallet.health().ok
