"""`Node.connect(url)` gives what the node itself gives."""

import asyncio
import json
from datetime import date, timedelta

import jsonschema
import pytest

import arknode
from arknode import Node
from arknode.messages.errors import ArknodeError
from arknode.server import openapi_document
from arknode.sim.world import World
from arknode.web.routes import BY_NAME
from arknode.web.statuses import STATUSES, failure_of
from tests.books import outside_address
from tests.node.server.serving import code_of, serving


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A wallet with one of most things in it, and an admin's client. Tests only read it."""
    with World(tmp_path_factory.mktemp("busy")) as world:
        alice, bob = world.wallet("alice"), world.wallet("bob")
        coins = alice.grant(50_000, 40_000, 30_000)
        alice.deposit(60_000, onchain=True)
        invoice = alice.invoices.create(2_000, key="i", expires="1h", metadata={"a": [1, None]})
        alice.exit(coins[:1]).wait()
        alice.pay([(bob.address(), 5_000, "one"), (outside_address(), 3_000)], key="k").result()
        bob.sync()
        bob.pay(invoice.uri).result()
        alice.invoices.wait(invoice.id)
        alice.sync()
        with serving(alice, wait_seconds=0) as served:
            yield served, served.client("admin"), served.http("admin")


def closed(schema):
    """The same, allowing no key that it does not name."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    more = {"additionalProperties": False} if "required" in schema else {}
    return {name: closed(each) for name, each in schema.items()} | more


READS = {
    "balance": {},
    "books.balance_at": {"when": "2099-01"},
    "books.statement": {"since": "2001-01"},
    "vtxos": {},
    "onchain_coins": {},
    "addresses": {"kind": "ark"},
    "restore_gap": {},
    "restore_delegates": {},
    "history": {},
    "pending": {},
    "invoices.get": {"key": "i"},
    "invoices.list": {"status": "paid"},
    "exits": {"ended": True},
    "operator_terms": {},
    "key_epochs": {},
    "health": {},
    "mirror.status": {},
    "dump": {},
    "dead_letters": {},
    "audit": {},
    "tokens.list": {},
}


@pytest.mark.parametrize("name", READS)
def test_a_result_is_the_same_in_python_in_json_and_in_the_document(busy, name):
    (served, client, http), route, named = busy, BY_NAME[name], READS[name]
    local, remote = (route.run(node, named) for node in (served.node, client))
    assert remote == local and type(remote) is type(local)
    body = http.get(route.path, params=named).json()
    each = local if isinstance(local, list) else [local]
    wanted = [it.as_json() if hasattr(it, "as_json") else it for it in each]
    found = body[route.field] if route.field else body
    assert (found if isinstance(local, list) else [found]) == json.loads(json.dumps(wanted))
    document = openapi_document()
    content = document["paths"][route.path]["get"]["responses"]["200"]["content"]
    schema = {**content["application/json"]["schema"], "components": document["components"]}
    jsonschema.Draft202012Validator(closed(schema)).validate(body)


def test_handles_dates_and_events_read_as_they_do_locally(busy):
    served, client, _ = busy
    node, operation = served.node, client.operation(key="k")
    assert isinstance(client, Node) and isinstance(operation, arknode.Operation)
    assert (client.network, client.now(), client.runs_here) == (node.network, node.now(), False)
    assert operation.result() == node.operation(key="k").movement and len(operation.rows) == 2
    assert operation.status is arknode.Status.SUCCESSFUL
    assert client.trace(operation.id) == node.trace(operation.id)
    assert client.dump_html(kind="vtxo") == node.dump_html(kind="vtxo")
    assert client.export_exit() == node.export_exit()
    assert client.history(since=5, until=date(2099, 1, 1), limit=2) == node.history(limit=2)
    assert list(client.events(2)) == list(node.events(2)) != []
    assert client.events().skip_to_end().cursor == node.events().skip_to_end().cursor
    assert list(client.events(10**6, follow=True, timeout=0)) == []
    (exit,) = map(client.operation, (each.id for each in client.pending()))
    assert exit.wait().waiting_for
    with pytest.raises(arknode.Timeout, match="still pending, waiting for"):
        exit.result(0)


def test_what_cannot_work_from_afar_says_so(busy, tmp_path):
    _, client, _ = busy
    for call in (
        client.mnemonic,
        lambda: client.backup(tmp_path / "copy"),
        lambda: client.import_key("secret"),
        lambda: client.tell("host", None),
        lambda: client.directory,
        lambda: client.tokens.create("more", "admin"),
        client.mirror.reset,
    ):
        with pytest.raises(arknode.Refused, match="only on the node's own host") as refused:
            call()
        assert refused.value.code == "local_only"


@pytest.mark.parametrize("cls", STATUSES)
def test_an_error_comes_back_as_it_left(cls):
    error = failure_of(cls("why", "some_cause"))[1].error.error()
    assert (type(error), error.code, error.message) == (cls, "some_cause", "why")


def test_errors_keep_their_types_and_have_their_statuses(busy):
    served, client, http = busy
    to = served.node.address()
    for named, status in [
        ({"to": "nowhere", "amount": 1_000}, 400),
        ({"to": to, "amount": 10**9}, 422),
        ({"to": to, "amount": 1_000, "key": "k"}, 409),
    ]:
        with pytest.raises(ArknodeError) as local:
            served.node.pay(**named)
        with pytest.raises(ArknodeError) as remote:
            client.pay(**named)
        assert repr(remote.value) == repr(local.value) and remote.value.code == local.value.code
        assert code_of(http.post("/v1/pay", json=named)) == (status, local.value.code)
    for id in ("0" * 16, "", "..", "a/../../balance", "?x"):
        with pytest.raises(arknode.NotFound):
            client.trace(id)
    for wrong in ({"dry_run": "no"}, {"label": object()}, {"max_fee": float("nan")}):
        with pytest.raises(arknode.InvalidInput):
            client.pay(to, 1_000, **wrong)
    with pytest.raises(arknode.Unauthorized):
        Node.connect(served.url, token="arknode_made-up")
    with pytest.raises(arknode.Unauthorized, match="needs a token"):
        Node.connect(served.url)


def test_a_request_that_may_mean_something_else_pays_nothing(busy):
    served, _, http = busy
    order, before = {"to": served.node.address(), "amount": 1_000}, served.node.history()
    for response, word in [
        (http.post("/v1/pay", json=order | {"dryrun": True}), "dryrun"),
        (http.post("/v1/pay?dry_run=true", json=order), "dry_run"),
        (http.post("/v1/pay", json=order | {"amount": 1000.5}), "amount"),
        (http.post("/v1/pay", json=order | {"amount": True}), "amount"),
        (http.post("/v1/pay", json={"to": [{"amount": 1}]}), "to.0.address"),
        (http.post("/v1/pay", content=json.dumps(order)), "Content-Type"),
        (http.post("/v1/pay", json=order | {"key": "a"}, headers={"idempotency-key": "b"}), "one"),
    ]:
        assert code_of(response) == (400, "invalid_input") and word in response.text
    assert served.node.history() == before


def test_the_idempotency_key_is_the_operations_key(alice, bob):
    alice.grant(50_000)
    order, key = {"to": bob.address(), "amount": 1_000}, {"Idempotency-Key": "été-1".encode()}
    with serving(alice) as served:
        http = served.http("spend")
        first, second = (http.post("/v1/pay", json=order, headers=key).json() for _ in "12")
        done = http.get(f"/v1/operations/{first['id']}/result").json()
    assert first["id"] == second["id"] == alice.pay(**order, key="été-1").id
    assert done == alice.operation(key="été-1").as_json() and done["status"] == "successful"
    assert alice.balance().total == 49_000


def test_a_client_is_paid_pays_a_file_and_awaits(world, alice, bob, tmp_path):
    bob.grant(50_000)
    (rows := tmp_path / "rows.csv").write_text(f"address,amount\n{bob.address()},700\n")

    async def refunded(client, id):
        done = await (await client.invoices.aio.refund(id, bob.address(), 500))
        return done, [event.kind async for event in client.events()]

    with serving(alice) as served:
        client = served.client("spend", "till")
        invoice = client.invoices.create(9_000, expires=timedelta(hours=1), metadata={"n": 1})
        with pytest.raises(arknode.Timeout, match="still open"):
            client.invoices.wait(invoice.id, 0)
        bob.pay(invoice.uri).result()
        assert client.sync().problems == () and client.invoices.wait(invoice.id).paid == 9_000
        assert client.read_recipients(rows) == alice.read_recipients(rows)
        assert client.pay(rows, dry_run=True).result().state == "preview"
        assert [(row.row, row.amount) for row in client.pay(rows).result().rows] == [(2, 700)]
        done, kinds = asyncio.run(refunded(client, invoice.id))
        assert (done.amount, done.token) == (-500, "till") and "invoice_paid" in kinds
        prepared = client.prepare([(bob.address(), 600)])
        with pytest.raises(arknode.OperationFailed, match="was cancelled"):
            client.abort(prepared).result()
    assert prepared.state == "prepared"  # As it last stood.
    with pytest.raises(arknode.NotRunning):
        client.balance()
