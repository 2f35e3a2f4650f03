"""A node's settings: one TOML file in its directory, which the environment can override."""

from __future__ import annotations

import dataclasses
import difflib
import json
import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arknode.actors.policy import Policy
from arknode.messages.errors import InvalidInput

FILE = "arknode.toml"
_ZERO_MEANS_SOMETHING = (
    "free_refresh_blocks",
    "gather_seconds",
    "max_fee_base",
    "max_fee_ppm",
    "min_batch_lifetime",
    "min_checkpoint_delay",
    "small_coin",
)


@dataclass(frozen=True, slots=True)
class Config:
    operator_url: str = ""
    esplora_url: str = ""
    bitcoind_url: str = field(default="", repr=False)
    bitcoind_cookie: str = ""
    bitcoind_user: str = ""
    bitcoind_password: str = field(default="", repr=False)
    policy: Policy = field(default_factory=Policy)

    def check(self) -> None:
        if not self.operator_url:
            raise _invalid("operator_url is not set")
        if bool(self.esplora_url) == bool(self.bitcoind_url):
            raise _invalid("set exactly one chain source: esplora_url or bitcoind_url")

    def as_toml(self) -> str:
        values = ((f.name, getattr(self, f.name)) for f in dataclasses.fields(self))
        lines = [
            f"{name} = {json.dumps(v, ensure_ascii=False)}"
            for name, v in values
            if isinstance(v, str) and v
        ]
        return "\n".join([*lines, "", "[policy]", ""])


def load(directory: Path, environment: Mapping[str, str] = os.environ) -> Config:
    """`ARKNODE_OPERATOR_URL` overrides `operator_url`; `ARKNODE_POLICY_X`, `x` under `[policy]`."""
    path = directory / FILE
    try:
        data = path.read_bytes()
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        table = tomllib.loads(data.decode(encoding))
    except OSError as error:
        raise _invalid(f"cannot read {path}: {error.strerror}") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise _invalid(f"{path} is not valid TOML: {error}") from error
    section = table.pop("policy", {})
    if not isinstance(section, dict):
        raise _invalid(f"{path}: policy must be a [policy] section")
    policy = _fill(Policy(), section, environment, "ARKNODE_POLICY_", f"{path} [policy]")
    known = {f"ARKNODE_POLICY_{name.upper()}" for name in policy}
    for name in (name for name in environment if name.startswith("ARKNODE_POLICY_")):
        if name not in known:
            raise _invalid(f"{name} names no policy setting")
    config = Config(
        **_fill(Config(), table, environment, "ARKNODE_", str(path)), policy=Policy(**policy)
    )
    config.check()
    return config


def _fill(
    defaults: Config | Policy,
    table: Mapping[str, object],
    environment: Mapping[str, str],
    prefix: str,
    where: str,
) -> dict[str, Any]:
    kinds = {f.name: str(f.type) for f in dataclasses.fields(defaults) if f.name != "policy"}
    for key in table.keys() - kinds.keys():
        close = difflib.get_close_matches(key.lower(), kinds, n=1)
        raise _invalid(
            f"{where}: unknown key {key!r}" + (f"; did you mean {close[0]}?" if close else "")
        )
    values = {key: _checked(f"{where}: {key}", key, kinds[key], table[key]) for key in table}
    for key, kind in kinds.items():
        if (text := environment.get(variable := prefix + key.upper())) is not None:
            values[key] = _checked(variable, key, kind, text if kind == "str" else _literal(text))
    return values


def _literal(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text.strip().lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _checked(where: str, key: str, kind: str, value: object) -> object:
    least = 0 if key in _ZERO_MEANS_SOMETHING else 1 if kind == "int" else 0.01
    match kind, value:
        case "str", str(text):
            return text.strip()
        case "bool", bool():
            return value
        case _, bool():
            pass
        case ("int" | "float", int(number)) | ("float", float(number)):
            if least <= number < 2**53 and math.isfinite(number):
                return number
    wanted = {
        "str": "text in quotes",
        "bool": "true or false",
        "int": f"a whole number from {least}",
    }
    shown = "that" if "password" in key else repr(value)
    raise _invalid(f"{where} must be {wanted.get(kind, f'a number from {least}')}, not {shown}")


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "invalid_config")
