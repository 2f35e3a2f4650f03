"""What public operators do that a default arkd does not."""

import json

import pytest

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator import SessionSchedule
from arknode.devnet.wire import Request
from arknode.protocol.fees import FeePrograms
from arknode.protocol.intent import IntentKind
from arknode.protocol.psbt import Psbt
from tests.devnet.client import refused, run

HOUR, DAY = 3_600, 86_400


def test_a_young_coin_is_refused_in_arkds_words(devnet, operator, alice):
    operator.configure(batch_expiry=2_591_744, max_expiry_gap=2_505_216)
    (coin,) = alice.granted(10_000)
    intent = alice.proof(IntentKind.REGISTER, [coin], [alice.output(10_000)])
    body = json.dumps({"intent": intent}).encode()
    reply = devnet.handle(Request("POST", "/v1/batch/registerIntent", body=body))
    (details,) = json.loads(reply.body)["details"]
    start = f"INVALID_PSBT_INPUT (5): vtxo {coin.outpoint} expires after 2020-01-29 23:53:36 +0000"
    assert details["message"].startswith(start)
    assert details["message"].endswith(" (minExpiryGap: 695h53m36s)")
    txid = Psbt.from_base64(intent["proof"]).txid
    assert details["metadata"] == {"txid": txid, "input_index": "0"}
    devnet.advance(2_591_744 - 2_505_216)
    assert run(alice.join([coin], [alice.output(10_000)])).txid


def test_change_is_priced_by_its_own_age(devnet, operator, alice):
    operator.configure(fees=FeePrograms("now() - birth < 86400.0 ? amount * 0.002 : 0.0"))
    old, spent = alice.granted(100_000, 100_000)
    devnet.advance(2 * DAY)
    (change,) = alice.pay([spent], (alice, 100_000))
    alice.register([old], [alice.output(100_000)])
    with refused("INTENT_INSUFFICIENT_FEE", "got 0 min expected 200"):
        alice.register([change], [alice.output(100_000)])


def test_batches_wait_for_the_published_window(devnet, operator, alice):
    (coin,), now = alice.granted(10_000), int(devnet.clock.now())
    operator.configure(schedule=SessionSchedule(6 * HOUR, 600, now + HOUR))
    info = alice.get("/v1/info")
    times = [info["scheduledSession"][key] for key in ("nextStartTime", "nextEndTime", "period")]
    assert times == [str(now + HOUR), str(now + HOUR + 600), "360"]
    part = run(alice.join([coin], [alice.output(10_000)]))
    assert part.batch_id is None and operator.next_deadline() <= now + HOUR
    devnet.advance(HOUR)
    assert run(part).txid
    devnet.advance(600)
    later = alice.get("/v1/info")
    assert later["scheduledSession"]["nextStartTime"] == str(now + 7 * HOUR)
    assert later["digest"] == info["digest"]
    assert run(alice.join(part.new_coins, [alice.output(10_000)])).batch_id is None


@pytest.mark.parametrize(("period", "length"), [(0, 0), (90, 10), (600, 0), (600, 601)])
def test_an_impossible_schedule_is_refused(period, length):
    with pytest.raises(DevnetError, match="period"):
        SessionSchedule(period, length)


def test_without_details_the_text_still_names_the_error(operator, alice):
    operator.configure(error_details=False)
    alice.headers["x-digest"] = "stale"
    with refused(None, "DIGEST_MISMATCH (49): invalid digest header", 400):
        alice.post("/v1/tx/submit")


def test_only_weight_limits_the_inputs_of_a_payment(alice):
    coins = alice.granted(*[1_000] * 93)
    with refused("TX_TOO_LARGE"):
        alice.pay(coins, (alice, 93_000))
    alice.pay(coins[:90], (alice, 90_000))
    assert alice.amounts(spendableOnly="true") == [1_000] * 3 + [90_000]
