"""A solver's coins and transactions, through nothing but an operator's and an explorer's API."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator.info import VERSION
from arknode.devnet.wire import Request, Response, Stream
from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.delay import Delay
from arknode.protocol.intent import IntentKind, IntentMessage, build_proof
from arknode.protocol.network import Network
from arknode.protocol.offchain import Transfer, accept_cosigned, build_transfer
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.taproot import TapTree
from arknode.protocol.tx import Tx, TxOut
from arknode.protocol.vtxo_script import default_tree

Handle = Callable[[Request], Response | Stream]
"""Answers for the operator, and for its Esplora under /esplora."""

_HEADERS = {"content-type": "application/json", "x-build-version": VERSION.removeprefix("v")}
_LEAST_LIFE = 6 * 3_600
_MAX_DEPTH = 16
_STOCK = 1_000_000
_REFILL_PAUSE = 60


class Declined(DevnetError):
    """The server understood the request, and said no."""


@dataclass(frozen=True, slots=True)
class Coin:
    outpoint: Outpoint
    amount: int
    expires_at: int
    depth: int
    spent: bool
    unrolled: bool
    live: bool
    """It can be spent off chain."""
    spenders: tuple[str, ...]


class Wallet:
    """`refill` has somebody give it a coin. Without it, its owner pays `address` in advance."""

    def __init__(
        self,
        secret: bytes,
        handle: Handle,
        now: Callable[[], float],
        refill: Callable[[TxOut], object] | None = None,
    ) -> None:
        self.key, self._secret = schnorr.xonly_key(secret), secret
        self._handle, self._now, self._refill = handle, now, refill
        self._info: dict[str, Any] = {}
        self._next_refill = 0.0

    def read_terms(self) -> None:
        self._info = self._call("GET", "/v1/info")

    @property
    def operator(self) -> bytes:
        return schnorr.xonly(bytes.fromhex(self._term("signerPubkey")))

    @property
    def exit_delay(self) -> Delay:
        return Delay.from_api(int(self._term("unilateralExitDelay")))

    @property
    def network(self) -> Network:
        return Network.parse(self._term("network"))

    @property
    def dust(self) -> int:
        return int(self._term("dust"))

    @property
    def tree(self) -> TapTree:
        return default_tree(self.key, self.operator, self.exit_delay)

    @property
    def address(self) -> str:
        return ArkAddress.of(self.network, self.operator, self.tree.output_key).encode()

    def coins(self, script: bytes) -> list[Coin]:
        listed = self._call("GET", "/v1/indexer/vtxos", query=(("scripts", script.hex()),))
        return [self._coin(entry) for entry in listed.get("vtxos") or ()]

    def spenders(self, coin: Coin) -> Iterator[Psbt | Tx]:
        """Whatever spends it, off chain or on."""
        if coin.spenders:
            found = self._call("GET", f"/v1/indexer/virtualTx/{','.join(coin.spenders)}")
            yield from map(Psbt.from_base64, found.get("txs") or ())
        if coin.unrolled:
            at = coin.outpoint
            if txid := self._call("GET", f"/esplora/tx/{at.txid}/outspend/{at.vout}").get("txid"):
                yield Tx.parse(bytes.fromhex(self._send("GET", f"/esplora/tx/{txid}/hex").decode()))

    def paying(self, output: TxOut) -> Transfer:
        """A payment from its own coins."""
        self.read_terms()
        coin = self._stock(output.amount)
        # A refill mines, which makes the devnet tick again, and an indexer may be slow to show it.
        if coin is None and self._refill is not None and self._now() >= self._next_refill:
            self._next_refill = self._now() + _REFILL_PAUSE
            self._refill(TxOut(output.amount + _STOCK, self.tree.output_script))
            coin = self._stock(output.amount)
        if coin is None:
            raise DevnetError(f"the solver has no coin that covers {output.amount} sats")
        self._next_refill = 0.0
        change = TxOut(coin.amount - output.amount, self.tree.output_script)
        spend = Spend.collaborative(coin.outpoint, coin.amount, self.tree)
        return self.spending([spend], [output, change])

    def spending(self, spends: Sequence[Spend], outputs: Sequence[TxOut]) -> Transfer:
        self.read_terms()
        return build_transfer(spends, outputs, bytes.fromhex(self._term("checkpointTapscript")))

    def send(self, transfer: Transfer, more: Sequence[bytes] = (), finalize: bool = True) -> None:
        """Sign with its key and `more` secrets. After a failure, a second call takes it up."""
        secrets = {schnorr.xonly_key(secret): secret for secret in (self._secret, *more)}

        def signed(psbt: Psbt) -> str:
            def sign(key: bytes, digest: bytes) -> bytes:
                return schnorr.sign(secrets[key], digest, bytes(32))

            return psbt.signed(secrets, sign).to_base64()

        self.read_terms()
        unsigned = [checkpoint.to_base64() for checkpoint in transfer.checkpoints]
        body = {"signedArkTx": signed(transfer.ark_tx), "checkpointTxs": unsigned}
        try:
            reply = self._call("POST", "/v1/tx/submit", body)
        except Declined:
            message = IntentMessage(IntentKind.GET_PENDING_TX).encode()
            proof = build_proof(
                message, [Spend.from_psbt(each, 0) for each in transfer.checkpoints]
            )
            intent = {"intent": {"message": message, "proof": signed(proof)}}
            pending = self._call("POST", "/v1/tx/pending", intent).get("pendingTxs") or ()
            reply = next((each for each in pending if each["arkTxid"] == transfer.txid), {})
            if not reply:
                raise
        if not finalize:
            raise DevnetError(f"{transfer.txid} is left pending")
        theirs = [Psbt.from_base64(text) for text in reply["signedCheckpointTxs"]]
        former = (bytes.fromhex(old["pubkey"]) for old in self._info.get("deprecatedSigners") or ())
        ark_tx = Psbt.from_base64(reply["finalArkTx"])
        cosigned = accept_cosigned(transfer, ark_tx, theirs, [self.operator, *former])
        final = [signed(checkpoint) for checkpoint in cosigned.checkpoints]
        self._call(
            "POST", "/v1/tx/finalize", {"arkTxid": transfer.txid, "finalCheckpointTxs": final}
        )

    def _stock(self, amount: int) -> Coin | None:
        """A lockup inherits the expiry and the ancestry of the coin that funds it."""
        usable = [
            coin
            for coin in self.coins(self.tree.output_script)
            if coin.live and coin.amount >= amount + self.dust
        ]
        soon = self._now() + _LEAST_LIFE
        good = [coin for coin in usable if coin.expires_at > soon and coin.depth < _MAX_DEPTH]
        fresh = [coin for coin in usable if coin.depth == 0 or self._refill is None]
        return max(good or fresh, key=lambda coin: coin.expires_at, default=None)

    def _coin(self, entry: dict[str, Any]) -> Coin:
        at, expires_at = entry["outpoint"], int(entry["expiresAt"])
        spent, unrolled = bool(entry.get("isSpent")), bool(entry.get("isUnrolled"))
        return Coin(
            Outpoint.of(at["txid"], at.get("vout", 0)),
            int(entry["amount"]),
            expires_at,
            int(entry.get("depth", 0)),
            spent,
            unrolled,
            not (spent or unrolled or entry.get("isSwept")) and self._now() < expires_at,
            tuple(filter(None, (entry.get("arkTxid"), entry.get("spentBy")))),
        )

    def _term(self, name: str) -> str:
        if not self._info:
            self.read_terms()
        return str(self._info[name])

    def _call(self, method: str, path: str, body: object = None, **more: Any) -> dict[str, Any]:
        data = b"" if body is None else json.dumps(body).encode()
        return dict(json.loads(self._send(method, path, body=data, **more)))

    def _send(self, method: str, path: str, **more: Any) -> bytes:
        headers = _HEADERS if path == "/v1/info" else {**_HEADERS, "x-digest": self._term("digest")}
        answer = self._handle(Request(method, path, headers=headers, client="solver", **more))
        assert isinstance(answer, Response)
        if answer.status != 200:
            kind = DevnetError if answer.status in (429, 502, 503, 504) else Declined
            raise kind(f"{path} answered {answer.status}: {answer.body[:200]!r}")
        return answer.body
