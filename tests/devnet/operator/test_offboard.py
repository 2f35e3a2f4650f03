import json
import random
from dataclasses import replace

import pytest

from arknode.adapters.arkade.extensions.offboard import prepare_body
from arknode.devnet.chain import BlockRefused
from arknode.devnet.clock import ManualClock
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.protocol import offboard, schnorr
from arknode.protocol.delay import Delay
from arknode.protocol.forfeit import build_forfeit
from arknode.protocol.offboard import PREFIX, Order, Ownership
from arknode.protocol.onchain import Coin, send_all
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.tx import Tx, TxOut
from arknode.protocol.vtxo_script import default_tree
from tests.devnet.client import Client, Refused, refused
from tests.devnet.coins import MINE, THEIRS
from tests.devnet.operator.scenes import path_of, publish, spender

FEE = 1_000


def request(client, coins, script=MINE, fee=FEE, **changes):
    """The body of a prepare, with valid proofs."""
    coins = sorted(coins, key=lambda coin: (coin.outpoint.txid, coin.outpoint.vout))
    output = TxOut(sum(coin.amount for coin in coins) - fee, script)
    order = Order(tuple(coin.outpoint for coin in coins), output, 1.0, True)
    signature = schnorr.sign(client.secret, offboard.ownership(output, order.inputs).digest)
    proofs = [Ownership(coin.tree, coin.leaf_script, (signature,)) for coin in coins]
    return prepare_body(order, proofs) | changes


def prepare(client, coins, **options):
    reply = client.post(f"{PREFIX}/prepare", **request(client, coins, **options))
    return Tx.from_hex(reply["offboardTx"])


def forfeits(client, coins, tx):
    coins = sorted(coins, key=lambda coin: (coin.outpoint.txid, coin.outpoint.vout))
    script = client.devnet.operator.keys.forfeit_script
    return [
        client.signed(build_forfeit(coin, connector, script), [0]).to_base64()
        for coin, connector in zip(coins, offboard.connectors(tx, len(coins)), strict=True)
    ]


def finish(client, tx, signed):
    reply = client.post(f"{PREFIX}/finish", txid=tx.txid, signedForfeitTxs=signed)
    return Tx.from_hex(reply["signedOffboardTx"])


def wait(devnet, seconds):
    devnet.clock.advance(seconds)
    devnet.tick()


def test_extension_is_advertised_outside_the_digest_and_can_be_switched_off(
    devnet, operator, alice
):
    devnet.chain.fee_rate = 2.5
    info = alice.get("/v1/info")
    terms = json.loads(info["serviceStatus"][PREFIX])
    assert (terms["feeRate"], terms["baseFee"], terms["fixedVbytes"]) == ("2.5", "200", 212)
    assert info["digest"] == alice.info["digest"]

    operator.configure(offboard=False)
    assert alice.get("/v1/info")["serviceStatus"] == {}
    for call in ("prepare", "finish"):
        with refused(None, status=404):
            alice.post(f"{PREFIX}/{call}")


@pytest.mark.rule("F11")
def test_prepare_reports_the_first_of_its_checks_that_fails(operator, alice, bob):
    good, held, spent = alice.granted(10_000, 10_000, 10_000)
    alice.pay([spent], (bob, 10_000))
    prepare(alice, [held])
    operator.configure(blocked_scripts=(THEIRS,))
    valid = request(alice, [good])
    (stolen,) = request(bob, [good])["proofs"]
    body = valid | {"feeRate": "7", "amount": "9999"}
    twice = [spent.outpoint, spent.outpoint]
    # Each repair uncovers the next fault, and leaves all the later ones in place.
    for repair, name in (
        ({"inputs": [], "script": "6a", "proofs": []}, "INPUT_COUNT"),
        ({"inputs": [held.outpoint] * 101}, "INPUT_COUNT"),
        ({"inputs": [held.outpoint, *twice]}, "NONSTANDARD_OUTPUT"),
        ({"script": THEIRS.hex()}, "INPUTS_LOCKED"),
        ({"inputs": twice}, "DUPLICATE_INPUT"),
        ({"inputs": [spent.outpoint]}, "PROOF_COUNT"),
        ({"proofs": [stolen]}, "INPUT_NOT_SPENDABLE"),
        ({"inputs": [good.outpoint]}, "ADDRESS_BLOCKED"),
        ({"script": MINE.hex()}, "FEE_RATE_STALE"),
        ({"feeRate": "1"}, "AMOUNT_MISMATCH"),
        ({"amount": valid["amount"]}, "INVALID_PROOF"),
    ):
        body |= repair
        with refused(f"OFFBOARD_{name}"):
            alice.post(f"{PREFIX}/prepare", **body)
    assert alice.post(f"{PREFIX}/prepare", **body | {"proofs": valid["proofs"]})["offboardTx"]


@pytest.mark.rule("F11", "F3")
def test_fee_must_reach_the_schedule_and_may_pass_it(operator, alice):
    exact, on_top, generous = alice.granted(100_000, 100_000, 100_000)
    with refused("OFFBOARD_AMOUNT_MISMATCH", "846 is due"):
        prepare(alice, [exact], fee=845)
    prepare(alice, [exact], fee=200 + 212 + 34 + 400)
    prepare(alice, [on_top], fee=843, chargeOn="amount")
    operator.configure(utxo_max_amount=50_000)
    with refused("OFFBOARD_AMOUNT_MISMATCH", "above the limit"):
        prepare(alice, [generous])
    assert prepare(alice, [generous], fee=50_000).outputs[0].amount == 50_000


@pytest.mark.rule("F11")
def test_quote_lasts_fifteen_minutes(devnet, alice):
    early, late = alice.granted(10_000, 10_000)
    alice.get("/v1/info")
    devnet.chain.fee_rate = 3
    wait(devnet, 900)
    assert prepare(alice, [early])
    wait(devnet, 1)
    with refused("OFFBOARD_FEE_RATE_STALE"):
        prepare(alice, [late])


@pytest.mark.rule("F11")
def test_proof_covers_the_output_and_every_input(alice):
    one, other = alice.granted(10_000, 10_000)
    with refused("OFFBOARD_INVALID_PROOF"):
        prepare(alice, [one], proofs=request(alice, [one], script=THEIRS)["proofs"])
    alone = [request(alice, [coin], fee=-9_000)["proofs"][0] for coin in (one, other)]
    with refused("OFFBOARD_INVALID_PROOF"):
        prepare(alice, [one, other], proofs=alone)


@pytest.mark.rule("F11")
def test_coin_that_the_operator_could_not_enforce_a_forfeit_on_is_refused(devnet, operator, alice):
    unrolled, expiring = alice.granted(10_000, 10_000)
    hasty = default_tree(alice.key, alice.signer, Delay.from_api(512))
    (vtxo,) = operator.grant([TxOut(10_000, hasty.output_script)])
    with refused("OFFBOARD_INVALID_PROOF"):
        prepare(alice, [Spend.collaborative(vtxo.outpoint, 10_000, hasty)])
    with refused("OFFBOARD_INPUT_NOT_SPENDABLE", "unknown"):
        prepare(alice, [replace(expiring, outpoint=Outpoint.of("ab" * 32, 0))])
    tx = prepare(alice, [unrolled])
    publish(devnet, path_of(devnet, unrolled))
    with refused("OFFBOARD_INPUT_NOT_SPENDABLE", "unrolled"):
        finish(alice, tx, forfeits(alice, [unrolled], tx))
    devnet.advance(8 * 86_400)
    with refused("OFFBOARD_INPUT_NOT_SPENDABLE", "expired"):
        prepare(alice, [expiring])


@pytest.mark.parametrize(
    "spoiled",
    [
        {"inputs": ["nonsense"]},
        {"inputs": 3},
        {"feeRate": "nan"},
        {"feeRate": ""},
        {"amount": "-1"},
        {"amount": "329"},
        {"amount": str(2**70)},
        {"script": "zz"},
        {"proofs": [{}]},
        {"proofs": [{"tapTree": "00", "leaf": "zz"}]},
        {"proofs": ["text"]},
    ],
)
def test_malformed_prepare_is_refused_and_holds_nothing(alice, spoiled):
    coins = alice.granted(10_000)
    with pytest.raises(Refused) as caught:
        alice.post(f"{PREFIX}/prepare", **request(alice, coins) | spoiled)
    assert caught.value.status == 400
    assert prepare(alice, coins, script=THEIRS)


@pytest.mark.rule("F12")
def test_only_the_identical_request_with_valid_proofs_gets_the_pending_session(alice, bob):
    coins = alice.granted(10_000, 20_000)
    first = alice.post(f"{PREFIX}/prepare", **request(alice, coins))
    assert alice.post(f"{PREFIX}/prepare", **request(alice, coins)) == first
    with refused("OFFBOARD_INVALID_PROOF"):
        prepare(bob, coins)
    with refused("OFFBOARD_PROOF_COUNT"):
        prepare(alice, coins, proofs=[])
    for other in ({"fee": FEE + 1}, {"script": THEIRS}):
        with refused("OFFBOARD_INPUTS_LOCKED", status=409):
            prepare(alice, coins, **other)
    with refused("OFFBOARD_INPUTS_LOCKED"):
        prepare(alice, coins[:1])


@pytest.mark.rule("F13")
def test_transaction_pays_the_destination_then_connectors_under_a_fresh_key(operator, alice):
    single, *several = alice.granted(10_000, 10_000, 10_000, 10_000)
    one, three = prepare(alice, [single]), prepare(alice, several)
    assert [out.amount for out in three.outputs[:2]] == [29_000, 990]
    assert (three.outputs[0].script, three.outputs[2].script) == (MINE, operator.keys.wallet_script)
    assert (
        len({one.outputs[1].script, three.outputs[1].script, operator.keys.connector_script}) == 3
    )
    assert not one.has_witness
    assert {i.outpoint for i in one.inputs}.isdisjoint(i.outpoint for i in three.inputs)
    named = alice.post(f"{PREFIX}/prepare", **request(alice, several))["connectors"]
    assert named == [offboard.fan_out(three, 3).outpoint(vout) for vout in range(3)]


@pytest.mark.rule("F13")
@pytest.mark.parametrize("count", [1, 3])
def test_forfeit_can_be_mined_only_once_the_offboard_confirms(devnet, operator, alice, count):
    coins = alice.granted(*[10_000] * count)
    tx = prepare(alice, coins)
    operator.faults.withhold_offboard = True
    with refused("OFFBOARD_UNKNOWN_SESSION"):
        finish(alice, tx, forfeits(alice, coins, tx))
    coin = coins[-1]
    publish(devnet, path_of(devnet, coin))
    txid = operator.records.offboards[tx.txid].forfeits[coin.outpoint]
    psbt = operator.keys.cosign(Psbt.from_base64(operator.records.forfeits[txid].psbt))
    with pytest.raises(BlockRefused):
        devnet.chain.mine_block([operator.keys.sign_own(psbt, [1]).finalize()])
    assert spender(devnet, coin.outpoint) is None

    operator.offboards.publish_withheld(tx.txid)
    devnet.tick()
    assert devnet.chain.confirmations(tx.txid)
    assert spender(devnet, coin.outpoint) == txid
    with pytest.raises(DevnetError):
        operator.offboards.publish_withheld(tx.txid)


@pytest.mark.rule("F14")
def test_session_holds_its_coins_for_thirty_seconds(devnet, alice, bob):
    coins = alice.granted(10_000)
    tx, began = prepare(alice, coins), devnet.clock.now()
    assert devnet.operator.offboards.next_deadline() == began + 30
    wait(devnet, 29)
    with refused("VTXO_ALREADY_REGISTERED"):
        alice.pay(coins, (bob, 10_000))
    wait(devnet, 1)
    with refused("OFFBOARD_UNKNOWN_SESSION", status=404):
        finish(alice, tx, forfeits(alice, coins, tx))
    again = prepare(alice, coins)
    assert again.inputs == tx.inputs
    assert again.outputs[1] != tx.outputs[1]
    wait(devnet, 30)
    assert alice.pay(coins, (bob, 10_000))


@pytest.mark.rule("F15")
def test_finish_pays_spends_the_inputs_and_replays_until_the_timeout(devnet, alice):
    coins = alice.granted(10_000, 20_000)
    tx = prepare(alice, coins)
    signed = finish(alice, tx, forfeits(alice, coins, tx))
    offboard.check_finished(signed, tx.txid)
    assert [(v["isSpent"], v["settledBy"]) for v in alice.vtxos()] == [(True, tx.txid)] * 2
    assert devnet.operator.records.offboards[tx.txid].fee == FEE
    wait(devnet, 29)
    assert [coin.output.amount for coin in devnet.chain.utxos(MINE)] == [29_000]
    assert finish(alice, tx, ["anything"]) == signed
    wait(devnet, 1)
    with refused("OFFBOARD_UNKNOWN_SESSION"):
        finish(alice, tx, forfeits(alice, coins, tx))
    with refused("OFFBOARD_INPUT_NOT_SPENDABLE"):
        prepare(alice, coins)


@pytest.mark.rule("F15")
@pytest.mark.parametrize(
    "spoil",
    [
        lambda good, foreign: good[:1],
        lambda good, foreign: good[::-1],
        lambda good, foreign: [good[0], "junk"],
        lambda good, foreign: foreign,
    ],
    ids=["too few", "out of order", "malformed", "unsigned"],
)
def test_bad_forfeits_use_up_the_session(devnet, alice, bob, spoil):
    coins = alice.granted(10_000, 20_000)
    tx = prepare(alice, coins)
    good = forfeits(alice, coins, tx)
    with refused("OFFBOARD_INVALID_FORFEITS"):
        finish(alice, tx, spoil(good, forfeits(bob, coins, tx)))
    with refused("OFFBOARD_UNKNOWN_SESSION"):
        finish(alice, tx, good)
    assert devnet.chain.transaction(tx.txid) is None
    assert alice.pay(coins, (bob, 30_000))


@pytest.mark.rule("F15")
def test_offboard_that_the_mempool_refuses_spends_nothing_and_is_not_revealed(
    devnet, operator, alice, bob
):
    coins = alice.granted(10_000)
    tx = prepare(alice, coins)
    funding = devnet.chain.coin(tx.inputs[0].outpoint)
    rival = send_all([Coin(funding.outpoint, funding.output)], THEIRS, 1)
    devnet.chain.mine_block([operator.offboards.context.wallet.sign(rival)])
    with refused("OFFBOARD_UNAVAILABLE", "the mempool would not take the offboard", 503):
        finish(alice, tx, forfeits(alice, coins, tx))
    assert tx.txid not in operator.records.offboards
    assert alice.pay(coins, (bob, 10_000))


@pytest.mark.rule("F15", "F13")
def test_restarted_operator_replays_rebroadcasts_and_enforces(tmp_path):
    clock = ManualClock()
    with Devnet(tmp_path, clock, random.Random(1)) as devnet:
        alice = Client(devnet, "alice")
        done, pending = alice.granted(10_000, 10_000)
        tx, unfinished = prepare(alice, [done]), prepare(alice, [pending])
        signed = finish(alice, tx, forfeits(alice, [done], tx))
        devnet.chain.evict(tx.txid)
    with Devnet(tmp_path, clock, random.Random(2)) as devnet:
        alice = Client(devnet, "alice")
        assert finish(alice, tx, []) == signed
        with refused("OFFBOARD_UNKNOWN_SESSION"):
            finish(alice, unfinished, forfeits(alice, [pending], unfinished))
        publish(devnet, path_of(devnet, done))
        assert devnet.chain.confirmations(tx.txid)
        assert spender(devnet, done.outpoint) in devnet.operator.records.forfeits
