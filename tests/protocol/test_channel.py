from dataclasses import replace

import pytest

from arknode.protocol import schnorr
from arknode.protocol.channel import ChannelPolicy, earliest_refund
from arknode.protocol.closure import Closure
from arknode.protocol.delay import Delay
from arknode.protocol.exit import sweep
from arknode.protocol.script import p2tr
from arknode.protocol.taproot import UNSPENDABLE_KEY, TapTree, branch_hash, leaf_hash
from arknode.protocol.vtxo_script import check_accepted
from tests.protocol.batches import signed_by_all, transfer
from tests.protocol.channels import BLOCKS, KEYS, SECONDS
from tests.protocol.spending import (
    HUB,
    OPERATOR,
    OWNER,
    OWNER_CHANNEL,
    PAYEE,
    STRANGER,
    consensus_accepts,
    outpoint,
    refusal,
    signed,
    vtxo_tree,
)

BOTH = pytest.mark.parametrize("policy", [BLOCKS, SECONDS])


@BOTH
def test_cooperative_leaf_pays_off_chain(policy):
    policy.check(OPERATOR, policy.channel_delay)
    check_accepted(policy.tree, [OPERATOR], policy.channel_delay)
    spend = policy.cooperative_spend(outpoint(0), 50_000)
    assert spend.closure.keys == (OWNER, HUB, OPERATOR)
    checkpoint = signed_by_all(transfer([spend]).checkpoints[0])
    assert consensus_accepts(checkpoint.finalize(), [spend.output])


@BOTH
def test_each_delayed_leaf_spends_with_its_keys_and_only_after_its_delay(policy):
    for coin, keys, delay in [
        (policy.funding_coin(outpoint(0), 50_000), KEYS[3:5], policy.channel_delay),
        (policy.refund_coin(outpoint(0), 50_000), (OWNER,), policy.funder_delay),
    ]:
        assert (coin.keys, coin.sequence) == (keys, delay.sequence)
        assert consensus_accepts(signed(sweep([coin], PAYEE, 1)), [coin.output])
        early = replace(coin, sequence=coin.sequence - 1)
        assert not consensus_accepts(signed(sweep([early], PAYEE, 1)), [coin.output])


@pytest.mark.rule("C1")
@pytest.mark.parametrize(
    ("policy", "changes", "code"),
    [
        (BLOCKS, {"hub": OWNER}, "repeated_key"),
        (BLOCKS, {"hub": b"\x03" + OPERATOR}, "repeated_key"),
        (BLOCKS, {"client": b"\x02" + OPERATOR}, "repeated_key"),
        (BLOCKS, {"hub_channel": b"\x03" + OWNER_CHANNEL}, "repeated_key"),
        (BLOCKS, {"funder": b"\xff" * 32}, "invalid_key"),
        (BLOCKS, {"funder_delay": Delay.blocks(575)}, "reaction_window"),
        (SECONDS, {"funder_delay": Delay.seconds(260_096)}, "reaction_window"),
        (BLOCKS, {"funder_delay": Delay.at_least(10**7)}, "mixed_delays"),
    ],
)
def test_unsafe_policy_cannot_be_made(policy, changes, code):
    assert refusal(replace, policy, **changes) == code


@pytest.mark.rule("C1")
def test_delays_fit_the_operator_and_a_sequence():
    assert refusal(BLOCKS.check, OPERATOR, Delay.blocks(145)) == "exit_delay_too_short"
    assert refusal(BLOCKS.check, OPERATOR, Delay.blocks(0)) == "exit_delay_too_short"
    assert refusal(SECONDS.check, OPERATOR, Delay.seconds(1_536)) == "exit_delay_too_short"
    assert refusal(SECONDS.check, OPERATOR, Delay.blocks(144)) == "mixed_delays"
    assert refusal(BLOCKS.check, STRANGER, Delay.blocks(144)) == "signer_missing"
    assert earliest_refund(SECONDS.channel_delay) == SECONDS.funder_delay
    assert earliest_refund(Delay.blocks(65_103)) == Delay.blocks(65_535)
    assert refusal(earliest_refund, Delay.blocks(65_104)) == "invalid_delay"


def output_script(leaves, internal_key=UNSPENDABLE_KEY, version=0xC0):
    first, second, third = (leaf_hash(script, version) for script in leaves)
    root = branch_hash(branch_hash(first, second), third)
    return p2tr(schnorr.tweak_public(internal_key, root)[0])


@pytest.mark.rule("C2")
@BOTH
def test_template_passes_only_with_our_leaves_and_our_output(policy):
    leaves = policy.tree.scripts
    policy.verify_template(leaves, output_script(leaves))
    backdoor = Closure((HUB,)).script
    for theirs, script in [
        (leaves, output_script(leaves[::-1])),
        (leaves[::-1], output_script(leaves[::-1])),
        (leaves[::-1], output_script(leaves)),
        (leaves, output_script(leaves, version=0xC2)),
        (leaves, output_script(leaves, internal_key=HUB)),
        ((*leaves, backdoor), TapTree((*leaves, backdoor)).output_script),
        ((*leaves[:2], backdoor), output_script(leaves)),
        ((*leaves, leaves[0]), output_script(leaves)),
        ((), output_script(leaves)),
    ]:
        assert refusal(policy.verify_template, theirs, script) == "wrong_template"


@BOTH
def test_policy_is_read_back_from_its_tree_alone(policy):
    assert ChannelPolicy.from_tree(policy.tree) == policy
    first, *rest = policy.tree.scripts
    locked = replace(Closure.decode(first), locktime=10**9).script
    for tree in (vtxo_tree(), TapTree((*rest, first)), TapTree((locked, *rest))):
        assert refusal(ChannelPolicy.from_tree, tree) == "not_a_channel"
