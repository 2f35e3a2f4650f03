import json

import pytest

from arknode.actors.ports import ArkCode, OperatorRefused
from arknode.adapters.transport import Reply
from arknode.devnet.wire import Response
from arknode.messages.errors import Unreachable
from arknode.messages.operator import Cosigned
from arknode.sim.transport import Fault
from tests.adapters.arkade.samples import COSIGNED, INFO, PROOF, STALE_DIGEST, failure, psbt, txid

ACK = "/v1/batch/ack"
ONE, TWO = psbt(1), psbt(2)
INTENT = {"intent": {"proof": ONE.to_base64(), "message": PROOF[1]}}
REPLY = Cosigned(txid(1), "cHNidP8=", ("cHNidP8B",))


@pytest.mark.parametrize(
    ("method", "arguments", "path", "body", "result"),
    [
        ("register_intent", (PROOF, ""), "batch/registerIntent", INTENT, "i"),
        ("delete_intent", (PROOF,), "batch/deleteIntent", INTENT, None),
        ("ack", ("i",), "batch/ack", {"intentId": "i"}, None),
        (
            "submit_nonces",
            ("b", b"\2", {"t": b"\3"}),
            "batch/tree/submitNonces",
            {"batchId": "b", "pubkey": "02", "treeNonces": {"t": "03"}},
            None,
        ),
        (
            "submit_tree_signatures",
            ("b", b"\2", {"t": b"\3"}),
            "batch/tree/submitSignatures",
            {"batchId": "b", "pubkey": "02", "treeSignatures": {"t": "03"}},
            None,
        ),
        (
            "submit_forfeits",
            ([ONE], TWO),
            "batch/submitForfeitTxs",
            {"signedForfeitTxs": [ONE.to_base64()], "signedCommitmentTx": TWO.to_base64()},
            None,
        ),
        (
            "submit_transfer",
            (ONE, [TWO], ""),
            "tx/submit",
            {"signedArkTx": ONE.to_base64(), "checkpointTxs": [TWO.to_base64()]},
            REPLY,
        ),
        (
            "finalize_transfer",
            ("t", [TWO]),
            "tx/finalize",
            {"arkTxid": "t", "finalCheckpointTxs": [TWO.to_base64()]},
            None,
        ),
        ("pending_transfers", (PROOF,), "tx/pending", INTENT, (REPLY,)),
    ],
)
def test_each_call_has_arkds_path_and_fields(server, client, method, arguments, path, body, result):
    server.answers["/v1/"] = {"intentId": "i", "pendingTxs": [COSIGNED], **COSIGNED}
    assert getattr(client, method)(*arguments) == result
    (request,) = server.seen
    assert (request.method, request.path, json.loads(request.body)) == ("POST", f"/v1/{path}", body)
    assert request.headers["x-build-version"] == "0.9.9"


def test_a_call_that_needs_no_terms_follows_a_changed_digest(server, client):
    server.answers["/v1/info"] = (INFO, INFO | {"digest": "d2"})
    server.answers[ACK] = (Response.json(STALE_DIGEST, 400), {})
    client.terms()
    client.ack("i")
    client.ack("j")
    assert [r.headers["x-digest"] for r in server.seen if r.path == ACK] == ["d1", "d2", "d2"]


def test_a_digest_that_is_never_right_is_tried_twice(server, client):
    server.answers[ACK] = Response.json(STALE_DIGEST, 400)
    with pytest.raises(OperatorRefused):
        client.ack("i")
    assert server.transport.requests[ACK] == 2


def test_a_request_built_under_old_terms_is_never_resent_under_new_ones(server, client):
    server.answers["/v1/tx/submit"] = Response.json(STALE_DIGEST, 400)
    client.terms()
    with pytest.raises(OperatorRefused) as caught:
        client.submit_transfer(ONE, [TWO], "d0")
    assert (caught.value.number, caught.value.code) == (ArkCode.DIGEST_MISMATCH, "digest_mismatch")
    assert [request.headers["x-digest"] for request in server.seen[1:]] == ["d0"]


@pytest.mark.parametrize(
    ("answer", "code", "number"),
    [
        (failure(500, 13, "duplicated input", 0, "INTERNAL_ERROR"), "internal_error", 0),
        (failure(400, 3, "too much", 14, "AMOUNT_TOO_HIGH"), "amount_too_high", 14),
        (failure(400, 3, "borrowed", 99, "DISK_FULL"), "operator_refused", 99),
        (failure(400, 3, "odd", 99, "\x1b[2J"), "operator_refused", 99),
        (failure(400, 3, "missing intent id"), "operator_refused", None),
    ],
)
def test_the_operators_own_error_is_a_refusal(server, client, answer, code, number):
    server.answers[ACK] = answer
    with pytest.raises(OperatorRefused, match=json.loads(answer.body)["message"]) as caught:
        client.ack("i")
    assert (caught.value.code, caught.value.number) == (code, number)


def test_a_refusal_keeps_its_figures(server, client):
    server.answers[ACK] = failure(400, 3, "low", 31, "INTENT_INSUFFICIENT_FEE", min_fee="200")
    with pytest.raises(OperatorRefused) as caught:
        client.ack("i")
    assert caught.value.metadata == {"min_fee": "200"}


@pytest.mark.parametrize(
    "answer",
    [
        Response.text("<html>Bad Gateway</html>", 502),
        Response.text("Not Found", 404),
        Response.text("", 302),
        Response.text("<html>Log in to this network</html>"),
        Response.json({}),
        failure(500, 13, "stream terminated by RST_STREAM"),
        failure(503, 14, "server not ready"),
        failure(400, 9, "ark service not ready: wallet is locked or syncing"),
    ],
)
def test_any_other_answer_leaves_the_outcome_open(server, client, answer):
    server.answers["/v1/tx/submit"] = answer
    with pytest.raises(Unreachable) as caught:
        client.submit_transfer(ONE, [TWO], "")
    assert caught.value.code == "operator_unreachable"
    assert len(server.seen) == 1


def test_a_lost_reply_is_not_followed_by_a_second_request(server, client):
    server.answers[ACK] = {}
    server.transport.intercept = lambda _: Fault.LOSE_REPLY
    with pytest.raises(Unreachable, match="reply was lost"):
        client.ack("i")
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("retry_after", "pauses"), [(None, [0.25, 0.5, 1]), (2, [2, 2, 2]), (3_600, [])]
)
def test_a_busy_operator_is_asked_a_few_times_only(server, client, retry_after, pauses):
    paused = []
    server.transport.pause = paused.append
    server.transport.intercept = lambda _: Reply(429, retry_after=retry_after)
    with pytest.raises(Unreachable, match="429"):
        client.terms()
    assert paused == pauses
