import contextlib
import json
import random
from dataclasses import replace

import pytest

from arknode import InvalidInput, NotRunning, Refused
from arknode.home import setup
from arknode.home.config import Config
from arknode.messages.packages import SEAL_KEY, Seal
from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.closure import Closure
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.package import MAX_PACKAGE_BYTES, parse_package
from arknode.protocol.taproot import TapTree
from arknode.protocol.vtxo_script import default_tree
from arknode.sim.wallet import plug_in
from arknode.sim.world import World
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, exit_path
from arknode.storage.wallet import SCRIPTS, TERMS
from tests.actors.onchain.scenes import WORDS
from tests.books import assert_at_rest, crash_at_every_commit

pytestmark = pytest.mark.rule("G8")
NOWHERE = Config("http://127.0.0.1:9", "http://127.0.0.1:9/esplora")


@pytest.fixture
def alice(world, bob):
    """Holds a settled coin, and a labelled one that is two payments deep."""
    alice = world.wallet("alice", mnemonic=WORDS)
    alice.grant(40_000)
    bob.grant(50_000)
    bob.send(bob.address(new=True), 30_000).result()
    bob.send(alice.receive("invoice 7"), 25_000).result()
    alice.sync()
    return alice


def without_operator(world, package, name="heir", **options):
    """A wallet made from the words and the package, with the operator gone."""
    world.operator.stop()
    setup.create(world.directory / name, NOWHERE, plug_in(world)[0], WORDS, package=package)
    return world.wallet(name, **options)


def resealed(node, package):
    signature = node.process.env.signer.seal(Seal(package.content_hash))
    return replace(package, seal=signature).serialize()


def contents(node):
    with node.process.store.read() as view:
        tables = [list(table.items(view)) for table in (ANCESTORS, COMMITMENTS, SCRIPTS)]
    return tables, node.vtxos(), node.history(), node.balance()


@pytest.mark.rule("G1", "G12")
def test_package_and_words_give_back_coins_labels_and_exit_paths(world, alice):
    package = alice.export_vtxos()
    heir = without_operator(world, package)
    before = contents(heir)
    assert heir.import_vtxos(package, dry_run=True).movement.amount == 65_000
    assert contents(heir) == before
    assert heir.import_vtxos(package).result(0).amount == heir.balance().spendable == 65_000
    for ours, theirs in zip(alice.vtxos(), heir.vtxos(), strict=True):
        assert (ours.outpoint, ours.depth) == (theirs.outpoint, theirs.depth)
        assert abs(ours.expires_at - theirs.expires_at) < 60
        with alice.process.store.read() as one, heir.process.store.read() as other:
            txid = ours.outpoint.txid
            assert exit_path(one, txid) == exit_path(other, txid)
    labels = {entry.label for entry in parse_package(heir.export_vtxos()).vtxos}
    assert labels == {"", "invoice 7"}
    with pytest.raises(Refused) as caught:
        heir.import_vtxos(package)
    assert caught.value.code == "already_imported"
    assert alice.process.env.signer._secret(SEAL_KEY).hex().encode() not in package
    assert_at_rest(heir)


def test_bad_package_is_refused_with_its_cause_and_writes_nothing(world, alice, bob):
    data, foreign = alice.export_vtxos(), bob.export_vtxos()
    good = parse_package(data)
    first, last = good.vtxos[0], good.links[-1]
    witness = last.tx.inputs[0].witness
    forged = last.tx.with_witnesses([(bytes(64), *witness[1:])] * len(last.tx.inputs))
    stranger = parse_package(foreign)
    heir = without_operator(world, data)

    def changed(**fields):
        """As if the exporting store had been damaged: the seal is good, the proofs are not."""
        return resealed(alice, replace(good, **fields))

    def entry(**fields):
        return changed(vtxos=(replace(first, **fields), *good.vtxos[1:]))

    before = contents(heir)
    for code, bad in [
        ("not_a_package", b""),
        ("not_a_package", b"[" * 100_000),
        ("package_truncated", data[: len(data) // 2]),
        ("package_too_large", data + b" " * MAX_PACKAGE_BYTES),
        ("package_version", data.replace(b'"version": 1', b'"version": 2')),
        ("package_altered", data.replace(b"invoice 7", b"invoice 8")),
        ("package_altered", data.replace(b"25000", b"26000")),
        ("foreign_package", foreign),
        ("foreign_package", resealed(alice, replace(stranger, wallet=good.wallet))),
        ("wrong_network", changed(network=Network.SIGNET)),
        ("amount_mismatch", entry(amount=first.amount + 1)),
        ("no_such_output", entry(outpoint=type(first.outpoint).of(first.outpoint.txid, 9))),
        ("duplicate_input", changed(vtxos=(first, first))),
        ("ancestor_missing", changed(links=good.links[1:])),
        ("ancestor_missing", changed(commitments=())),
        ("bad_signature", changed(links=(*good.links[:-1], replace(last, tx=forged)))),
    ]:
        with pytest.raises(Refused) as caught:
            heir.import_vtxos(bad)
        assert caught.value.code == code
        assert contents(heir) == before
    with pytest.raises(InvalidInput, match="another seed"):
        without_operator(world, foreign, "other")
    assert not (world.directory / "other").exists()


def test_package_is_judged_by_this_chain_and_this_operator(alice, tmp_path):
    data = alice.export_vtxos()
    with World(tmp_path / "elsewhere", seed=1) as other:
        for code, node in [
            ("wrong_operator", other.wallet("restored", mnemonic=WORDS)),
            ("commitment_unknown", without_operator(other, data)),
        ]:
            with pytest.raises(Refused) as caught:
                node.import_vtxos(data)
            assert (caught.value.code, node.history()) == (code, [])


def test_stale_package_never_brings_a_spent_coin_back(world, alice, bob):
    data = alice.export_vtxos()
    alice.send(bob.address(), all=True).result()
    with pytest.raises(Refused) as caught:
        alice.import_vtxos(data)
    assert caught.value.code == "already_spent"
    heir = without_operator(world, data)
    heir.import_vtxos(data)
    world.operator.start()
    heir.sync()
    assert heir.balance().total == 0
    assert_at_rest(heir)


def test_coin_that_has_exited_is_skipped_and_the_rest_can_still_exit(world, alice):
    data = alice.export_vtxos()
    settled, deep = sorted(alice.vtxos(), key=lambda vtxo: vtxo.depth)
    heir = without_operator(world, data)

    def exit_alone(node, vtxo):
        node.deposit(20_000, onchain=True)
        operation = node.exit(vtxos=[vtxo.outpoint])
        world.run(300)
        with node.process.store.read() as view:
            delay = TERMS.need(view).exit_delay.approx_seconds
        world.advance(delay + 3_600)
        return operation.result(600)

    exit_alone(alice, settled)
    alice.close(wait=False)
    movement = heir.import_vtxos(data).result(0)
    assert (movement.outputs, list(movement.skipped)) == ((deep.outpoint,), [settled.outpoint])
    assert movement.skipped[settled.outpoint].code == "spent_on_chain"
    assert exit_alone(heir, deep).status == "successful"


def test_custom_tree_is_carried_and_stays_out_of_the_balance(world, alice):
    with alice.process.store.read() as view:
        terms = TERMS.need(view)
    one, two = (schnorr.xonly_key(bytes([number]) * 32) for number in (1, 2))
    leaves = default_tree(one, terms.signer, terms.exit_delay).scripts
    tree = TapTree((*leaves, Closure((one, two), terms.exit_delay).script))
    address = ArkAddress.of(Network.REGTEST, terms.signer, tree.output_key).encode()
    outpoint = alice.send(address, 5_000).result().outputs[0]
    with pytest.raises(InvalidInput, match="does not pay"):
        alice.export_vtxos(custom={outpoint: leaves})
    data = alice.export_vtxos(custom={outpoint: tree.scripts})
    heir = without_operator(world, data)
    assert outpoint in heir.import_vtxos(data).outputs
    assert heir.balance().total == 60_000
    (entry,) = parse_package(heir.export_vtxos([outpoint])).vtxos
    assert (entry.amount, entry.leaves) == (5_000, tree.scripts)


@pytest.mark.rule("G1", "G2")
def test_restart_after_every_commit_imports_all_or_nothing(world, alice):
    data, heirs = alice.export_vtxos(), []
    alice.close(wait=False)

    def scene():
        heirs.append(without_operator(world, data, f"heir{len(heirs)}", batch_size=1))
        return heirs[-1]

    def flow(node):
        with contextlib.suppress(NotRunning):
            node.import_vtxos(data)

    def check(node, _):
        world.settle()
        (ancestors, _, _), vtxos, history, _ = contents(node)
        assert (bool(ancestors), len(vtxos), len(history)) in [(False, 0, 0), (True, 2, 1)]
        if not history:
            node.import_vtxos(data)
        assert node.balance().spendable == 65_000
        node.close(wait=False)

    assert crash_at_every_commit(scene, flow, check) >= 8


def test_parser_and_verifier_raise_only_typed_errors(alice):
    data, rng = alice.export_vtxos(), random.Random(0)
    odd = [None, True, -1, 1 << 70, 1.5, "", "zz", "\ud800", "00", [], [[]], {}, [1, 2, 3], ["51"]]

    def mutated():
        document = node = json.loads(data)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            value = node[key]
            if value and isinstance(value, dict | list) and rng.random() < 0.9:
                node = value
                continue
            at = rng.randrange(len(value)) if value and isinstance(value, str) else None
            flipped = at is not None and rng.random() < 0.7
            node[key] = value[:at] + rng.choice("01f") + value[at + 1 :] if flipped else None
            node[key] = node[key] or rng.choice(odd)
            return json.dumps(document).encode()

    good = parse_package(data)
    for _ in range(600):
        with contextlib.suppress(ProtocolError):
            package = parse_package(mutated())
            with contextlib.suppress(ProtocolError):
                package.verify()
            package.check_owner(good.network, good.wallet)
            assert package == good
