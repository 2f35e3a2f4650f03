"""Other people's code reads our side of a swap: the official client, and nostr-tools."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from arknode.protocol import bolt11, nostr, rfq, schnorr
from arknode.protocol.vhtlc import DEVNET_EMULATOR_SECRET
from tests.interop.sdk.peer import FOLDER, SdkWallet
from tests.interop.stack.network import get_json
from tests.interop.stack.process import wait_until
from tests.interop.stack.solver import running_solver

pytestmark = pytest.mark.interop


class SwapClient(SdkWallet):
    def use(self, card):
        self._call("use", card=card, emulator=schnorr.public_key(DEVNET_EMULATOR_SECRET).hex())

    def pay(self, text):
        read = bolt11.decode(text)
        facts = {"amountSats": read.sats, "expiresAt": read.expires_at}
        return self._call(
            "pay", invoice={"raw": text, "paymentHash": read.payment_hash.hex(), **facts}
        )

    def invoice(self, sats):
        return self._call("invoice", sats=sats)

    def claim(self):
        return self._call("claim")


@pytest.fixture
def client(tmp_path):
    if not (bundle := os.environ.get("ARKNODE_SWAP_BUNDLE")):
        pytest.skip("the official swap client needs the path of its bundle in ARKNODE_SWAP_BUNDLE")
    program = ("--experimental-websocket", FOLDER / "swap.mjs", bundle)
    with ExitStack() as cleanup:
        client = SwapClient("swap-client", tmp_path, program=program)
        cleanup.callback(client.kill)
        yield client


def receive_then_pay(client, card, call):
    """`call` runs a function on the solver's `Site`."""
    # The client at 0.0.8 derives only the contract of early solvers.
    call(lambda site: setattr(site.solver().terms, "early", True))
    client.use(card)
    made = client.invoice(20_000)
    assert bolt11.decode(made["invoice"]).sats == 20_061
    assert call(lambda site: site.lightning.pay(made["invoice"])).state == "held"
    assert client.claim()["amount"] == 20_000

    def receipt(invoice):
        return call(lambda site: site.lightning.payment(invoice)).preimage

    assert (
        wait_until(lambda: receipt(made["invoice"]), "the payer's receipt").hex()
        == made["preimage"]
    )
    client.wait_for_vtxos(20_000)

    invoice = call(lambda site: site.lightning.invoice(5_000))
    status = client.pay(invoice)
    assert (status["state"], status["profile"]["preimage"]) == ("settled", receipt(invoice).hex())
    client.wait_for_vtxos(14_984)

    call(lambda site: site.solver().faults.set(["unroutable"]))
    assert client.pay(call(lambda site: site.lightning.invoice(5_000)))["state"] == "refunded"
    client.wait_for_vtxos(5_016, 9_968)


@pytest.mark.parametrize("transport", ["http", "nostr"])
def test_the_official_client_receives_pays_and_is_refunded(client, devnet, transport):
    client.connect(devnet)
    card = get_json(devnet.operator_url, "/solver", {"transport": transport})
    receive_then_pay(client, card, lambda use: devnet.server.call(lambda net: use(net.site)))


def test_it_does_the_same_with_our_solver_on_arkd(client, sdk_wallet, arkd):
    client.connect(arkd)
    with running_solver(arkd) as solver:
        backer = sdk_wallet(arkd)
        arkd.fund(backer.boarding_address(), 100_000)
        arkd.mine()
        backer.board()
        arkd.mine()
        backer.wait_for_vtxos(100_000)
        backer.send(solver.address, 100_000)
        receive_then_pay(client, get_json(solver.url, "/solver", {}), solver.call)


@pytest.mark.parametrize("invoice", ["", "é" * 17, "x" * 2_048])
def test_nostr_tools_opens_our_events_and_we_open_its(sdk_installed, invoice):
    ours, theirs = os.urandom(32), os.urandom(32)
    text = json.dumps(
        rfq.PayRequest("ab" * 32, invoice, "", bytes(32)).to_json(), ensure_ascii=False
    )
    event = json.loads(nostr.seal(ours, schnorr.xonly_key(theirs), text))
    assert (event["kind"], event["tags"]) == (24859, [["p", schnorr.xonly_key(theirs).hex()]])
    given = json.dumps({"secret": theirs.hex(), "event": event}).encode()
    read = json.loads(subprocess.check_output(["node", FOLDER / "nostr.mjs"], input=given))
    assert (read["valid"], read["text"]) == (True, text)
    assert nostr.unseal(ours, json.dumps(read["answer"])) == (schnorr.xonly_key(theirs), text)
