"""The operator knows no delegates, and so must treat their intents and forfeits as arkd does."""

from dataclasses import replace

import pytest

from arknode.protocol import musig, schnorr
from arknode.protocol.branch import verify_connectors
from arknode.protocol.delay import Delay
from arknode.protocol.delegation import (
    build_request,
    complete_forfeit,
    connector_of,
    verify_final_forfeit,
)
from arknode.protocol.encoding import sha256
from arknode.protocol.fees import FeePrograms
from arknode.protocol.intent import IntentKind, IntentMessage, assemble_proof
from arknode.protocol.note import Note
from arknode.protocol.psbt import Psbt
from arknode.protocol.tree import sweep_root
from arknode.protocol.vtxo_script import default_tree
from tests.devnet.client import Client, Participant, read, refused, run


class Delegate:
    """It cosigns whatever it is shown, for all its intents at once."""

    def __init__(self, devnet):
        self.client = Client(devnet, "delegate")
        self.requests, self.ids, self.sent = [], [], []
        self.nodes, self.assigned, self.nonces, self.partials = ([], []), {}, {}, {}
        self.txid = self.failure = self.quit_at = None
        self.spoil = lambda forfeit: forfeit

    def owner(self, name):
        owner = Client(self.client.devnet, name)
        delay = Delay.from_api(int(owner.info["unilateralExitDelay"]))
        owner.tree = default_tree(owner.key, owner.signer, delay, self.client.key)
        owner.script = owner.tree.output_script
        return owner

    def request(self, owner, coin, valid_in=0, **more):
        operator, now = owner.devnet.operator, int(owner.devnet.clock.now())
        terms = operator.keys.forfeit_script, operator.settings.dust
        made = build_request([coin], [coin.output], self.client.key, now + valid_in, *terms, **more)
        return made.signed([owner.key[1:]], lambda _, d: schnorr.sign(owner.secret, d, bytes(32)))

    def register(self, *requests):
        topics = [self.client.key.hex(), *(at for each in requests for at in each.outpoints)]
        self.stream = self.client.get("/v1/batch/events", topics=topics)
        for request in requests:
            reply = self.client.post("/v1/batch/registerIntent", intent=request.to_json()["intent"])
            self.requests.append(request)
            self.ids.append(reply["intentId"])
        return self

    def step(self):
        events = read(self.stream)
        for name, event in events:
            if name != self.quit_at:
                getattr(self, name, lambda event: None)(event)
        return bool(events)

    treeTx, _send, batchFinalized = (
        Participant.treeTx,
        Participant._send,
        Participant.batchFinalized,
    )

    def batchStarted(self, event):
        self.batch_id, self.lifetime = event["id"], Delay.from_api(int(event["batchExpiry"]))
        for id in self.ids:
            self.client.post("/v1/batch/ack", intentId=id)

    def batchFailed(self, event):
        self.failure = event["reason"]

    def treeSigningStarted(self, event):
        root = sweep_root(bytes.fromhex(self.client.info["forfeitPubkey"]), self.lifetime)
        for node in self.nodes[0]:
            group, digest = musig.taproot_key_agg(node.inputs[0].cosigners, root), node.sighash(0)
            nonce = musig.Nonce.generate(self.client.secret, group, digest, sha256(digest))
            self.nonces[node.txid] = group, digest, nonce
        public = {txid: nonce.public for txid, (_, _, nonce) in self.nonces.items()}
        self._send("/v1/batch/tree/submitNonces", "treeNonces", public)

    def treeNonces(self, event):
        group, digest, nonce = self.nonces[event["txid"]]
        joint = musig.aggregate_nonces(list(map(bytes.fromhex, event["nonces"].values())))
        partial = musig.Session(group, joint, digest).sign(self.client.secret, nonce)
        self.partials[event["txid"]] = partial
        if len(self.partials) == len(self.nonces):
            self._send("/v1/batch/tree/submitSignatures", "treeSignatures", self.partials)

    def batchFinalization(self, event):
        commitment = Psbt.from_base64(event["commitmentTx"]).tx
        connectors = verify_connectors(commitment, self.nodes[1], self.assigned)
        self.sent = [
            self.spoil(self.client.signed(complete_forfeit(partial, connectors[at]), [0]))
            for request in self.requests
            for at in request.outpoints
            if at in connectors and (partial := request.forfeit_of(at))
        ]
        if self.sent:
            texts = [forfeit.to_base64() for forfeit in self.sent]
            self.client.post("/v1/batch/submitForfeitTxs", signedForfeitTxs=texts)


@pytest.fixture
def delegate(devnet):
    return Delegate(devnet)


@pytest.fixture
def owner(delegate):
    return delegate.owner("alice")


@pytest.fixture
def coin(owner):
    return owner.granted(10_000)[0]


def test_one_cosigner_renews_many_owners_and_the_indexer_shows_how(devnet, operator, delegate):
    owners = [delegate.owner(name) for name in ("alice", "bob", "carol")]
    requests = [delegate.request(owner, *owner.granted(10_000)) for owner in owners]
    run(delegate.register(*requests))
    assert len(operator.records.batch_of(delegate.txid).intents) == 3
    listed = delegate.client.get(f"/v1/indexer/commitmentTx/{delegate.txid}/forfeitTxs")["txids"]
    for owner, request, sent in zip(owners, requests, delegate.sent, strict=True):
        (old,) = owner.vtxos(spentOnly=True)
        assert (old["settledBy"], old["spentBy"]) == (delegate.txid, sent.txid)
        assert owner.amounts(spendableOnly=True) == [10_000]
        assert sent.txid in listed
        assert owner.get(f"/v1/indexer/virtualTx/{sent.txid}")["txs"] == [sent.to_base64()]
        verify_final_forfeit(sent, request.forfeits[0], connector_of(sent), [owner.signer])
        assert owner.get(f"/v1/indexer/virtualTx/{connector_of(sent).outpoint.txid}")["txs"]


def test_a_delegated_forfeit_answers_an_unroll(devnet, operator, delegate, owner, coin):
    run(delegate.register(delegate.request(owner, coin)))
    operator._context.wallet.push(operator.records.psbt(coin.outpoint.txid).finalize())
    for _ in range(5):
        devnet.chain.mine(1)
        devnet.tick()
    assert devnet.chain.outspend(coin.outpoint).txid == delegate.sent[0].txid


def test_an_intent_is_taken_only_inside_its_window(devnet, delegate, owner, coin):
    request = delegate.request(owner, coin, 100, expire_at=int(devnet.clock.now()) + 200)
    with refused("INVALID_INTENT_TIMERANGE", "(20)"):
        delegate.register(request)
    devnet.clock.advance(100)
    delegate.register(request)
    devnet.clock.advance(101)
    with refused("INVALID_INTENT_TIMERANGE", "expired"):
        delegate.register(request)


def test_a_queued_intent_holds_its_coin_until_the_owner_deletes_it(delegate, owner, coin, bob):
    request = delegate.request(owner, coin)
    delegate.register(request)
    with refused("VTXO_ALREADY_REGISTERED", "(4)"):
        owner.pay([coin], (bob, 10_000))
    with refused("INTERNAL_ERROR", "duplicated input"):
        owner.register([coin], [coin.output])
    with refused("INVALID_INTENT_PROOF"):
        owner.post(
            "/v1/batch/deleteIntent", intent=delegate.client.proof(IntentKind.DELETE, [coin])
        )
    owner.post("/v1/batch/deleteIntent", intent=owner.proof(IntentKind.DELETE, [coin]))
    owner.pay([coin], (bob, 10_000))
    with refused("VTXO_ALREADY_SPENT"):
        delegate.register(request)


def test_a_new_forfeit_address_voids_a_forfeit(operator, delegate, owner, coin):
    request = delegate.request(owner, coin)
    operator.change_forfeit_address()
    info = owner.get("/v1/info")
    assert all(info[name] != owner.info[name] for name in ("forfeitAddress", "digest"))
    with refused("INVALID_FORFEIT_TXS", "not the transaction"):
        run(delegate.register(request))


def test_a_new_dust_changes_the_connector(operator, delegate, owner, coin):
    request = delegate.request(owner, coin)
    operator.configure(dust=400)
    with pytest.raises(ValueError, match="connector of 400"):
        run(delegate.register(request))


@pytest.mark.parametrize("fault", ["no_delegate", "other_type", "stray"])
def test_each_signature_is_verified_under_its_own_type(operator, delegate, owner, coin, fault):
    def spoil(forfeit):
        ours, theirs = forfeit.inputs[0].leaf_signatures
        signatures = {
            "no_delegate": (ours,),
            "other_type": (replace(ours, signature=ours.signature[:64] + b"\x01"), theirs),
            "stray": (ours, theirs, replace(theirs, key=owner.signer[1:])),
        }
        return forfeit.with_inputs(
            {0: replace(forfeit.inputs[0], leaf_signatures=signatures[fault])}
        )

    delegate.spoil = spoil
    run(delegate.register(delegate.request(owner, coin)))
    assert "invalid forfeit txs signature" in delegate.failure
    assert len(operator.records.convictions[owner.script.hex()]) == 1


def test_a_silent_delegate_gets_the_owner_banned(devnet, delegate, owner):
    coins = owner.granted(1_000, 2_000, 3_000)
    delegate.quit_at = "treeSigningStarted"
    run(delegate.register(*(delegate.request(owner, coin) for coin in coins)))
    devnet.advance(30)
    with refused("VTXO_BANNED", "3 convictions"):
        owner.register(coins[:1], [coins[0].output])


def test_an_expired_coin_is_renewed_with_no_forfeit(devnet, operator, delegate, owner, coin):
    request = delegate.request(owner, coin)
    devnet.advance(operator.settings.batch_expiry + 1)
    run(delegate.register(request))
    old = next(vtxo for vtxo in owner.vtxos() if vtxo["isSpent"])
    assert (old["settledBy"], old["spentBy"], delegate.sent) == (delegate.txid, "", [])


def test_a_note_is_minted_priced_as_a_note_and_redeemed_once(operator, alice):
    class Redeemer(Client):
        def proof(self, kind, notes, offchain=(), onchain=()):
            message = IntentMessage(kind, cosigners=(self.key,)).encode()
            proof = assemble_proof(message, [note.proof_input() for note in notes], offchain)
            return {"proof": proof.to_base64(), "message": message}

    operator.configure(fees=FeePrograms('inputType == "note" ? 7.0 : 0.0'))
    with refused(None, "greater than 0", 400):
        alice.post("/v1/admin/note", amount=0)
    note, other = map(Note.decode, alice.post("/v1/admin/note", amount=5_000, quantity=2)["notes"])
    (listed,) = alice.get("/v1/indexer/vtxos", outpoints=note.outpoint)["vtxos"]
    assert (listed["amount"], listed["expiresAt"], listed["commitmentTxids"]) == ("5000", "0", [])
    holder = Redeemer(alice.devnet, "alice")
    with refused("INVALID_PSBT_INPUT", "value mismatch"):
        holder.register([replace(other, amount=6_000)], [alice.output(5_000)])
    with refused("INTENT_INSUFFICIENT_FEE"):
        holder.register([note], [alice.output(4_994)])
    assert run(holder.join([note], [alice.output(4_993)])).assigned == {}
    assert alice.amounts() == [4_993]
    with refused("VTXO_ALREADY_SPENT"):
        holder.register([note], [alice.output(4_993)])
