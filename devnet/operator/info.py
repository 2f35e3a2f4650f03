"""The published terms, and the headers by which a client shows that it knows them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping

from arknode.devnet.operator.context import Context, Routes, Service
from arknode.devnet.operator.errors import Code
from arknode.devnet.operator.fields import Json
from arknode.devnet.operator.settings import parse_version
from arknode.protocol.address import onchain_address
from arknode.protocol.encoding import sha256
from arknode.protocol.network import Network

VERSION = "v0.9.15"  # The arkd release whose behaviour this follows.


class Info(Service):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._made_for: object = None
        self._info: Json = {}
        self.extensions: Callable[[], Json] = dict
        """What is served beyond arkd's API. It may hold quotes, so the digest leaves it out."""

    def routes(self) -> Routes:
        return {"GET /v1/info": lambda call: self._advertised()}

    def _advertised(self) -> Json:
        """A map of strings is the one place where arkd's schema leaves room for more."""
        status = {name: json.dumps(terms) for name, terms in self.extensions().items()}
        return self.current() | {"serviceStatus": status, "scheduledSession": self._next_session()}

    def _next_session(self) -> Json | None:
        """Outside the digest, as in arkd, which also counts the period in minutes and no fees."""
        settings = self.context.settings
        if settings.schedule is None:
            return None
        opens, closes = settings.schedule.window(self.context.now())
        programs = ("offchainInput", "offchainOutput", "onchainInput", "onchainOutput")
        return {
            "nextStartTime": str(opens),
            "nextEndTime": str(closes),
            "period": str(settings.schedule.period // 60),
            "duration": str(settings.session_seconds),
            "fees": {"intentFee": dict.fromkeys(programs, ""), "txFeeRate": "0"},
        }

    def current(self) -> Json:
        state = (self.context.settings, self.context.keys.signers, self.context.keys.forfeit_script)
        if state != self._made_for:
            terms = self._terms()
            digest = sha256(json.dumps(terms).encode()).hex()
            self._made_for, self._info = state, terms | {"digest": digest}
        return self._info

    def check_headers(self, path: str, headers: Mapping[str, str]) -> None:
        if not path.startswith("/v1/") or path.startswith(("/v1/indexer/", "/v1/admin/")):
            return
        settings = self.context.settings
        stated = headers.get("x-build-version", "")
        version, least = parse_version(stated), parse_version(settings.min_version) or ()
        if settings.require_version if version is None else version < least:
            raise Code.BUILD_VERSION_TOO_OLD(
                f"server requires build version header >= {settings.min_version}",
                client_version=stated,
                min_version=settings.min_version,
            )
        digest = headers.get("x-digest", "")
        if path != "/v1/info" and (digest or settings.require_digest):
            expected = self.current()["digest"]
            if digest != expected:
                raise Code.DIGEST_MISMATCH(
                    "invalid digest header", expected_digest=expected, got_digest=digest
                )

    def _terms(self) -> Json:
        settings, keys = self.context.settings, self.context.keys
        return {
            "version": VERSION,
            "signerPubkey": keys.signer.hex(),
            "forfeitPubkey": keys.forfeit.hex(),
            "forfeitAddress": onchain_address(keys.forfeit_script, Network.REGTEST),
            "checkpointTapscript": self.context.checkpoint_script.hex(),
            "network": Network.REGTEST.value,
            "sessionDuration": str(settings.session_seconds),
            "unilateralExitDelay": str(settings.exit_delay),
            "boardingExitDelay": str(settings.boarding_delay),
            "utxoMinAmount": str(settings.utxo_min_amount),
            "utxoMaxAmount": str(settings.utxo_max_amount),
            "vtxoMinAmount": str(settings.vtxo_min_amount),
            "vtxoMaxAmount": str(settings.vtxo_max_amount),
            "dust": str(settings.dust),
            "fees": {
                "intentFee": {
                    "offchainInput": settings.fees.offchain_input,
                    "offchainOutput": settings.fees.offchain_output,
                    "onchainInput": settings.fees.onchain_input,
                    "onchainOutput": settings.fees.onchain_output,
                },
                "txFeeRate": "0",
            },
            "scheduledSession": None,
            "deprecatedSigners": [
                {"pubkey": key.hex(), "cutoffDate": str(cutoff)}
                for key, cutoff in keys.deprecated.items()
            ],
            "serviceStatus": {},
            "maxTxWeight": str(settings.max_tx_weight),
            "maxOpReturnOutputs": str(settings.max_op_return_outputs),
        }
