"""What an operator's error answer means: a considered no, or no usable answer."""

from __future__ import annotations

import re
from contextlib import suppress

from arknode.actors.ports import ArkCode, IndexerPrivate, OperatorRefused
from arknode.adapters.fields import Value, load, one_line
from arknode.adapters.transport import Reply
from arknode.messages.errors import ArknodeError, Refused, Unreachable, error_for
from arknode.protocol.errors import DecodeError

_TOO_LONG = (414, 431)
_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
# The gRPC statuses that judge the request itself. Any other, without arkd's details, may come from
# the gateway, or from an operator that is locked or starting, and says nothing of the outcome.
_FINAL = {3, 5, 6, 7, 11, 12, 16}
_REJECTIONS = {3, 5}  # Invalid argument, and not found.
# The indexer gives these no code of their own, so their text is all there is.
_NEEDS_PROOF = re.compile(r"missing auth|auth token|auth not configured")
_UNKNOWN_VTXO = "vtxo not found"
_UNKNOWN_ASSET = re.compile(r"asset [0-9a-f]+ not found")
# A proxy may strip the details, and some facts are only ever in the text. An extension's
# four-digit codes can free coins that are signed away, so those count only in the details.
_HEADLINE = re.compile(r"(?:rpc error: code = \w+ desc = )?([A-Z][A-Z0-9_]+) \(([0-9]{1,3})\): ")
_FACTS = {
    "vtxo_outpoint": re.compile(r"\b([0-9a-f]{64}:[0-9]{1,10})\b"),
    "min_fee": re.compile(r"min expected ([0-9]{1,16})\b"),
}
_GAP = re.compile(r"minExpiryGap: (?:([0-9]{1,7})h)?(?:([0-9]{1,7})m)?([0-9]{1,10})[0-9.]*s")


class UrlTooLong(Unreachable):
    """A server on the way turned the request down for the length of its URL."""

    def __init__(self) -> None:
        super().__init__("the operator refuses URLs this long (HTTP 414)", "operator_unreachable")


def unreachable(reason: str) -> Unreachable:
    return Unreachable(f"no usable answer from the operator: {reason}", "operator_unreachable")


def from_reply(reply: Reply) -> ArknodeError:
    if reply.status in _TOO_LONG:
        return UrlTooLong()
    hint = "a redirect, which is not followed" if reply.status // 100 == 3 else "not an Ark reply"
    return from_body(reply.body, f"HTTP {reply.status}, {hint}")


def from_body(body: bytes, otherwise: str) -> ArknodeError:
    with suppress(DecodeError):
        return _from_status(load(body))
    return unreachable(otherwise)


def _from_status(status: Value) -> ArknodeError:
    grpc_code, text = status["code"].integer(), one_line(status["message"].text())
    message, rejects = f"the operator refused: {text}", grpc_code in _REJECTIONS
    for detail in status["details"].or_([]).items():
        if detail["@type"].or_("").text().endswith("ark.v1.ErrorDetails"):
            number = detail["code"].or_(0).integer()
            metadata = {
                one_line(key.text()): one_line(value.text())
                for key, value in detail["metadata"].or_({}).pairs()
            }
            code = _code(number, detail["name"].or_("").text())
            metadata = _facts(text) | {key: value for key, value in metadata.items() if value}
            return OperatorRefused(message, code, number, metadata, is_rejection=rejects)
    if headline := _HEADLINE.match(text):
        number = int(headline[2])
        code = _code(number, headline[1])
        return OperatorRefused(message, code, number, _facts(text), is_rejection=rejects)
    if _NEEDS_PROOF.search(text):
        return IndexerPrivate(f"the indexer wants proof that the coin is ours: {text}")
    if text.startswith(_UNKNOWN_VTXO):
        return OperatorRefused(message, "vtxo_not_found", ArkCode.VTXO_NOT_FOUND)
    if grpc_code in _FINAL or _UNKNOWN_ASSET.fullmatch(text):
        return OperatorRefused(message, is_rejection=rejects)
    return unreachable(text)


def _facts(text: str) -> dict[str, str]:
    """As metadata, under arkd's own names where it has any."""
    facts = {name: found[1] for name, pattern in _FACTS.items() if (found := pattern.search(text))}
    if gap := _GAP.search(text):
        hours, minutes, seconds = (int(part or 0) for part in gap.groups())
        facts["expiry_gap"] = str(3600 * hours + 60 * minutes + seconds)
    return facts


def _code(number: int, name: str) -> str | None:
    with suppress(ValueError):
        return ArkCode(number).name.lower()
    # A code is later rebuilt into an error class, so the operator may not borrow one of ours.
    code = name.lower()
    return code if _NAME.fullmatch(code) and type(error_for(code, "")) is Refused else None
