"""A small Ark client that speaks to a devnet in-process, using the protocol layer alone."""

import json
from contextlib import contextmanager

import pytest

from arknode.devnet.wire import Request, Stream
from arknode.protocol import musig, schnorr
from arknode.protocol.branch import check_commitment, verify_branch, verify_connectors
from arknode.protocol.delay import Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.forfeit import build_forfeit
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.offchain import accept_cosigned, build_transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree


class Refused(Exception):
    def __init__(self, status, body):
        super().__init__(body["message"])
        self.status = status
        self.name = body["details"][0]["name"] if body["details"] else None


def read(stream):
    """The events that wait in a stream, as (name, body)."""
    events = []
    while stream.frames:
        if (frame := stream.frames.popleft()).startswith(b"data: "):
            events += json.loads(frame[6:]).items()
    return events


class Client:
    def __init__(self, devnet, name):
        self.devnet, self.headers = devnet, {}
        self.secret = sha256(name.encode())
        self.key = schnorr.public_key(self.secret)
        self.info = self.get("/v1/info")
        self.signer = bytes.fromhex(self.info["signerPubkey"])
        self.tree, self.boarding_tree = (
            default_tree(self.key, self.signer, Delay.from_api(int(self.info[delay])))
            for delay in ("unilateralExitDelay", "boardingExitDelay")
        )
        self.script = self.tree.output_script

    def _ask(self, request):
        reply = self.devnet.handle(request)
        if isinstance(reply, Stream):
            return reply
        if reply.status != 200:
            raise Refused(reply.status, json.loads(reply.body))
        return json.loads(reply.body)

    def get(self, path, **query):
        """Two underscores in a name stand for a dot, and a list repeats the name."""
        pairs = [
            (name.replace("__", "."), str(value))
            for name, values in query.items()
            for value in (values if isinstance(values, list) else [values])
        ]
        return self._ask(Request("GET", path, tuple(pairs), self.headers))

    def post(self, path, **body):
        return self._ask(Request("POST", path, (), self.headers, json.dumps(body).encode()))

    def signed(self, psbt, indexes=None):
        def sign(_, digest):
            return schnorr.sign(self.secret, digest, bytes(32))

        return psbt.signed([self.key[1:]], sign, indexes)

    def output(self, amount):
        return TxOut(amount, self.script)

    def coin(self, outpoint, amount):
        return Spend.collaborative(outpoint, amount, self.tree)

    def deposit(self, amount):
        outpoint = self.devnet.chain.fund(self.boarding_tree.output_script, amount)
        self.devnet.tick()
        return Spend.collaborative(outpoint, amount, self.boarding_tree)

    def granted(self, *amounts):
        vtxos = self.devnet.operator.grant([self.output(amount) for amount in amounts])
        self.devnet.tick()
        return [self.coin(vtxo.outpoint, vtxo.amount) for vtxo in vtxos]

    def vtxos(self, **query):
        return self.get("/v1/indexer/vtxos", scripts=self.script.hex(), **query)["vtxos"]

    def amounts(self, **query):
        return [int(vtxo["amount"]) for vtxo in self.vtxos(**query)]

    def proof(self, kind, coins, offchain=(), onchain=()):
        indexes = tuple(range(len(offchain), len(offchain) + len(onchain)))
        cosigners = (self.key,) if offchain else ()
        message = IntentMessage(kind, 0, 0, indexes, cosigners).encode()
        proof = self.signed(build_proof(message, coins, [*offchain, *onchain]))
        return {"proof": proof.to_base64(), "message": message}

    def register(self, coins, offchain=(), onchain=()):
        intent = self.proof(IntentKind.REGISTER, coins, offchain, onchain)
        return self.post("/v1/batch/registerIntent", intent=intent)["intentId"]

    def join(self, coins, offchain=(), onchain=(), **options):
        return Participant(self, coins, offchain, onchain, **options)

    def transfer(self, coins, outputs):
        return build_transfer(coins, outputs, bytes.fromhex(self.info["checkpointTapscript"]))

    def submit(self, transfer):
        return self.post(
            "/v1/tx/submit",
            signedArkTx=self.signed(transfer.ark_tx).to_base64(),
            checkpointTxs=[checkpoint.to_base64() for checkpoint in transfer.checkpoints],
        )

    def finalize(self, transfer, reply):
        checkpoints = [Psbt.from_base64(text) for text in reply["signedCheckpointTxs"]]
        ark_tx = Psbt.from_base64(reply["finalArkTx"])
        cosigned = accept_cosigned(transfer, ark_tx, checkpoints, [self.signer[1:]])
        final = [self.signed(checkpoint).to_base64() for checkpoint in cosigned.checkpoints]
        self.post("/v1/tx/finalize", arkTxid=transfer.txid, finalCheckpointTxs=final)

    def pay(self, coins, *payees):
        """Pay each (client, amount), and return the coins that they get."""
        transfer = self.transfer(coins, [payee.output(amount) for payee, amount in payees])
        self.finalize(transfer, self.submit(transfer))
        tx = transfer.ark_tx.tx
        return [payee.coin(tx.outpoint(at), amount) for at, (payee, amount) in enumerate(payees)]


class Participant:
    """One intent's way through a batch, with all checks. It falls silent at event `quit_at`."""

    def __init__(self, client, coins, offchain, onchain, quit_at=None):
        self.client, self.coins, self.quit_at = client, coins, quit_at
        self.offchain, self.onchain = offchain, onchain
        self.deposits = [coin for coin in coins if client.devnet.chain.coin(coin.outpoint)]
        self.events, self.nodes, self.signatures = [], ([], []), {}
        self.nonces, self.partials, self.assigned = {}, {}, {}
        self.batch_id = self.branch = self.txid = self.failure = None
        topics = [client.key.hex(), *(coin.outpoint for coin in coins)]
        self.stream = client.get("/v1/batch/events", topics=topics)
        self.intent_id = client.register(coins, offchain, onchain)

    @property
    def new_coins(self):
        pairs = zip(self.branch.outpoints, self.offchain, strict=True)
        return [self.client.coin(outpoint, output.amount) for outpoint, output in pairs]

    def step(self):
        events = read(self.stream)
        self.events += events
        for name, event in events:
            if name == self.quit_at:
                self.quit_at = "gone"
            if name == "batchFailed":
                self.failure = event["reason"]
            elif self.quit_at != "gone" and (
                name == "batchStarted" or event.get("id", "") == self.batch_id
            ):
                getattr(self, name, lambda event: None)(event)
        return bool(events)

    def _send(self, route, name, shares):
        hexes = {txid: share.hex() for txid, share in shares.items()}
        self.client.post(
            route, batchId=self.batch_id, pubkey=self.client.key.hex(), **{name: hexes}
        )

    def batchStarted(self, event):
        if sha256(self.intent_id.encode()).hex() in event["intentIdHashes"]:
            self.batch_id, self.lifetime = event["id"], Delay.from_api(int(event["batchExpiry"]))
            self.client.post("/v1/batch/ack", intentId=self.intent_id)

    def treeTx(self, event):
        node = Psbt.from_base64(event["tx"])
        self.nodes[event["batchIndex"]].append(node)
        if event["batchIndex"] == 1 and not event["children"]:
            self.assigned[event["topic"][0]] = node.txid

    def treeSigningStarted(self, event):
        client = self.client
        if client.key.hex() not in event["cosignersPubkeys"]:
            return
        commitment = Psbt.from_base64(event["unsignedCommitmentTx"]).tx
        forfeit_key = bytes.fromhex(client.info["forfeitPubkey"])
        self.branch = verify_branch(
            commitment, self.nodes[0], client.key, self.offchain, forfeit_key, self.lifetime
        )
        for step in self.branch.steps:
            group, rand = self.branch.group(step), sha256(self.batch_id.encode() + step.digest)
            self.nonces[step.tx.txid] = musig.Nonce.generate(
                client.secret, group, step.digest, rand
            )
        public = {txid: nonce.public for txid, nonce in self.nonces.items()}
        self._send("/v1/batch/tree/submitNonces", "treeNonces", public)

    def treeNonces(self, event):
        (step,) = (step for step in self.branch.steps if step.tx.txid == event["txid"])
        nonce = musig.aggregate_nonces([bytes.fromhex(text) for text in event["nonces"].values()])
        session = musig.Session(self.branch.group(step), nonce, step.digest)
        self.partials[step.tx.txid] = session.sign(self.client.secret, self.nonces[step.tx.txid])
        if len(self.partials) == len(self.nonces):
            self.send_partials()

    def send_partials(self):
        self._send("/v1/batch/tree/submitSignatures", "treeSignatures", self.partials)

    def treeSignature(self, event):
        self.signatures[event["txid"]] = bytes.fromhex(event["signature"])

    def batchFinalization(self, event):
        client, commitment = self.client, Psbt.from_base64(event["commitmentTx"])
        deposits = [coin.outpoint for coin in self.deposits]
        check_commitment(commitment.tx, deposits, self.onchain)
        self.path = self.branch.signed(self.signatures) if self.branch else ()
        connectors = verify_connectors(commitment.tx, self.nodes[1], self.assigned)
        script = client.devnet.operator.keys.forfeit_script
        forfeits = [
            client.signed(build_forfeit(coin, connectors[coin.outpoint], script), [0]).to_base64()
            for coin in self.coins
            if coin.outpoint in connectors
        ]
        spent = [txin.outpoint for txin in commitment.tx.inputs]
        mine = {spent.index(coin.outpoint): coin.psbt_input() for coin in self.deposits}
        signed = client.signed(commitment.with_inputs(mine), mine).to_base64() if mine else ""
        if forfeits or signed:
            client.post(
                "/v1/batch/submitForfeitTxs", signedForfeitTxs=forfeits, signedCommitmentTx=signed
            )

    def batchFinalized(self, event):
        self.txid = event["commitmentTxid"]
        self.stream.close()


def run(*participants):
    """Let them all act until nothing more happens without time passing. Returns the first."""
    while True:
        participants[0].client.devnet.tick()
        if not sum(participant.step() for participant in participants):
            return participants[0]


@contextmanager
def refused(name, text="", status=None):
    """Expect arkd's error of this name, or with None one that has no details."""
    with pytest.raises(Refused) as caught:
        yield
    error = caught.value
    assert (error.name, error.status) == (name, status or error.status), error
    assert text in str(error)
