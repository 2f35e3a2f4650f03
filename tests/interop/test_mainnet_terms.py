"""The terms that mainnet's operator sets, and a stranger's assets, against real arkd."""

import time
from datetime import UTC, datetime

import httpx
import pytest

from arknode import Node
from arknode.actors.scripts import input_of, spend_of
from arknode.protocol.address import ArkAddress
from arknode.protocol.assets import AssetGroup, AssetOutput, packet_output
from arknode.protocol.offchain import build_transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from arknode.storage.coins import VTXOS
from arknode.storage.wallet import TERMS
from tests.books import assert_at_rest, assert_audited, outside_address
from tests.interop.flows import board, confirm, mine_until, wait_for_spendable
from tests.interop.stack.process import wait_until

pytestmark = pytest.mark.interop
LIFETIME, YOUTH = 604_672, 40


def listed(network, outpoint):
    reply = httpx.get(
        f"{network.operator_url}/v1/indexer/vtxos", params={"outpoints": outpoint}, trust_env=False
    )
    return reply.json()["vtxos"][0]


def issue_to(issuer, address, units):
    """Pay 330 sat with a new asset on them, as another wallet would."""
    env = issuer._link.env
    with env.store.read() as view:
        (coin,), terms = [each.vtxo for each in VTXOS.values(view)], TERMS.need(view)
    outputs = [
        TxOut(330, ArkAddress.decode(address).script),
        TxOut(coin.amount - 330, coin.lock.script),
        packet_output([AssetGroup(None, (), (AssetOutput(0, units),))]),
    ]
    transfer = build_transfer([spend_of(coin)], outputs, terms.checkpoint_script)

    def signed(psbt):
        return env.signed(psbt, [input_of(coin)], [0])

    reply = env.operator.submit_transfer(
        signed(transfer.ark_tx), transfer.checkpoints, terms.digest
    )
    checkpoints = [signed(Psbt.from_base64(each)) for each in reply.checkpoints]
    env.operator.finalize_transfer(transfer.txid, checkpoints)


def test_asset_coin_blocks_nothing_and_is_renewed_whole(arkd, wallet):
    stranger, alice = wallet(arkd), wallet(arkd)
    board(arkd, stranger, 10_000)
    issue_to(stranger, alice.address(), 500)
    wait_until(lambda: alice.balance().assets == 330, "the asset to arrive")
    (gift,) = alice.vtxos()
    board(arkd, alice, 100_000)
    alice.send(stranger.address(), 10_000).result(30)

    arkd.set_intent_fees(offchain_input="5.0", offchain_output="2.0")
    alice.sync()
    assert confirm(arkd, alice, alice.refresh([gift.outpoint])).fee == 14
    (renewed,) = (coin for coin in alice.vtxos() if coin.assets)
    assert (renewed.assets, renewed.finality) == (gift.assets, "settled")
    row = listed(arkd, renewed.outpoint)
    assert {each["assetId"]: int(each["amount"]) for each in row["assets"]} == gift.assets
    assert alice.balance().spendable == 90_000 - 14
    assert_audited(alice)


@pytest.mark.parametrize("arkd_settings", [{"ARKD_SETTLEMENT_MIN_EXPIRY_GAP": LIFETIME - YOUTH}])
def test_young_coin_follows_once_the_expiry_gap_allows(arkd, wallet):
    alice = wallet(arkd)
    board(arkd, alice, 100_000)
    time.sleep(YOUTH)
    board(arkd, alice, 20_000)
    first = confirm(arkd, alice, alice.leave(outside_address(), all=True))
    assert (first.amount, [why.code for why in first.skipped.values()]) == (-100_000, ["too_young"])
    assert alice.operator_terms().expiry_gap == LIFETIME - YOUTH
    time.sleep(60)
    mine_until(arkd, [alice], lambda: alice.balance().total == 0, "the young coin to leave")
    assert_at_rest(alice)


def test_fee_by_age_goes_by_the_operators_date(arkd, wallet):
    alice, bob = wallet(arkd), wallet(arkd)
    program = f"inputType == 'vtxo' && now() - birth < {YOUTH}.0 ? amount * 0.002 : 0.0"
    arkd.set_intent_fees(offchain_input=program)
    board(arkd, alice, 1_000_000)
    address = bob.address()
    bob.close()
    alice.send(address, 500_000).result(30)
    assert confirm(arkd, alice, alice.refresh(all=True)).fee == 1_000
    time.sleep(YOUTH)
    with Node.open(bob.directory) as bob:
        wait_for_spendable(bob, 500_000)
        assert confirm(arkd, bob, bob.refresh(all=True)).fee == 0


def test_scheduled_session_is_read(arkd, wallet):
    start = int(time.time()) + 3_600
    opens, closes = (datetime.fromtimestamp(at, UTC).isoformat() for at in (start, start + 600))
    window = {"startTime": opens, "endTime": closes, "period": "240", "duration": "10"}
    arkd.admin("/scheduledSession", {"config": window})
    terms = wallet(arkd).operator_terms()
    assert (terms.next_session, terms.session_period) == (start, 240 * 60)
