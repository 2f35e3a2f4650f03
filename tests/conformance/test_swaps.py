"""Lightning swaps, against BOLT 11's examples and the official SDK."""

import json
from dataclasses import replace

import pytest

from arknode.protocol import bolt11, intent, nostr, rfq, schnorr, vhtlc
from arknode.protocol.address import ArkAddress
from arknode.protocol.delay import Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.keys import Account
from arknode.protocol.network import Network
from arknode.protocol.offchain import build_transfer
from arknode.protocol.onchain import Draft
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.solver_card import Card, Market, card_digest
from arknode.protocol.vhtlc import Contract, Path
from tests.conformance import sdk
from tests.conformance.vectors import each, load, unhex
from tests.protocol.spending import consensus_accepts, refusal

BOLT11, CONTRACTS, SPENDS = "swaps/bolt11.json", "swaps/vhtlc.json", "swaps/spends.json"
PREIMAGES, NOSTR = "swaps/preimages.json", "swaps/nostr.json"
SPECIFICATION_SECRET = unhex("e126f68f7eafcc8b74f54d269fe206be715000f94dac067d1c04a8ca3b2db734")


def contract(case):
    return Contract(
        *(sdk.key(CONTRACTS, name) for name in (case["sender"], case["receiver"], "signer")),
        sdk.key(CONTRACTS, case["emulator"]),
        unhex(case["payment_hash"]),
        case["refund_locktime"],
        Delay.from_api(case["delays"][0]),
        Delay.from_api(case["delays"][2]),
        unhex(case["sender_pk_script"]),
        unhex(case["receiver_pk_script"]),
        len(case["leaves"]),
    )


def inputs(case, make):
    """The contract of a spend, and its coins as `make` turns them into inputs."""
    (named,) = each(CONTRACTS, "cases", where=lambda other: other["name"] == case["contract"])
    path, ours = Path(case["leaf"]), contract(named)
    preimage = unhex(named["preimage"]) if path in (Path.CLAIM, Path.EXIT_CLAIM) else None
    coins = [(Outpoint.of(c["txid"], c["vout"]), c["amount"]) for c in case["coins"]]
    return ours, preimage, tuple(make(ours, path, *coin, preimage) for coin in coins)


def sign(key, digest):
    (secret,) = (k["secret"] for k in load(CONTRACTS)["keys"].values() if k["xonly"] == key.hex())
    return schnorr.sign(unhex(secret), digest, bytes(32))


def assert_same(ours, expected):
    theirs = Psbt.from_base64(expected["signed_psbt"])
    assert (ours.txid, ours.tx.hex()) == (expected["txid"], expected["unsigned_tx"])
    signed = ours.signed([sdk.key(CONTRACTS, n) for n in expected["inputs"][0]["signatures"]], sign)
    for mine, other in zip(signed.inputs, theirs.inputs, strict=True):
        assert (mine.leaf, mine.condition) == (other.leaf, other.condition)
        assert set(mine.leaf_signatures) == set(other.leaf_signatures) != set()
    return theirs


@pytest.mark.rule("L1")
def test_valid_invoices_are_read():
    for case in each(BOLT11, "valid"):
        invoice = bolt11.decode(case["invoice"])
        read = {"route_hint_cltv": [list(route) for route in invoice.route_cltvs]}
        for name in case.keys() - {"title", "invoice", *read}:
            value = getattr(invoice, name)
            read[name] = value.hex() if isinstance(value, bytes) else value
        read["features"] = list(invoice.features)
        assert read == {name: case[name] for name in read}, case["title"]


@pytest.mark.rule("L1")
def test_invalid_invoices_are_refused():
    for case in each(BOLT11, "invalid"):
        with pytest.raises(bolt11.InvoiceError):
            bolt11.decode(case["invoice"])


def test_invoices_are_written_as_the_specification_writes_them():
    cases = each(BOLT11, "valid")
    for case in cases[:3]:  # The others order their fields freely, or have some that we drop.
        invoice = bolt11.decode(case["invoice"])
        assert bolt11.encode(invoice, SPECIFICATION_SECRET) == case["invoice"]
    for case in cases:
        invoice = bolt11.decode(case["invoice"])
        again = bolt11.decode(bolt11.encode(invoice, SPECIFICATION_SECRET))
        assert again == replace(invoice, payee=schnorr.public_key(SPECIFICATION_SECRET))


def test_contracts_are_the_sdks():
    for case in each(CONTRACTS, "cases"):
        ours = contract(case)
        leaves = [ours.tree.leaf(script) for script in ours.tree.scripts]
        assert [(leaf.script.hex(), leaf.control_block.hex()) for leaf in leaves] == [
            (leaf["script"], leaf["control_block"]) for leaf in case["leaves"]
        ]
        assert ours.script == unhex(case["pk_script"]) and ours.opens(unhex(case["preimage"]))
        secret = sdk.key(CONTRACTS, case["emulator"], "secret")
        for use, script in (("claim", ours.receiver_script), ("refund", ours.sender_script)):
            assert vhtlc.covenant(script) == unhex(case[f"{use}_covenant"])
            key = schnorr.xonly_key(vhtlc.covenant_secret(secret, script))
            assert key == unhex(case[f"{use}_covenant_key"])


@pytest.mark.rule("L3")
def test_a_quote_gives_the_sdks_contract_with_either_tree():
    for case in each(CONTRACTS, "cases"):
        ours, network = contract(case), Network.BITCOIN if case["hrp"] == "ark" else Network.REGTEST
        scripts, pays = [ours.sender_script, ours.receiver_script], case["direction"] == "pay"
        mine, theirs = scripts if pays else reversed(scripts)
        address = ArkAddress.of(network, ours.operator, mine[2:]).encode()
        user, solver = (sdk.key(CONTRACTS, name) for name in ("user", "solver"))
        request = (
            rfq.PayRequest("id", "", address, user)
            if pays
            else rfq.ReceiveRequest("id", ours.payment_hash, address, user, 1)
        )
        terms = (solver, 0, ours.locktime, ours.payment_hash, case["address"], theirs)
        quote = rfq.Quote("id", request.pair, 1, 1, *terms, case["delays"][2] if pays else None)
        delay = Delay.from_api(case["operator_exit_delay"])
        found = rfq.quoted_contract(request, quote, network, ours.operator, delay, [ours.emulator])
        assert found == ours


def test_claims_and_refunds_are_the_sdks():
    for case in each(SPENDS, "offchain"):
        ours, preimage, spends = inputs(case, Contract.spend)
        script = unhex(load(SPENDS)["checkpoint_tapscript"])
        transfer = build_transfer(spends, [sdk.output(case["output"])], script)
        assert ours.preimage_in(assert_same(transfer.ark_tx, case["ark_tx"])) == preimage
        for checkpoint, expected in zip(transfer.checkpoints, case["checkpoints"], strict=True):
            assert_same(checkpoint, expected)


def test_exits_are_the_sdks_and_valid_under_consensus():
    for case in each(SPENDS, "onchain"):
        ours, preimage, coins = inputs(case, Contract.exit_coin)
        draft = Draft(coins, (sdk.output(case["output"]),))
        tx = draft.finalize([sign(r.key, r.digest) for r in draft.sign_requests()])
        assert (tx.txid, tx.vsize) == (case["txid"], draft.vsize)
        assert [item.hex() for item in tx.inputs[0].witness] == case["witness"]
        assert consensus_accepts(tx, [coin.output for coin in coins])
        assert ours.preimage_in(tx) == preimage


def test_proofs_of_lockups_are_the_sdks():
    for case in each(SPENDS, "intents"):
        *_, spends = inputs(case, Contract.spend)
        proof = intent.build_proof(case["message"], spends, list(map(sdk.output, case["outputs"])))
        signed = assert_same(proof, case["proof"])
        intent.verify_proof(signed, case["message"], [sdk.key(CONTRACTS, "signer")])


def test_preimages_are_the_sdks():
    for case in each(PREIMAGES, "per_key") + each(PREIMAGES, "salted"):
        _, _, coin, _, _, index = case["path"].split("/")
        network = Network.BITCOIN if coin == "0'" else Network.REGTEST
        secret = Account.from_mnemonic(load(PREIMAGES)["mnemonic"], network).secret(int(index))
        preimage = vhtlc.derive_preimage(secret, unhex(case["salt"]) if "salt" in case else None)
        assert (preimage.hex(), sha256(preimage).hex()) == (case["preimage"], case["payment_hash"])


def test_the_card_and_the_messages_are_read():
    given = load(NOSTR)
    assert card_digest(given["card"]) == unhex(given["card_digest"])
    card = Card.parse(json.dumps(given["card"]))
    assert (card.key, card.relays) == (sdk.key(NOSTR, "solver"), ("wss://relay.invalid",))
    assert card.market == Market(30, 500, 500, 50_151, 330, 50_151)
    request, refusal, asking, status = (json.loads(e["plaintext"]) for e in given["events"])
    for message in (request, asking):
        assert rfq.read_request(message).to_json() == message
    assert rfq.read_reply(refusal).to_json() == refusal
    expired = rfq.Status(status["rfq_id"], "expired", 1_800_000_000, None, "invoice expired")
    assert rfq.read_reply(status) == expired


def test_events_of_nostr_tools_are_opened_and_a_changed_one_is_not():
    pytest.importorskip("nostr_sdk")
    for case in each(NOSTR, "events"):
        secret, event = sdk.key(NOSTR, case["to"], "secret"), case["event"]
        opened = nostr.unseal(secret, json.dumps(event))
        assert opened == (sdk.key(NOSTR, case["from"]), case["plaintext"])
        for change in ({"created_at": 1}, {"sig": "11" * 64}, {"id": None}):
            assert refusal(nostr.unseal, secret, json.dumps(event | change)) == "bad_signature"
        assert refusal(nostr.unseal, SPECIFICATION_SECRET, json.dumps(event)) == "bad_signature"
