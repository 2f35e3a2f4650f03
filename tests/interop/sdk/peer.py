"""A wallet of the official TypeScript SDK, in a Node process of its own."""

import json
import os
import select
import shutil
from pathlib import Path

from embit import bip39

from tests.interop.stack.process import Process, wait_until

FOLDER = Path(__file__).parent
PACKAGES = ("@arkade-os/sdk", "nostr-tools")
REPLY_SECONDS = 120


class SdkError(Exception):
    """The SDK threw."""


def why_unavailable():
    if not shutil.which("node"):
        return "the official SDK needs Node, which is not on the PATH"
    if not all((FOLDER / "node_modules" / name).is_dir() for name in PACKAGES):
        return "the official SDK is not installed: run `npm install` in tests/interop/sdk"
    return None


class SdkWallet:
    """Calls block. To share a batch, call each wallet from a thread of its own."""

    def __init__(self, name, folder, mnemonic=None, program=(FOLDER / "peer.mjs",)):
        self.mnemonic = mnemonic or bip39.mnemonic_from_bytes(os.urandom(16))
        self._process = Process(name, ["node", *program], folder, piped=True)

    def connect(self, network, **options):
        """The options are `delegateUrl` and `walletMode`."""
        urls = {"operatorUrl": network.operator_url, "esploraUrl": network.esplora_url}
        self._call("create", mnemonic=self.mnemonic, **urls, **options)

    def address(self):
        return self._call("address")

    def boarding_address(self):
        return self._call("boardingAddress")

    def balance(self):
        """The SDK's own balance: `available`, `settled`, `preconfirmed`, `boarding` and so on."""
        return self._call("balance")

    def vtxos(self):
        """Unspent VTXOs, each with `txid`, `vout`, `value`, `script` and `state`."""
        return self._call("vtxos")

    def wait_for_vtxos(self, *values):
        """The VTXOs, once they have exactly these values: the indexer lags behind the operator."""

        def arrived():
            vtxos = self.vtxos()
            return sorted(vtxo["value"] for vtxo in vtxos) == sorted(values) and [vtxos]

        return wait_until(arrived, f"{self._process.name} to hold {values}", timeout=30)[0]

    def board(self):
        """Turn all deposits into one VTXO, and return the commitment txid."""
        return self._call("board")

    def settle(self, outputs=None):
        """Spend all VTXOs in a batch, to (address, sats) pairs or else back to this wallet."""
        return self._call("settle", outputs=outputs)

    def send(self, address, sats, finalize=True):
        """Pay offchain. Without `finalize`, the SDK fails after submitting, with `SdkError`."""
        return self._call("send", address=address, sats=sats, finalize=finalize)

    def offboard(self, address, sats=None):
        """Leave with `sats`, or with everything. Fees come out of the amount."""
        return self._call("offboard", address=address, sats=sats)

    def delegate(self, seconds=None):
        """Ask to have all VTXOs renewed that soon, or when the SDK likes. Returns their count."""
        return self._call("delegate", seconds=seconds)

    def issue(self, units, **metadata):
        """Issue an asset to this wallet, and return its id."""
        return self._call("issue", units=str(units), metadata=metadata)

    def send_asset(self, address, asset, units, sats=330):
        return self._call("sendAsset", address=address, assetId=asset, units=str(units), sats=sats)

    def assets(self):
        return {asset: int(units) for asset, units in self._call("assets")}

    def finalize_pending(self):
        """Finish payments that were submitted but not finalized, and return their txids."""
        return self._call("finalizePending")["finalized"]

    def kill(self):
        self._process.kill()

    def _call(self, command, **arguments):
        child = self._process.child
        print(json.dumps({"command": command, **arguments}), file=child.stdin, flush=True)
        if not select.select([child.stdout], [], [], REPLY_SECONDS)[0]:
            self.kill()  # Its late reply would be taken for the next call's.
            raise TimeoutError(f"the SDK did not finish {command} in {REPLY_SECONDS} s")
        line = child.stdout.readline()
        if not line:
            raise RuntimeError(f"{self._process.name} exited during {command}")
        reply = json.loads(line)
        if "error" in reply:
            raise SdkError(reply["error"])
        return reply["result"]
