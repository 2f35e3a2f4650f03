"""The operator's JSON as typed values. Pure functions that raise only `ProtocolError`."""

from __future__ import annotations

import re
from dataclasses import replace

from arknode.adapters.fields import MAX_ITEMS, MAX_UINT32, Value, one_line
from arknode.messages.operator import (
    BatchEvent,
    BatchFailed,
    BatchFinalization,
    BatchFinalized,
    BatchStarted,
    Cosigned,
    DeprecatedSigner,
    IndexedVtxo,
    Schedule,
    Terms,
    TreeNonces,
    TreeSignature,
    TreeSigningStarted,
    TreeTx,
)
from arknode.protocol import schnorr
from arknode.protocol.address import onchain_script
from arknode.protocol.assets import MAX_ASSET_AMOUNT, parse_asset_id
from arknode.protocol.delay import DAY, Delay
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.psbt import MAX_PSBT_BYTES, Psbt
from arknode.protocol.tx import MAX_MONEY

_MAX_BASE64 = (MAX_PSBT_BYTES + 2) // 3 * 4
_MAX_CHAIN_PAGE = 5 * MAX_ITEMS  # arkd fixes the page at this size for a request with a proof.
_COMMITMENT = "INDEXER_CHAINED_TX_TYPE_COMMITMENT"
_DEFAULT_MAX_WEIGHT = 40_000
_PATH_SEGMENT = re.compile(r"[A-Za-z0-9_-]+")


def terms(info: Value) -> Terms:
    network = Network.parse(info["network"].word())
    dust = info["dust"].integer(1, MAX_MONEY)
    return Terms(
        network=network,
        signer=_xonly(info["signerPubkey"]),
        forfeit_key=_xonly(info["forfeitPubkey"]),
        forfeit_script=onchain_script(info["forfeitAddress"].word(), network),
        checkpoint_script=info["checkpointTapscript"].hex(),
        exit_delay=Delay.from_api(info["unilateralExitDelay"].integer(1)),
        boarding_delay=Delay.from_api(info["boardingExitDelay"].integer(1)),
        session_seconds=info["sessionDuration"].integer(1, DAY),
        dust=dust,
        min_vtxo=_minimum(info["vtxoMinAmount"], dust),
        max_vtxo=_maximum(info["vtxoMaxAmount"]),
        min_utxo=_minimum(info["utxoMinAmount"], dust),
        max_utxo=_maximum(info["utxoMaxAmount"]),
        max_weight=info["maxTxWeight"].or_(0).integer() or _DEFAULT_MAX_WEIGHT,
        fees=_fees(info["fees"].or_({})["intentFee"].or_({})),
        deprecated=tuple(
            DeprecatedSigner(_xonly(old["pubkey"]), old["cutoffDate"].or_(0).integer())
            for old in _list(info["deprecatedSigners"])
        ),
        digest=digest(info),
        version=one_line(info["version"].or_("").text(), 64),
        schedule=_schedule(info["scheduledSession"].or_({})),
    )


def _schedule(session: Value) -> Schedule | None:
    """arkd gives the period in minutes, and the rest in seconds."""
    start, end = (session[name].or_(0).integer() for name in ("nextStartTime", "nextEndTime"))
    period = 60 * session["period"].or_(0).integer(0, MAX_UINT32)
    if not (period and 0 < start < end):
        return None
    return Schedule(period, start % period, end - start, session["duration"].or_(0).integer(0, DAY))


def digest(info: Value) -> str:
    return info["digest"].or_("").word(shortest=0)


def _xonly(value: Value) -> bytes:
    key = value.hex()
    if len(key) not in (32, 33) or not schnorr.is_public_key(key):
        raise value.wrong("a public key")
    return schnorr.xonly(key)


def _minimum(value: Value, dust: int) -> int:
    amount = value.or_(0).integer(-1, MAX_MONEY)
    return amount if amount > 0 else dust


def _maximum(value: Value) -> int | None:
    amount = value.or_(0).integer(-1)
    return None if amount < 0 else amount


def _fees(programs: Value) -> FeePrograms:
    names = ("offchainInput", "onchainInput", "offchainOutput", "onchainOutput")
    return FeePrograms(*(programs[name].or_("").text() for name in names))


def _list(value: Value) -> list[Value]:
    return value.or_([]).items()


def _base64(value: Value) -> str:
    return value.word(_MAX_BASE64)


def _optional_txid(value: Value) -> str:
    return "" if value.raw in (None, "") else value.txid()


def cosigned(reply: Value) -> Cosigned:
    checkpoints = tuple(map(_base64, reply["signedCheckpointTxs"].items()))
    return Cosigned(reply["arkTxid"].txid(), _base64(reply["finalArkTx"]), checkpoints)


def pending(reply: Value) -> tuple[Cosigned, ...]:
    return tuple(map(cosigned, reply["pendingTxs"].items()))


def vtxo(item: Value) -> IndexedVtxo:
    return IndexedVtxo(
        outpoint=item["outpoint"].outpoint(),
        amount=item["amount"].amount(),
        script=item["script"].hex(),
        created_at=item["createdAt"].or_(0).integer(),
        expires_at=item["expiresAt"].or_(0).integer(),
        commitments=tuple(txid.txid() for txid in _list(item["commitmentTxids"])),
        preconfirmed=item["isPreconfirmed"].or_(False).flag(),
        spent=item["isSpent"].or_(False).flag(),
        swept=item["isSwept"].or_(False).flag(),
        unrolled=item["isUnrolled"].or_(False).flag(),
        spent_by=_optional_txid(item["spentBy"]),
        ark_txid=_optional_txid(item["arkTxid"]),
        settled_by=_optional_txid(item["settledBy"]),
        assets=tuple(sorted(dict(map(_asset, _list(item["assets"]))).items())),
    )


def _asset(item: Value) -> tuple[str, int]:
    return parse_asset_id(item["assetId"].word()), item["amount"].integer(0, MAX_ASSET_AMOUNT)


# The lists of an indexer's page must be there: some other server's `{}` is not "no coins".
def vtxos(page: Value) -> dict[str, IndexedVtxo]:
    return {each.outpoint: each for each in map(vtxo, page["vtxos"].items())}


def chain(page: Value) -> dict[str, bool]:
    """Each ancestor's txid, and whether it is off-chain."""
    links = page["chain"].items(_MAX_CHAIN_PAGE)
    return {link["txid"].txid(): link["type"].word() != _COMMITMENT for link in links}


def virtual_txs(page: Value) -> dict[str, Psbt]:
    psbts = (Psbt.from_base64(_base64(item)) for item in page["txs"].items())
    return {psbt.txid: psbt for psbt in psbts}


def token(value: Value) -> str:
    return value.or_("").word(4096, 0)


def is_last_page(reply: Value, index: int) -> bool:
    page = reply["page"]
    if page.is_null and index == 1:
        return True
    if page["current"].or_(0).integer() != index:
        raise page["current"].wrong(f"page {index}, which was asked for")
    return index >= page["total"].or_(0).integer()


def intent_id(reply: Value) -> str:
    return reply["intentId"].word()


def subscription_id(reply: Value) -> str:
    """It becomes part of a path, so it may hold nothing that leads elsewhere."""
    value = reply["subscriptionId"]
    if not _PATH_SEGMENT.fullmatch(value.word()):
        raise value.wrong("an id")
    return value.word()


def stream_id(frame: Value) -> str | None:
    started = frame["streamStarted"]
    return None if started.is_null else started["id"].word()


def batch_event(frame: Value) -> BatchEvent | None:
    """None for a heartbeat, and for any event that a client need not know."""
    for name, event in frame.pairs():
        if not event.is_null and (known := _batch_event(name.raw, event)):
            return known
    return None


def _batch_event(name: str, event: Value) -> BatchEvent | None:
    match name:
        case "batchStarted":
            hashes = tuple(each.hex(32).hex() for each in _list(event["intentIdHashes"]))
            return BatchStarted(event["id"].word(), hashes, event["batchExpiry"].or_(0).integer())
        case "treeTx":
            return _tree_tx(event)
        case "treeSigningStarted":
            cosigners = tuple(key.hex(33) for key in _list(event["cosignersPubkeys"]))
            commitment = _base64(event["unsignedCommitmentTx"])
            return TreeSigningStarted(event["id"].word(), cosigners, commitment)
        case "treeNonces":
            nonces = {key.hex(32): nonce.hex(66) for key, nonce in event["nonces"].pairs()}
            return TreeNonces(event["id"].word(), event["txid"].txid(), nonces)
        case "treeSignature":
            signature = event["signature"].hex(64)
            return TreeSignature(event["id"].word(), event["txid"].txid(), signature)
        case "batchFinalization":
            return BatchFinalization(event["id"].word(), _base64(event["commitmentTx"]))
        case "batchFinalized":
            return BatchFinalized(event["id"].word(), event["commitmentTxid"].txid())
        case "batchFailed":
            return BatchFailed(event["id"].word(), one_line(event["reason"].or_("").text()))
    return None


def _tree_tx(event: Value) -> TreeTx:
    children = event["children"].or_({}).pairs()
    return TreeTx(
        batch=event["id"].word(),
        is_connector=event["batchIndex"].or_(0).integer(0, 1) == 1,
        psbt=_base64(event["tx"]),
        children={vout.integer(0, MAX_UINT32): txid.txid() for vout, txid in children},
        topics=tuple(topic.word() for topic in _list(event["topic"])),
    )


def script_activity(frame: Value) -> tuple[IndexedVtxo, ...]:
    """The VTXOs that a subscription's frame describes; none for a heartbeat."""
    event = frame["event"].or_({})
    # arkd names a swept VTXO by its outpoint alone, whoever owns it.
    swept = (item for item in _list(event["sweptVtxos"]) if item["script"].raw)
    return (
        *map(vtxo, _list(event["newVtxos"])),
        *(replace(vtxo(item), spent=True) for item in _list(event["spentVtxos"])),
        *(replace(vtxo(item), swept=True) for item in swept),
    )
