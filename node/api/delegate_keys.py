"""The delegates that a restore is told of, each by its key or its URL."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from arknode.api import inputs
from arknode.messages.errors import InvalidInput, Unreachable
from arknode.protocol.vtxo_script import parse_delegate_key

MAX_DELEGATES = 16


def keys_of(delegates: Iterable[str], key_at: Callable[[str], bytes]) -> tuple[bytes, ...]:
    """X-only. No server is asked until every key has been read."""
    is_many = isinstance(delegates, Iterable) and not isinstance(delegates, str | bytes)
    given: list[object] = list(delegates) if is_many else [delegates]
    texts = [each.strip() for each in given if isinstance(each, str)]
    if len(texts) != len(given) or len(given) > MAX_DELEGATES:
        raise InvalidInput(f"give at most {MAX_DELEGATES} delegates, each a key in hex or a URL")
    try:
        with inputs.parsing():
            keys = [parse_delegate_key(text) for text in texts if "://" not in text]
        keys += (key_at(url) for url in dict.fromkeys(texts) if "://" in url)
    except InvalidInput as error:
        if error.code != "invalid_key":
            raise
        raise InvalidInput(f"{error.message}; a URL begins with https://", error.code) from None
    except Unreachable as error:
        advice = "its key in hex serves as well as its URL"
        raise Unreachable(f"{error.message}; {advice}", error.code) from None
    return tuple(dict.fromkeys(keys))
