"""The development operator, set up as the real one is in these tests."""

from contextlib import contextmanager

from arknode.devnet.operator import Settings
from arknode.devnet.server import serve_in_background
from arknode.protocol import network as networks
from arknode.protocol.address import onchain_script
from arknode.protocol.fees import FeePrograms
from tests.interop.stack.network import Network


@contextmanager
def running_devnet(arkd_settings, **traits):
    settings = Settings(
        session_seconds=4,
        empty_leaves=True,
        indexer=arkd_settings.get("ARKD_INDEXER_EXPOSURE", "public"),
        offboard=False,
    )
    with serve_in_background(clock="wall", settings=settings, auto_mine=False, **traits) as server:
        server.call(lambda devnet: setattr(devnet.operator.faults, "shuffled_pages", True))
        yield DevNetwork(server)


class DevNetwork(Network):
    def __init__(self, server):
        self.server = server
        self.operator_url, self.esplora_url = server.url, server.esplora_url

    def fund(self, address, sats):
        script = onchain_script(address, networks.Network.REGTEST)
        return self.server.call(lambda devnet: devnet.chain.fund(script, sats)).txid

    def mine(self, blocks=1):
        self.server.call(lambda devnet: devnet.chain.mine(blocks))

    def set_intent_fees(self, **programs):
        self._configure(fees=FeePrograms(**programs))

    def note(self, sats):
        return self.server.call(lambda devnet: devnet.operator.note(sats))

    def gather(self, intents):
        self._configure(min_intents=intents)

    def rotate_signer(self, cutoff):
        self.server.call(lambda devnet: devnet.operator.rotate_signer(cutoff))

    def _configure(self, **changes):
        self.server.call(lambda devnet: devnet.operator.configure(**changes))
