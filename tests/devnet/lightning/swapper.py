"""A user of swaps, on the protocol layer alone."""

import json
from dataclasses import replace

from arknode.devnet.wire import Request
from arknode.protocol import bolt11, rfq
from arknode.protocol.address import ArkAddress
from arknode.protocol.delay import Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.protocol.vhtlc import Path

PREIMAGE = bytes(range(32))


def address(client):
    return ArkAddress.of(Network.REGTEST, client.signer, client.tree.output_key).encode()


def paying(client, invoice, name="pay"):
    return rfq.PayRequest(sha256(name.encode()).hex(), invoice, address(client), client.key[1:])


def receiving(client, sats, side="to"):
    return rfq.ReceiveRequest(
        "ab" * 32, sha256(PREIMAGE), address(client), client.key[1:], sats, side
    )


def ask(devnet, message):
    reply = devnet.handle(Request("POST", "/solver/v1/swap", body=json.dumps(message).encode()))
    return rfq.read_reply(json.loads(reply.body))


def run(devnet, seconds=0):
    """Tick only when it says so, as the simulator does."""
    end = devnet.clock.now() + seconds
    while (due := devnet.next_deadline()) is not None and due <= end:
        devnet.clock.advance(max(0, due - devnet.clock.now()))
        devnet.tick()
    devnet.clock.advance(end - devnet.clock.now())


class Swap:
    def __init__(self, client, request):
        self.client, self.devnet, self.request = client, client.devnet, request
        self.quote = ask(self.devnet, request.to_json())
        delay = Delay.from_api(int(client.info["unilateralExitDelay"]))
        terms = (Network.REGTEST, client.signer[1:], delay)
        self.contract = rfq.quoted_contract(request, self.quote, *terms)

    @property
    def status(self):
        reply = self.devnet.handle(Request("GET", f"/solver/v1/rfq/{self.request.rfq_id}"))
        return rfq.read_reply(json.loads(reply.body))

    @property
    def invoice(self):
        return bolt11.decode(self.quote.invoice)

    def fund(self, sats=None):
        sats = sats or self.quote.from_amount
        transfer = self.client.transfer(
            self.client.granted(sats), [TxOut(sats, self.contract.script)]
        )
        self.client.finalize(transfer, self.client.submit(transfer))
        run(self.devnet)

    def spends(self, path, preimage=None):
        script = self.contract.script.hex()
        found = self.client.get("/v1/indexer/vtxos", scripts=script, renewableOnly="true")["vtxos"]
        return [
            self.contract.spend(path, Outpoint.of(**v["outpoint"]), int(v["amount"]), preimage)
            for v in found
        ]

    def taking(self, path, preimage=None):
        spends = self.spends(path, preimage)
        return self.client.transfer(spends, [self.client.output(sum(s.amount for s in spends))])

    def take(self, path, preimage=None):
        transfer = self.taking(path, preimage)
        self.client.finalize(transfer, self.client.submit(transfer))
        run(self.devnet)

    def claim(self):
        self.take(Path.CLAIM, PREIMAGE)


def without_condition(psbt, index=0):
    return psbt.with_inputs({index: replace(psbt.inputs[index], condition=None)})
