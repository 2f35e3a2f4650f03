"""Owners that are bare keys, so that a test can send a delegate anything."""

import json
from dataclasses import replace

from arknode.devnet import wire
from arknode.protocol import schnorr
from arknode.protocol.assets import carrying_output
from arknode.protocol.delegation import DelegateInfo, build_request
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree

HOUR = 3_600


def call(delegate, method, path, body=b""):
    response = delegate.handle(wire.Request(method, path, body=body))
    return response.status, json.loads(response.body)


def post(delegate, request):
    return call(delegate, "POST", "/v1/delegate", json.dumps(request.to_json()).encode())


def standing(delegate, request):
    return call(delegate, "GET", f"/v1/delegate/requests/{request.id}")[1]


def outcome(delegate, request):
    found = standing(delegate, request)
    return found["status"], found["reason"]


class Owner:
    def __init__(self, world, delegate, number=1):
        self.world, self.delegate = world, delegate
        self._secret = number.to_bytes(32, "big")
        self.key, terms = schnorr.xonly_key(self._secret), self.terms()
        self.tree = default_tree(self.key, terms.signer, terms.exit_delay, delegate.key[1:])
        self.script = self.tree.output_script

    def terms(self):
        return self.delegate.process.env.operator.terms()

    def coins(self, *amounts, **options):
        return self.world.operator.grant([TxOut(each, self.script) for each in amounts], **options)

    def request(self, coins, wait=HOUR, operator_fee=0, fee=None, assets=None, **options):
        """To renew the coins as one, after that many seconds."""
        terms = self.terms()
        info = DelegateInfo.from_json(call(self.delegate, "GET", "/v1/delegate/info")[1])
        info = info if fee is None else replace(info, fee=fee)
        paid = info.fee_output(terms.network, terms.signers, terms.dust)
        left = sum(coin.output.amount for coin in coins) - info.fee - operator_fee
        outputs = [*filter(None, [paid]), TxOut(left, self.script)]
        if assets:
            outputs.append(carrying_output({1: assets}, len(outputs) - 1))
        leaf = self.tree.scripts[0]
        spends = [Spend(coin.outpoint, coin.output.amount, self.tree, leaf) for coin in coins]
        when, key = int(self.world.now + wait), self.delegate.key
        unsigned = build_request(
            spends, outputs, key, when, terms.forfeit_script, terms.dust, **options
        )
        return unsigned.signed([self.key], lambda _, digest: schnorr.sign(self._secret, digest))

    def delegates(self, *amounts, **options):
        """Gives the request for some new coins, which the delegate has taken."""
        request = self.request(self.coins(*amounts), **options)
        assert post(self.delegate, request) == (200, {})
        return request

    def unspent(self):
        held = self.world.operator.records.vtxos.values()
        return [vtxo for vtxo in held if vtxo.script == self.script and not vtxo.spent]


def spend_elsewhere(world, request):
    """As far as the indexer shows, the owner has paid the first coin away."""
    vtxos, coin = world.operator.records.vtxos, request.outpoints[0]
    vtxos.put(coin, replace(vtxos[coin], spent=True, spent_by="ab" * 32))


def calls(delegate, ending):
    """How often it has called that route of the operator since its start."""
    asked = delegate.process.transports[0].requests
    return sum(count for path, count in asked.items() if path.endswith(ending))


def failed_batches(world):
    return [batch.failure for batch in world.operator.records.batches.values() if batch.failure]


def convictions(world):
    return sum(map(len, world.operator.records.convictions.values()))
