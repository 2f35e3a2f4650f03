"""The real operator: arkd and arkd-wallet over bitcoind."""

import os
import time
from contextlib import ExitStack, contextmanager

from tests.interop.nbxplorer.app import nbxplorer_app
from tests.interop.stack.bitcoind import running_bitcoind
from tests.interop.stack.esplora import esplora_app
from tests.interop.stack.faucet import Faucet
from tests.interop.stack.index import ChainIndex
from tests.interop.stack.network import Network
from tests.interop.stack.process import (
    LOOPBACK,
    Process,
    free_ports,
    http_client,
    loopback_url,
    serving,
)

PASSWORD = "regtest"

# arkd locks a coin for a minute once a batch selects it, even if that batch fails.
OPERATOR_COINS = [10**8] * 12

# Delays count seconds, since arkd takes a block for one second when it checks expiry.
SETTINGS = {
    "ARKD_DB_TYPE": "sqlite",
    "ARKD_EVENT_DB_TYPE": "badger",
    "ARKD_LIVE_STORE_TYPE": "inmemory",
    "ARKD_NO_MACAROONS": "true",
    "ARKD_NO_TLS": "true",
    "ARKD_LOG_LEVEL": "5",
    "ARKD_SESSION_DURATION": "10",
    "ARKD_VTXO_TREE_EXPIRY": "604672",
    "ARKD_UNILATERAL_EXIT_DELAY": "86528",
    "ARKD_PUBLIC_UNILATERAL_EXIT_DELAY": "86528",
    "ARKD_CHECKPOINT_EXIT_DELAY": "86528",
    "ARKD_BOARDING_EXIT_DELAY": "7776256",
}


@contextmanager
def running_arkd(bitcoind_binary, arkd_binary, wallet_binary, folder, settings):
    """Start everything in `folder`. `settings` adds to or replaces arkd's ARKD_* variables."""
    with ExitStack() as cleanup:
        bitcoind = cleanup.enter_context(running_bitcoind(bitcoind_binary, folder))
        network = ArkdNetwork(bitcoind, arkd_binary, folder, cleanup)
        network.start(wallet_binary, settings)
        yield network


class ArkdNetwork(Network):
    """Beyond `Network`: `bitcoind` (`url`, `cookie`, `call`), `admin` and `restart_operator`.

    arkd and arkd-wallet have no setting for the address they bind: they listen on every
    interface, without authentication, for as long as a test runs.
    """

    def __init__(self, bitcoind, binary, folder, cleanup):
        self.bitcoind = bitcoind
        self._binary = binary
        self._folder = folder
        self._cleanup = cleanup
        self._faucet = Faucet(bitcoind)
        index = ChainIndex(bitcoind)
        self.esplora_url = cleanup.enter_context(serving(esplora_app(bitcoind, index)))
        self._nbxplorer_url = cleanup.enter_context(serving(nbxplorer_app(bitcoind, index)))
        port, admin_port, self._wallet_port = free_ports(3)
        self.operator_url = loopback_url(port)
        self._public = cleanup.enter_context(http_client(self.operator_url))
        self._admin = cleanup.enter_context(http_client(loopback_url(admin_port) + "/v1/admin"))
        self._env = SETTINGS | {
            "ARKD_DATADIR": str(folder / "arkd"),
            "ARKD_PORT": str(port),
            "ARKD_ADMIN_PORT": str(admin_port),
            "ARKD_WALLET_ADDR": f"{LOOPBACK}:{self._wallet_port}",
            # Both default to public hosts.
            "ARKD_ESPLORA_URL": self.esplora_url,
            "ARKD_ARKADE_EXPLORER_URL": self.esplora_url,
        }

    def start(self, wallet_binary, settings):
        self._env |= {name: str(value) for name, value in settings.items()}
        self._wallet_binary = wallet_binary
        self._env["ARKD_WALLET_SIGNER_KEY"] = os.urandom(32).hex()
        self._start_wallet()
        self._start_arkd()
        seed = self.admin("/wallet/seed")["seed"]
        self.admin("/wallet/create", {"seed": seed, "password": PASSWORD})
        self._unlock()
        address = self.admin("/wallet/address")["address"]
        for sats in OPERATOR_COINS:
            self.fund(address, sats)
        self.mine()

    def fund(self, address, sats):
        return self._faucet.pay(address, sats)

    def mine(self, blocks=1):
        self.bitcoind.mine(blocks)

    def set_intent_fees(
        self,
        *,
        offchain_input="0.0",
        onchain_input="0.0",
        offchain_output="0.0",
        onchain_output="0.0",
    ):
        fees = {
            "offchainInputFee": offchain_input,
            "onchainInputFee": onchain_input,
            "offchainOutputFee": offchain_output,
            "onchainOutputFee": onchain_output,
        }
        self.admin("/intentFees", {"fees": fees})

    def note(self, sats):
        return self.admin("/note", {"amount": sats, "quantity": 1})["notes"][0]

    def gather(self, intents):
        self.admin("/settings", {"settings": {"roundMinParticipantsCount": intents}})

    def admin(self, path, body=None):
        """Call `/v1/admin` + `path`: a POST if there is a body, otherwise a GET."""
        response = self._admin.request("GET" if body is None else "POST", path, json=body)
        if response.is_error:
            raise RuntimeError(f"arkd refused {path}: {response.text}")
        return response.json()

    def rotate_signer(self, cutoff):
        old = self._env["ARKD_WALLET_SIGNER_KEY"]
        self._env["ARKD_WALLET_DEPRECATED_SIGNER_KEYS"] = f"{old}:{cutoff}"
        self._env["ARKD_WALLET_SIGNER_KEY"] = os.urandom(32).hex()
        self._wallet.kill()
        self._start_wallet()
        self.restart_operator()

    def stop_operator(self):
        self._arkd.kill()

    def skip_time(self, seconds):
        """Move the chain's median time. arkd keeps the real time, so stop it first."""
        self.bitcoind.call("setmocktime", int(time.time()) + seconds)
        self.mine(6)

    def restart_operator(self):
        """Kill arkd and start it again at the same URL. Its intent queue is lost.

        Terms stay as they were: arkd reads them from the environment at its first start only.
        Change them with `admin("/settings", {"settings": {...}})`.
        """
        self._arkd.kill()
        self._start_arkd()
        self._unlock()

    def _spawn(self, name, binary, env):
        process = Process(name, [binary], self._folder, env)
        self._cleanup.callback(process.kill)
        return process

    def _start_wallet(self):
        env = {
            "ARKD_WALLET_NETWORK": "regtest",
            "ARKD_WALLET_DATADIR": str(self._folder / "arkd-wallet"),
            "ARKD_WALLET_PORT": str(self._wallet_port),
            "ARKD_WALLET_NBXPLORER_URL": self._nbxplorer_url,
        }
        wallet = self._wallet = self._spawn("arkd-wallet", self._wallet_binary, env | self._env)
        with http_client(loopback_url(self._wallet_port)) as http:
            wallet.wait_for(lambda: http.get("/healthz"), "arkd-wallet's port")

    def _start_arkd(self):
        self._arkd = self._spawn("arkd", self._binary, self._env)
        self._arkd.wait_for(lambda: self._admin.get("/wallet/status").is_success, "arkd's port")

    def _unlock(self):
        self.admin("/wallet/unlock", {"password": PASSWORD})
        self._arkd.wait_for(lambda: self._public.get("/v1/info").is_success, "arkd to be ready")
