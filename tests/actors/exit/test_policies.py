"""Exit policies that a host program adds, for coins outside the balance."""

from dataclasses import replace

import pytest

from arknode import ExitResolver, InvalidInput, OperationFailed, Presigned, Refused, Sweepable
from arknode.actors.scripts import current_lock
from arknode.engine.wiring import Extensions
from arknode.messages.coins import Purpose
from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress, onchain_script
from arknode.protocol.delay import Delay
from arknode.protocol.exit import exit_coin, sweep
from arknode.protocol.network import Network
from arknode.protocol.onchain import Draft
from arknode.protocol.tx import ANCHOR, TxOut
from arknode.protocol.vtxo_script import default_tree
from tests.actors.exit.scenes import FEE_COIN, STRANGER, finish, mine_until, signed, strand
from tests.books import DAY, outside_address, paid_onchain

AMOUNT = 40_000
DELAY = Delay.seconds(2 * 86_528)


class Escrow(ExitResolver):
    kinds = ("escrow", "escrow_refund")

    def __init__(self):
        self.deals, self.outcomes = {}, []

    def resolve(self, view, target):
        if target.reference not in self.deals:
            raise Refused(f"no deal is called {target.reference!r}")
        return self.deals[target.reference]

    def ended(self, turn, job):
        self.outcomes.append((job.phase, job.final))


@pytest.fixture
def escrow():
    return Escrow()


@pytest.fixture
def host(world, escrow):
    return world.wallet("host", extensions=Extensions(exit_resolvers=[escrow]))


def own_lock(node):
    with node.process.store.read() as view:
        return current_lock(view, Purpose.VTXO)


def locked_coin(world, node, owner=None):
    """All that the node has, paid to a script that is not one of its wallet's."""
    owner, signer = owner or schnorr.xonly_key(STRANGER), own_lock(node).signer
    tree = default_tree(owner, signer, DELAY)
    node.grant(AMOUNT)
    address = ArkAddress.of(Network.REGTEST, signer, tree.output_key).encode()
    (outpoint,) = node.send(address, AMOUNT).result().outputs
    strand(world, node)
    return exit_coin(outpoint, AMOUNT, tree, [owner])


def script_of(address):
    return onchain_script(address, Network.REGTEST)


@pytest.mark.rule("C8")
def test_a_policy_sweeps_a_coin_that_is_in_no_balance_until_then(world, host, escrow):
    lock = own_lock(host)
    coin = locked_coin(world, host, lock.owner)
    escrow.deals["7"] = Sweepable(coin, {lock.owner: lock.key})
    exit = host.exit_by_policy(coin.outpoint, "escrow", "7")
    mine_until(world, host, "waiting_for_delay")
    assert (host.vtxos(), host.balance().exiting) == ([], 0)

    host.close()
    unaware = world.wallet("host")
    unaware.sync()
    assert unaware.pending()[0].problem.code == "unknown_exit_policy"
    unaware.close()
    host = world.wallet("host", extensions=Extensions(exit_resolvers=[escrow]))
    finish(world, host, 2 * DAY)
    done = host.operation(exit.id).result()
    assert done.amount == AMOUNT - done.fee == host.balance().onchain - FEE_COIN
    assert escrow.outcomes == [("completed", done.raw_tx)]


@pytest.mark.rule("C8")
def test_unknown_kinds_wrong_references_and_second_policies_are_refused(world, host, escrow):
    lock = own_lock(host)
    coin = locked_coin(world, host, lock.owner)
    keys = {lock.owner: lock.key}
    escrow.deals = {
        "7": Sweepable(coin, keys),
        "no keys": Sweepable(coin, {}),
        "other amount": Sweepable(replace(coin, output=TxOut(1, coin.output.script)), keys),
    }
    for kind, reference, words in [
        ("lottery", "7", "no resolver knows"),
        ("escrow", "8", "no deal"),
        ("escrow", "no keys", "no signable spend"),
        ("escrow", "other amount", "no signable spend"),
        ("standard", "", "no unspent VTXO"),
    ]:
        with pytest.raises(Refused, match=words):
            host.exit_by_policy(coin.outpoint, kind, reference)
    assert host.exits(ended=True) == []

    exit = host.exit_by_policy(coin.outpoint, "escrow", "7")
    assert host.exit_by_policy(coin.outpoint, "escrow", "7").id == exit.id
    with pytest.raises(Refused, match="another policy"):
        host.exit_by_policy(coin.outpoint, "escrow_refund", "7")


@pytest.mark.rule("C8")
@pytest.mark.parametrize("kinds", [(), "escrow", ("",), ("standard",), ("twice", "twice")])
def test_a_resolver_must_declare_kinds_of_its_own(world, escrow, kinds):
    escrow.kinds = kinds
    with pytest.raises(InvalidInput, match=r"declares a list of kinds|is taken"):
        world.wallet("host", extensions=Extensions(exit_resolvers=[escrow]))


@pytest.mark.rule("C9")
@pytest.mark.parametrize("publisher", ["us", "us, through its anchor", "the peer"])
def test_a_presigned_spend_is_success_whoever_publishes_it(world, host, escrow, publisher):
    coin = locked_coin(world, host)
    ours, theirs = script_of(host.address(onchain=True)), script_of(outside_address())
    draft = Draft((coin,), (TxOut(25_000, ours), TxOut(14_000, theirs)))
    if "anchor" in publisher:
        draft = Draft((coin,), (TxOut(25_000, ours), TxOut(15_000, theirs), ANCHOR), version=3)
    final = signed(draft, STRANGER)
    escrow.deals["7"] = Presigned(final)
    with pytest.raises(Refused, match="takes no address"):
        host.exit_by_policy(coin.outpoint, "escrow", "7", to=outside_address())
    exit = host.exit_by_policy(coin.outpoint, "escrow", "7")
    quoted = exit.fee
    mine_until(world, host, "waiting_for_delay")
    if publisher == "the peer":
        host.process.kill()
        world.devnet.advance(2 * DAY + 600)
        world.chain.mine_block([final])
        host.process.start()
    finish(world, host, 2 * DAY)

    done = exit.result()
    assert (done.raw_tx, done.fee, done.amount) == (final.serialize(), quoted, 25_000 - quoted)
    assert paid_onchain(world, outside_address()) == draft.outputs[1].amount
    assert escrow.outcomes == [("completed", final.serialize())]


@pytest.mark.rule("C9", "X5")
def test_any_other_spender_fails_the_job_and_is_named(world, host, escrow):
    coin = locked_coin(world, host)
    agreed, other = (
        signed(sweep([coin], script_of(outside_address(n)), 2), STRANGER) for n in (1, 2)
    )
    escrow.deals["7"] = Presigned(agreed)
    exit = host.exit_by_policy(coin.outpoint, "escrow", "7")
    mine_until(world, host, "waiting_for_delay")
    host.process.kill()
    world.devnet.advance(2 * DAY + 600)
    world.chain.mine_block([other])
    host.process.start()
    host.sync()
    assert (exit.status, other.txid in exit.movement.problem.message) == ("pending", True)

    finish(world, host, 0)
    with pytest.raises(OperationFailed, match=other.txid):
        exit.result()
    assert [phase for phase, _ in escrow.outcomes] == ["failed"]
    assert host.exit_by_policy(coin.outpoint, "escrow", "7").id == exit.id
