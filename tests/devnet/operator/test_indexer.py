import pytest

from arknode.protocol.ancestry import Trust, verify_ancestry
from arknode.protocol.errors import ProtocolError
from arknode.protocol.intent import IntentKind
from arknode.protocol.psbt import Psbt
from tests.devnet.client import read, refused


def chain_path(coin):
    return f"/v1/indexer/vtxo/{coin.outpoint.txid}/{coin.outpoint.vout}/chain"


def verify(client, coin, **query):
    """Fetch and verify a coin's ancestry, as a receiver does."""
    chain, onchain = client.get(chain_path(coin), **query)["chain"], client.devnet.chain
    txids = [entry["txid"] for entry in chain]
    texts = client.get("/v1/indexer/virtualTx/" + ",".join(txids), **query)["txs"]
    fetched = {psbt.txid: psbt for psbt in map(Psbt.from_base64, texts)}
    commitments = {txid: record.tx for txid in txids if (record := onchain.transaction(txid))}
    forfeit_key = bytes.fromhex(client.info["forfeitPubkey"])
    trust = Trust([client.signer[1:]], forfeit_key, 1_200, onchain.median_time, onchain.height)
    return verify_ancestry(coin.outpoint.txid, fetched, commitments, lambda _: None, trust)


@pytest.fixture
def received(alice, bob):
    """A coin two payments deep, whose ancestry forks and joins."""
    halves = alice.pay(alice.granted(2_000, 500)[:1], (alice, 1_000), (alice, 1_000))
    return alice.pay(halves, (bob, 2_000))[0]


def test_ancestry_repeats_as_arkds_does_and_verifies(bob, received):
    kinds = [entry["type"].rsplit("_")[-1] for entry in bob.get(chain_path(received))["chain"]]
    payments = ["ARK", "CHECKPOINT", "CHECKPOINT", *["ARK", "CHECKPOINT"] * 2]
    assert kinds == [*payments, "TREE", "TREE", "COMMITMENT"]
    assert len(verify(bob, received)) == 7


@pytest.mark.parametrize("fault", ["serve_bad_signature", "serve_missing_ancestor"])
def test_spoiled_ancestry_does_not_verify(operator, bob, received, fault):
    setattr(operator.faults, fault, True)
    with pytest.raises(ProtocolError):
        verify(bob, received)
    operator.faults.clear()
    assert verify(bob, received)


@pytest.mark.parametrize("exposure", ["withheld", "private"])
def test_closed_indexer_shows_signatures_only_to_the_owners_token(
    devnet, operator, alice, bob, received, exposure
):
    def token(client):
        proof = client.proof(IntentKind.GET_DATA, [received])
        query = {f"intent__{name}": value for name, value in proof.items()}
        return client.get(chain_path(received), **query)["authToken"]

    operator.configure(indexer=exposure)
    with refused(None, "missing auth") if exposure == "private" else pytest.raises(ProtocolError):
        verify(bob, received)
    with refused(None, "invalid intent proof"):
        token(alice)
    granted = token(bob)
    assert verify(bob, received, token=granted)
    with refused(None, "auth token is not for"):
        bob.get(chain_path(alice.granted(700)[0]), token=granted)
    devnet.advance(301)
    with refused(None, "expired"):
        verify(bob, received, token=granted)


def test_pages_count_from_one_and_next_sticks(operator, alice):
    alice.granted(*range(1_000, 1_005))

    def page(**query):
        reply = alice.get("/v1/indexer/vtxos", scripts=alice.script.hex(), **query)
        return len(reply["vtxos"]), reply["page"] and tuple(reply["page"].values())

    assert page() == (5, None)
    pages = [page(page__size=2, page__index=index) for index in (0, 1, 3, 4)]
    assert pages == [(2, (1, 2, 3)), (2, (1, 2, 3)), (1, (3, 3, 3)), (0, (4, 3, 3))]
    with refused(None, "invalid page size", status=400):
        page(page__index=1)
    operator.faults.page_cap = 2
    assert page() == page(page__size=100) == (2, (1, 2, 3))


def test_time_bounds_go_by_the_last_change(devnet, alice, bob):
    spent, _ = alice.granted(1_000, 2_000)
    devnet.advance(10)
    now = int(devnet.clock.now() * 1000)
    alice.pay([spent], (bob, 600), (alice, 400))
    assert (alice.amounts(after=now), alice.amounts(before=now - 1)) == ([1_000, 400], [2_000])
    assert alice.amounts(after=now, spendableOnly=True) == [400]
    with refused(None, "mutually exclusive"):
        alice.vtxos(spentOnly=True, spendableOnly=True)


def test_lagging_index_shows_the_old_state_for_a_while(devnet, operator, alice, bob):
    coins = alice.granted(1_000)
    operator.faults.indexer_lag = 5
    alice.pay(coins, (bob, 1_000))
    assert (alice.amounts(spendableOnly=True), bob.amounts()) == ([1_000], [])
    devnet.advance(5)
    assert (alice.amounts(spendableOnly=True), bob.amounts()) == ([], [1_000])


def subscribe(client):
    reply = client.post("/v1/indexer/script/subscribe", scripts=[client.script.hex()])
    return "/v1/indexer/script/subscription/" + reply["subscriptionId"]


def test_subscriber_hears_only_of_its_scripts_and_only_once_final(devnet, alice, bob):
    path = subscribe(bob)
    stream = bob.get(path)
    transfer = alice.transfer(alice.granted(1_000), [bob.output(600), alice.output(400)])
    reply = alice.submit(transfer)
    assert read(stream) == []
    stream.close()
    alice.finalize(transfer, reply)
    stream = bob.get(path)
    ((_, event),) = read(stream)
    assert (event["txid"], event["newVtxos"], event["spentVtxos"]) == (
        transfer.txid,
        bob.vtxos(),
        [],
    )
    devnet.advance(60)
    assert read(stream) == [("heartbeat", {})]
    stream.close()
    devnet.tick()
    devnet.advance(60)
    with refused("SUBSCRIPTION_NOT_FOUND", "not found", status=404):
        bob.get(path)


def test_silent_and_forgotten_subscriptions(devnet, operator, bob):
    path = subscribe(bob)
    stream = bob.get(path)
    operator.faults.silent_subscriptions = True
    bob.granted(1_000)
    devnet.advance(600)
    assert (read(stream), stream.closed) == ([], False)
    operator.forget_subscriptions()
    assert stream.closed
    operator.faults.forget_subscriptions = True
    for stale in (path, subscribe(bob)):
        with refused("SUBSCRIPTION_NOT_FOUND"):
            bob.get(stale)
