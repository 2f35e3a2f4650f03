"""What a scenario may ask of a network, whichever operator runs it."""

from abc import ABC, abstractmethod

from tests.interop.stack.process import http_client, wait_until


class Network(ABC):
    """An operator and its chain on loopback, with a funded operator wallet."""

    operator_url: str
    esplora_url: str

    @abstractmethod
    def fund(self, address, sats):
        """Pay an onchain address and return the txid. The payment confirms at the next `mine`."""

    @abstractmethod
    def mine(self, blocks=1):
        """Confirm what is in the mempool."""

    @abstractmethod
    def set_intent_fees(
        self,
        *,
        offchain_input="0.0",
        onchain_input="0.0",
        offchain_output="0.0",
        onchain_output="0.0",
    ):
        """Replace the four CEL programs that price an intent."""

    @abstractmethod
    def gather(self, intents):
        """Start no batch before that many intents wait."""

    @abstractmethod
    def rotate_signer(self, cutoff):
        """Take a new signer key, and honour the old one until that Unix second."""

    def operator(self, path, **query):
        """GET a JSON reply from the operator."""
        return get_json(self.operator_url, path, query)

    def esplora(self, path):
        return get_json(self.esplora_url, path, {})

    def has_transaction(self, txid):
        with http_client(self.esplora_url) as http:
            return http.get(f"/tx/{txid}").is_success

    def wait_for_spend(self, vtxo):
        """The indexer's record of a VTXO (a mapping with `txid` and `vout`), once it is spent."""

        def spent():
            reply = self.operator("/v1/indexer/vtxos", outpoints="{txid}:{vout}".format(**vtxo))
            return next((record for record in reply["vtxos"] if record["isSpent"]), None)

        return wait_until(spent, "the indexer to show a spend", timeout=30)

    def onchain_balance(self, address):
        """Confirmed sats at an address."""
        coins = self.esplora(f"/address/{address}/utxo")
        return sum(coin["value"] for coin in coins if coin["status"]["confirmed"])


def get_json(base_url, path, query):
    with http_client(base_url) as http:
        return http.get(path, params=query).raise_for_status().json()
