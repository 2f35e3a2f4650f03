"""Coins under the script templates of a host's own flows."""

import pytest

from arknode import InvalidInput, Sweepable
from arknode.actors.books import addresses
from arknode.actors.flow import Flow, Flows
from arknode.actors.rules.exit_policy import ExitResolver
from arknode.actors.rules.templates import Template
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.scripts import address_of, current_lock, tree_of
from arknode.engine.wiring import Extensions
from arknode.messages.codec import Record, record
from arknode.messages.coins import Lock, OwnScript, Purpose
from arknode.messages.exit import Exit, Target
from arknode.messages.recovery import RECOVERY, Keep, SetDelay
from arknode.messages.wallet import WALLET, Submit
from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.closure import Closure
from arknode.protocol.exit import exit_coin
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.taproot import TapTree
from arknode.storage import runtime
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.coins import OUTSIDE_BALANCE, need_custom
from arknode.storage.fraud import is_watching
from tests.actors.channels.scenes import assert_sound, refusal
from tests.actors.exit.scenes import FEE_COIN, finish
from tests.books import DAY

AMOUNT = 40_000
FRIEND = schnorr.xonly_key(b"\x07" * 32)


@record("test.vault")
class Terms(Record):
    own: Lock


class VaultActor(DurableActor):
    kind = "vault"

    def receive(self, turn, message):
        turn.become(message)


class Vault(Template):
    kind = "vault"
    terms = Terms

    def at_risk(self, turn, outpoint):
        turn.tell(WALLET, Submit(Exit((Target(outpoint, "vault"),))))

    def export(self, view, outpoint):
        return runtime.STATES.need(view, f"vault/{outpoint}")

    def reinstate(self, turn, entry, terms):
        turn.call(f"vault/{entry.outpoint}", terms)


class VaultResolver(ExitResolver):
    kinds = ("vault",)

    def resolve(self, view, target):
        own = runtime.STATES.need(view, f"vault/{target.outpoint}").own
        coin = need_custom(view, target.outpoint)
        spend = exit_coin(coin.outpoint, coin.amount, TapTree(coin.leaves), [own.owner])
        return Sweepable(spend, {own.owner: own.key})


class Shared(Template):
    kind = "shared"
    in_balance = True


FLOW = Flow(
    actors=lambda policy: [VaultActor()],
    templates=(Vault(), Shared()),
    exit_resolvers=(VaultResolver(),),
)
WITH_FLOW = Extensions(flows=[FLOW])


@pytest.fixture
def host(world):
    return world.wallet("host", extensions=WITH_FLOW)


def three_leaves(node):
    with node.process.store.read() as view:
        own = current_lock(view, Purpose.VTXO)
    return own, TapTree((*tree_of(own).scripts, Closure((own.owner, FRIEND, own.signer)).script))


def in_vault(node):
    own, tree = three_leaves(node)
    node.grant(AMOUNT)
    address = ArkAddress.of(node.network, own.signer, tree.output_key).encode()
    at = Outpoint(node.send(address, AMOUNT).result().outputs[0])
    node.process.ask(f"vault/{at}", Terms(own))
    return node.process.ask(RECOVERY, Keep(at, tree.scripts, template="vault"))


def test_a_flows_coin_is_exported_with_its_terms_and_exits_at_its_deadline(world, host):
    coin = in_vault(host)
    assert (host.balance().total, host.vtxos()) == (0, [])
    assert refusal(host.mark_recovery_spent, coin.outpoint, "ab" * 32) == "refused"
    data, words = host.export_vtxos(), host.mnemonic()
    host.close(wait=False)

    heir = world.wallet("heir", mnemonic=words, extensions=WITH_FLOW)
    heir.import_vtxos(data).result()
    heir.deposit(FEE_COIN, onchain=True)
    world.advance(coin.expires_at - world.now - 7 * 3600)
    assert heir.exits() == []
    world.advance(2 * 3600)
    assert len(heir.exits()) == 1
    finish(world, heir)
    assert heir.balance().onchain > FEE_COIN + AMOUNT - 2_000
    assert heir.recovery_vtxos()[0].spent_by == heir.history(kind="exit")[0].txid
    assert_sound(heir)


def test_a_node_without_the_flow_lists_and_warns_and_keeps_the_news_for_it(world, host):
    coin = in_vault(host)
    host.deposit(FEE_COIN, onchain=True)
    data, words = host.export_vtxos(), host.mnemonic()
    host.close()
    stranger = world.wallet("stranger", mnemonic=words)
    assert refusal(stranger.import_vtxos, data) == "unknown_template"
    stranger.close()

    unaware = world.wallet("host")
    assert [each.outpoint for each in unaware.recovery_vtxos()] == [coin.outpoint]
    assert refusal(unaware.export_vtxos) == "unknown_template"
    world.advance(coin.expires_at - world.now - 5 * 3600)
    assert "recovery_expiring" in [event.code for event in unaware.events()]
    assert (unaware.exits(), unaware.dead_letters()) == ([], [])
    unaware.close()

    host = world.wallet("host", extensions=WITH_FLOW)
    world.advance(1200)
    assert len(host.exits()) == 1


def test_a_coin_has_one_template_and_a_kind_has_one_flow(host):
    coin = in_vault(host)
    for template, code in (("recovery_only", "vtxo_conflict"), ("nothing", "unknown_template")):
        keep = Keep(coin.outpoint, coin.leaves, template=template)
        assert refusal(host.process.ask, RECOVERY, keep) == code
    with pytest.raises(InvalidInput, match="taken"):
        Flows([FLOW, FLOW])


def test_news_of_a_coin_before_the_next_block_does_not_end_its_fraud_watch(host):
    coin = in_vault(host)
    host.process.ask(RECOVERY, SetDelay(coin.outpoint, coin.delay))
    host.sync()
    with host.process.store.read() as view:
        assert is_watching(view)


@pytest.mark.parametrize(
    ("table", "code"),
    [
        (runtime.TIMERS, "unowned"),
        (ANCESTORS, "bad_exit_path"),
        (OUTSIDE_BALANCE, "index_mismatch"),
    ],
)
def test_the_audit_covers_a_coin_outside_the_balance(host, table, code):
    coin = in_vault(host)
    assert host.audit().ok
    with host.process.store.write() as txn:
        for key in [key for key in table.keys(txn) if coin.outpoint.txid in key]:
            table.delete(txn, key)
    found = host.audit()
    about_it = (f for f in (*found.unowned, *found.problems) if coin.outpoint in f.subject)
    assert code in {finding.code for finding in about_it}


def test_a_saved_coin_joins_the_balance_if_its_script_turns_out_to_be_the_wallets(alice, bob):
    with bob.process.store.read() as view:
        later = current_lock(view, Purpose.VTXO, 1)
    alice.grant(AMOUNT)
    at = alice.send(address_of(later, bob.network), AMOUNT).result().outputs[0]
    bob.save_recovery_vtxo(at, tree_of(later).scripts)

    assert bob.address(new=True) == address_of(later, bob.network)
    bob.sync(full=True)
    assert (bob.balance().spendable, bob.recovery_vtxos()) == (AMOUNT, [])
    assert_sound(bob)


def test_a_template_in_the_balance_is_listed_spent_exported_and_refreshed(world, alice, host):
    own, tree = three_leaves(host)
    assert refusal(Shared().lock, TapTree(tree.scripts[::-1]), own) == "wrong_template"
    lock = Shared().lock(tree, own)
    with host.process.store.write() as txn:
        addresses.remember(txn, OwnScript(lock))
    alice.grant(3 * AMOUNT)
    for _ in range(2):
        alice.send(address_of(lock, host.network), AMOUNT).result()
    host.sync(full=True)
    assert (host.balance().spendable, host.recovery_vtxos()) == (2 * AMOUNT, [])
    host.send(alice.address(), AMOUNT).result()
    (coin,), data, words = host.vtxos(), host.export_vtxos(), host.mnemonic()
    assert_sound(host)
    host.close()

    heir = world.wallet("heir", mnemonic=words)
    assert heir.import_vtxos(data).result().amount == AMOUNT
    world.advance(coin.expires_at - world.now - DAY // 2)
    world.run(120)
    assert [each.inputs for each in heir.history(kind="refresh")] == [(coin.outpoint,)]
    assert heir.balance().spendable == AMOUNT
