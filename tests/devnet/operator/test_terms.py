import pytest

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator import Settings
from arknode.protocol.delay import Delay
from arknode.protocol.fees import FeePrograms
from arknode.protocol.intent import IntentKind
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree
from tests.devnet.client import Client, refused, run
from tests.devnet.coins import MINE


def test_proof_must_be_signed_by_the_owner_for_this_message_and_amount(alice, bob):
    (coin,) = alice.granted(1_000)
    with refused("INVALID_INTENT_PROOF", "lacks the signature"):
        bob.register([coin], [bob.output(1_000)])
    intent = alice.proof(IntentKind.REGISTER, [coin], [alice.output(1_000)])
    intent["message"] = intent["message"].replace(alice.key.hex(), bob.key.hex())
    with refused("INVALID_INTENT_PROOF", "another message"):
        bob.post("/v1/batch/registerIntent", intent=intent)
    with refused("INVALID_PSBT_INPUT", "value mismatch"):
        alice.register([alice.coin(coin.outpoint, 2_000)], [alice.output(2_000)])
    with refused("INVALID_INTENT_PROOF", "exceed the inputs"):
        alice.register([coin], [alice.output(1_001)])
    with refused("INVALID_INTENT_PROOF", "does not contain outputs"):
        alice.register([coin])


def test_deposit_must_be_confirmed_unexpired_and_slow_enough_to_exit(devnet, operator, alice):
    def board(tree):
        coin = Spend.collaborative(devnet.chain.fund(tree.output_script, 1_000), 1_000, tree)
        return lambda *onchain: alice.register([coin], [alice.output(500)], onchain)

    good, hasty = (
        board(alice.boarding_tree),
        board(default_tree(alice.key, alice.signer, Delay.seconds(512))),
    )
    with refused("INVALID_PSBT_INPUT", "not confirmed"):
        good()
    devnet.tick()
    with refused("INVALID_PSBT_INPUT", "exit delay"):
        hasty()
    with refused("INVALID_INTENT_PROOF", "onchain inputs and outputs"):
        good(TxOut(500, MINE))
    devnet.advance(operator.settings.boarding_delay + 60)
    with refused("INVALID_PSBT_INPUT", "expired"):
        good()


def test_registration_charges_an_on_chain_output_twice_and_the_estimate_once(operator, alice):
    operator.configure(fees=FeePrograms("amount * 0.01", "", "7.0", "100.0"))
    coins = alice.granted(10_000)
    intent = alice.proof(IntentKind.ESTIMATE_FEE, coins, onchain=[TxOut(9_800, MINE)])
    assert alice.post("/v1/batch/estimateFee", intent=intent) == {"fee": "200"}
    with refused("INTENT_INSUFFICIENT_FEE", "got 200 min expected 207"):
        alice.register(coins, onchain=[TxOut(9_800, MINE)])
    assert run(alice.join(coins, onchain=[TxOut(9_793, MINE)])).txid


def test_amount_weight_and_expiry_limits(operator, alice, bob):
    coins = alice.granted(*[1_000] * 4)
    operator.configure(vtxo_max_amount=1_500, utxo_min_amount=600, max_tx_weight=1_700)
    for spend in (
        lambda count, amount: alice.register(coins[:count], [bob.output(amount)]),
        lambda count, amount: alice.pay(
            coins[:count], *[(bob, amount)] * (count * 1_000 // amount)
        ),
    ):
        with refused("AMOUNT_TOO_HIGH"):
            spend(2, 2_000)
        with refused("AMOUNT_TOO_LOW"):
            spend(1, 250)
        with refused("TX_TOO_LARGE"):
            spend(4, 1_000)
    with refused("AMOUNT_TOO_LOW", "utxo"):
        alice.register(coins[:1], onchain=[TxOut(599, MINE)])
    operator.configure(max_expiry_gap=3_600)
    with refused("INVALID_PSBT_INPUT", "minExpiryGap"):
        alice.register(coins[:1], [alice.output(1_000)])


def test_headers_are_checked_if_sent_or_required_and_the_digest_follows(operator, alice):
    def call(**headers):
        alice.headers = {f"x-{name}".replace("_", "-"): value for name, value in headers.items()}
        alice.vtxos()  # The indexer never looks at them.
        return alice.get("/v1/batch/events")

    call(digest=alice.info["digest"], build_version="v0.9.10-rc1")
    with refused("BUILD_VERSION_TOO_OLD"):
        call(build_version="0.9.8")
    operator.configure(exit_delay=1_024)
    with refused("DIGEST_MISMATCH"):
        call(digest=alice.info["digest"])
    digest = alice.get("/v1/info")["digest"]
    call()
    operator.configure(require_digest=True, require_version=True)
    with refused("BUILD_VERSION_TOO_OLD"):
        call(digest=digest)
    with refused("DIGEST_MISMATCH"):
        call(build_version="0.9.9")
    call(digest=digest, build_version="0.9.9")


def test_former_signer_is_honoured_until_its_cutoff(devnet, operator, alice):
    first, second, third = alice.granted(1_000, 1_000, 1_000)
    cutoff = int(devnet.clock.now()) + 100
    operator.rotate_signer(cutoff)
    moved = Client(devnet, "alice")
    assert moved.signer != alice.signer
    assert moved.info["digest"] != alice.info["digest"]
    former = {"pubkey": alice.signer.hex(), "cutoffDate": str(cutoff)}
    assert moved.info["deprecatedSigners"] == [former]
    alice.pay([first], (moved, 1_000))
    assert run(alice.join([second], [moved.output(1_000)])).txid
    devnet.advance(101)
    with refused("INVALID_VTXO_SCRIPT"):
        alice.pay([third], (moved, 1_000))


@pytest.mark.parametrize(
    "changes",
    [
        {"exit_delay": 1_000},
        {"exit_delay": 144},
        {"min_intents": 0},
        {"indexer": "secret"},
        {"fees": FeePrograms("amount +")},
    ],
)
def test_settings_that_cannot_work_are_refused(changes):
    with pytest.raises(DevnetError, match="invalid operator settings"):
        Settings(**changes)
