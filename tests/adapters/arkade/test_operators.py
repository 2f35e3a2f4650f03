"""The client over real HTTP, against the development operator and, if it is at hand, arkd."""

import os
import queue
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from arknode.actors.ports import ArkCode, IndexerPrivate, OperatorRefused
from arknode.adapters.arkade import ArkadeClient, indexer
from arknode.adapters.esplora import EsploraChain
from arknode.adapters.http import HttpTransport
from arknode.devnet.operator import Settings
from arknode.devnet.server import serve_in_background
from arknode.messages import operator as said
from arknode.protocol import musig, schnorr
from arknode.protocol.address import onchain_address, onchain_script
from arknode.protocol.branch import deposit_psbt, verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.network import Network
from arknode.protocol.offchain import accept_cosigned, build_transfer
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree
from tests.adapters.arkade.samples import txid
from tests.interop.conftest import arkd  # noqa: F401
from tests.interop.stack.process import wait_until

SECRET = os.urandom(32)
KEY = schnorr.public_key(SECRET)


@pytest.fixture(params=["public", "withheld", "private"])
def exposure(request):
    return request.param


@pytest.fixture
def arkd_settings(exposure):
    settings = {"ARKD_INDEXER_EXPOSURE": exposure, "ARKD_DIGEST_HEADER_REQUIRED": "true"}
    return settings | {"ARKD_INDEXER_SIGNING_PRIVKEY": os.urandom(32).hex()}


@pytest.fixture
def devnet_over_http(exposure):
    with serve_in_background(settings=Settings(indexer=exposure, require_digest=True)) as server:

        def fund(address, sats):
            server.call(lambda net: net.chain.fund(onchain_script(address, Network.REGTEST), sats))

        yield SimpleNamespace(
            operator_url=server.url,
            esplora_url=server.url + "/esplora",
            fund=fund,
            mine=lambda: None,
        )


@pytest.fixture(params=["devnet_over_http", pytest.param("arkd", marks=pytest.mark.interop)])
def user(request, arkd_settings):
    network = request.getfixturevalue(request.param)
    with ExitStack() as stack:
        operator, chain = (
            stack.enter_context(HttpTransport(url))
            for url in (network.operator_url, network.esplora_url)
        )
        yield User(network, operator, EsploraChain(chain))


def signed(psbt, indexes=None):
    return psbt.signed([KEY[1:]], lambda _, digest: schnorr.sign(SECRET, digest), indexes)


def prove(kind, coin, outputs=()):
    message = IntentMessage(kind, cosigners=(KEY,) if outputs else ()).encode()
    return signed(build_proof(message, [coin], outputs)), message


class Events(queue.Queue):
    def next(self, kind):
        event = self.get(timeout=60)
        assert isinstance(event, kind)
        return event


class User:
    def __init__(self, network, transport, chain):
        self.network, self.transport, self.chain = network, transport, chain
        self.client = ArkadeClient(transport)
        self.terms = self.client.terms()
        self.tree = default_tree(KEY, self.terms.signer, self.terms.exit_delay)

    def deposit(self, sats):
        tree = default_tree(KEY, self.terms.signer, self.terms.boarding_delay)
        self.network.fund(onchain_address(tree.output_script, self.terms.network), sats)
        self.network.mine()
        (coin,) = wait_until(
            lambda: [coin for coin in self.chain.unspent([tree.output_script]) if coin.block],
            "the deposit",
        )
        return Spend.collaborative(coin.outpoint, coin.amount, tree)

    def board(self, sats):
        client, events, deposit = self.client, Events(), self.deposit(sats)
        outputs = [TxOut(sats, self.tree.output_script)]
        too_many_for_a_url = [f"{txid(n)}:0" for n in range(200)]
        stream = client.batch_events([KEY.hex(), deposit.outpoint, *too_many_for_a_url], events.put)
        events.next(said.StreamOpened)
        proof = prove(IntentKind.REGISTER, deposit, outputs)
        intent = client.register_intent(proof, self.terms.digest)
        started = events.next(said.BatchStarted)
        client.ack(intent)
        branch = self.cosign(events, started, outputs)
        commitment = Psbt.from_base64(events.next(said.BatchFinalization).commitment)
        client.submit_forfeits([], signed(*deposit_psbt(commitment, [deposit])))
        assert events.next(said.BatchFinalized).txid == commitment.txid
        stream.close()
        assert self.chain.spender(deposit.outpoint).txid == commitment.txid
        wait_until(lambda: client.vtxos_at(branch.outpoints), "the indexer")
        return Spend.collaborative(branch.outpoints[0], sats, self.tree)

    def cosign(self, events, started, outputs):
        first = {type(event): event for event in (events.next(said.BatchEvent) for _ in range(2))}
        branch = verify_branch(
            Psbt.from_base64(first[said.TreeSigningStarted].commitment).tx,
            [Psbt.from_base64(first[said.TreeTx].psbt)],
            *(KEY, outputs, self.terms.forfeit_key, Delay.from_api(started.lifetime)),
        )
        (step,) = branch.steps
        nonce = musig.Nonce.generate(SECRET, branch.group(step), step.digest)
        self.client.submit_nonces(started.batch, KEY, {step.tx.txid: nonce.public})
        nonces = list(events.next(said.TreeNonces).nonces.values())
        session = musig.Session(branch.group(step), musig.aggregate_nonces(nonces), step.digest)
        partials = {step.tx.txid: session.sign(SECRET, nonce)}
        self.client.submit_tree_signatures(started.batch, KEY, partials)
        branch.signed({step.tx.txid: events.next(said.TreeSignature).signature})
        return branch

    def split(self, coin, parts):
        client, terms = self.client, self.terms
        outputs = [TxOut(coin.amount // parts, self.tree.output_script)] * parts
        transfer = build_transfer([coin], outputs, terms.checkpoint_script)
        submission = (signed(transfer.ark_tx), transfer.checkpoints)
        assert refusal(client.submit_transfer, *submission, "0" * 64) == ArkCode.DIGEST_MISMATCH
        reply = client.submit_transfer(*submission, terms.digest)
        proof = prove(IntentKind.GET_PENDING_TX, coin)
        (pending,) = wait_until(lambda: client.pending_transfers(proof), "the pending transfer")
        assert pending.txid == reply.txid == transfer.txid
        checkpoints = [Psbt.from_base64(text) for text in reply.checkpoints]
        ark_tx = Psbt.from_base64(reply.ark_tx)
        cosigned = accept_cosigned(transfer, ark_tx, checkpoints, [terms.signer])
        client.finalize_transfer(transfer.txid, [signed(each) for each in cosigned.checkpoints])
        return transfer


def refusal(call, *arguments):
    with pytest.raises(OperatorRefused) as caught:
        call(*arguments)
    return caught.value.number


def test_a_coin_is_boarded_split_heard_of_and_traced(user, exposure, monkeypatch):
    monkeypatch.setattr(indexer, "PAGE_SIZES", (2, 3, 4, 6))
    client, script, events = user.client, user.tree.output_script, Events()
    coin = user.board(50_000)
    client.script_events([script], events.put)
    events.next(said.StreamOpened)
    transfer = user.split(coin, 5)
    parts = {transfer.ark_tx.tx.outpoint(vout) for vout in range(5)}
    heard = {}
    while not parts <= heard.keys():
        heard |= {vtxo.outpoint: vtxo.spent for vtxo in events.next(said.ScriptActivity).vtxos}
    assert heard == {coin.outpoint: True} | dict.fromkeys(parts, False)
    assert {vtxo.outpoint: vtxo.spent for vtxo in client.vtxos_on([script])} == heard
    (spent,) = client.vtxos_at([coin.outpoint, *(Outpoint.of(txid(n), 0) for n in range(200))])
    assert (spent.ark_txid, spent.spent_by) == (transfer.txid, transfer.checkpoints[0].txid)
    assert len(client.vtxos_on([script], changed_since=spent.created_at)) == 6
    assert client.vtxos_on([script], changed_since=spent.created_at + 1_000) == ()

    part = Spend.collaborative(min(parts), 10_000, user.tree)
    history = {transfer.txid, transfer.checkpoints[0].txid, coin.outpoint.txid}
    if exposure == "public":
        assert set(client.ancestors(part.outpoint, None, 10)[0]) == history
    else:
        for each in history:
            with pytest.raises(IndexerPrivate):
                client.virtual_txs([each])
    txids, token = client.ancestors(part.outpoint, prove(IntentKind.GET_DATA, part), 10)
    txs = client.virtual_txs(txids, token)
    assert {psbt.finalize().txid for psbt in txs.values()} == history

    # A client that has never seen the terms learns the digest, and then hears the real answer.
    client = ArkadeClient(user.transport)
    assert refusal(client.finalize_transfer, txid(1), transfer.checkpoints) == ArkCode.TX_NOT_FOUND
    deletion = prove(IntentKind.DELETE, part)
    assert refusal(client.delete_intent, deletion) == ArkCode.INVALID_INTENT_PROOF
