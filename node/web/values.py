"""Results back from their `as_json()`, by their types."""

from __future__ import annotations

import dataclasses
import enum
import functools
import types
import typing
from typing import Any

from arknode.messages.actions import Payment
from arknode.messages.plain import Units
from arknode.protocol.address import ArkAddress, is_ark_address, onchain_script
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.storage.balance import Balance

_FROM_TEXT = (str, enum.Enum, Units)


def choices(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


@functools.cache
def fields_of(cls: type) -> dict[str, Any]:
    """The names and types that it is made from."""
    hints = typing.get_type_hints(cls)
    if not dataclasses.is_dataclass(cls):
        return hints
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def is_object(hint: Any) -> bool:
    return hint is Balance or dataclasses.is_dataclass(hint)


def from_json(hint: Any, value: Any, network: Network | None) -> Any:
    """Keys that a newer server adds are passed over."""
    hint, *others = (each for each in choices(hint) if each is not types.NoneType)
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if value is None or others:
        return value
    if origin in (list, tuple):
        return origin(from_json(args[0], item, network) for item in value)
    if origin is dict:
        return {args[0](key): from_json(args[1], item, network) for key, item in value.items()}
    if is_object(hint):
        if hint is Payment and network:  # Its JSON has the address alone.
            value = {**value, "script": _script(value["address"], network).hex()}
        known = fields_of(hint)
        named = {k: from_json(known[k], item, network) for k, item in value.items() if k in known}
        return _balance(**named) if hint is Balance else hint(**named)
    if hint is bytes:
        return bytes.fromhex(value)
    return hint(value) if isinstance(hint, type) and issubclass(hint, _FROM_TEXT) else value


def _balance(assets: int, **sats: int) -> Balance:
    balance = Balance(**sats)
    balance.assets = assets
    return balance


def _script(address: str, network: Network) -> bytes:
    try:
        if is_ark_address(address):
            return ArkAddress.decode(address).script
        return onchain_script(address, network)
    except ProtocolError:  # A restore may find a payee that has no address.
        return b""
