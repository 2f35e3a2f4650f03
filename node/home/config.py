"""A node's settings: one TOML file in its directory, which the environment can override."""

from __future__ import annotations

import dataclasses
import difflib
import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from arknode.actors.policy import Policy
from arknode.adapters.url import BaseUrl
from arknode.home import files
from arknode.messages.errors import InvalidInput
from arknode.protocol.text import shown

FILE = "arknode.toml"
_MAX_FILE_SIZE = 65_536
_MAX_LINE = 1_024  # The TOML parser takes time and memory by the square of a dotted key's length.
_MAX_TEXT = 900
_FALLBACKS = "fallback_esplora_urls"
_MAX_FALLBACKS = 8
_UNUSABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_ASSIGNMENT = re.compile(r"^(\w+)\s*=\s*")
_POLICY_DEFAULTS = dataclasses.asdict(Policy())
_ZERO_MEANS_SOMETHING = (
    "gather_seconds",
    "max_fee_base",
    "max_fee_ppm",
    "small_coin",
    "busy_payments",
)
"""Beside the settings whose default is zero."""


@dataclass(frozen=True, slots=True)
class Config:
    operator_url: str = ""
    esplora_url: str = ""
    bitcoind_url: str = field(default="", repr=False)
    bitcoind_cookie: str = ""
    bitcoind_user: str = ""
    bitcoind_password: str = field(default="", repr=False)
    policy: Policy = field(default_factory=Policy)
    fallback_esplora_urls: tuple[str, ...] = field(default=(), repr=False)
    mirror: str = ""
    mirror_wait: bool = False
    signer_url: str = ""
    signer_token: str = field(default="", repr=False)
    signer_ca: str = ""
    signer_insecure: bool = False

    def check(self) -> None:
        fallbacks = [(_FALLBACKS, url) for url in self.fallback_esplora_urls]
        for key, text in (
            *self._texts(),
            *fallbacks,
        ):  # These could not be read back from the file.
            if _UNUSABLE.search(text) or len(json.dumps(text, ensure_ascii=False)) > _MAX_TEXT:
                raise _invalid(f"{key} is too long, or holds a control or undecodable character")
        if self.mirror and not os.path.isabs(os.path.expanduser(self.mirror)):
            raise _invalid(f"mirror must be an absolute path, not {self.mirror!r}")
        if self.signer_url:
            self._check_signer()
        if not self.operator_url:
            raise _invalid(f"operator_url is not set in {FILE}")
        if bool(self.esplora_url) == bool(self.bitcoind_url):
            raise _invalid(
                "set exactly one chain source: esplora_url or bitcoind_url"
                f"; list any others in {_FALLBACKS}"
            )
        if len(fallbacks) > _MAX_FALLBACKS:
            raise _invalid(f"{_FALLBACKS} may list {_MAX_FALLBACKS} servers at most")
        keys = ("operator_url", "esplora_url" if self.esplora_url else "bitcoind_url")
        for key, url in (*((key, getattr(self, key)) for key in keys), *fallbacks):
            try:
                BaseUrl.parse(url)
            except InvalidInput as error:
                raise _invalid(f"{key}: {error.message}") from None

    def _check_signer(self) -> None:
        try:
            url = BaseUrl.parse(self.signer_url)
        except InvalidInput as error:
            raise _invalid(f"signer_url: {error.message}") from None
        if url.origin.scheme != "https" and not (url.is_loopback or self.signer_insecure):
            raise _invalid("beyond loopback, signer_url needs https, or else signer_insecure")
        if not re.fullmatch(r"[!-~]+", self.signer_token):
            raise _invalid("signer_url needs signer_token, as `arknode signer token` printed it")

    def as_toml(self) -> str:
        lines = [f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in self._texts()]
        lines += [
            f"{key} = true" for key in ("mirror_wait", "signer_insecure") if getattr(self, key)
        ]
        if urls := self.fallback_esplora_urls:
            items = (f"    {json.dumps(url, ensure_ascii=False)}," for url in urls)
            lines += [f"{_FALLBACKS} = [", *items, "]"]
        return "\n".join([*lines, "", "[policy]", ""])

    def _texts(self) -> list[tuple[str, str]]:
        values = ((f.name, getattr(self, f.name)) for f in dataclasses.fields(self))
        return [(key, value) for key, value in values if isinstance(value, str) and value]


def load(directory: Path, environment: Mapping[str, str] = os.environ) -> Config:
    """`ARKNODE_OPERATOR_URL` overrides `operator_url`; `ARKNODE_POLICY_X`, `x` under `[policy]`."""
    path = directory / FILE
    table = read_toml(path)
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


def checked(policy: Policy) -> Policy:
    """One made in code is held to the same rules as one from the file."""
    if not isinstance(policy, Policy):
        raise _invalid(f"a policy is a Policy, not {type(policy).__name__}")
    return Policy(**_fill(policy, dataclasses.asdict(policy), {}, "", "Policy"))


def read_toml(path: Path) -> dict[str, Any]:
    """Whatever the editor's encoding and line ends, and with the spaces that web pages paste."""
    try:
        if len(data := files.read(path, _MAX_FILE_SIZE)) > _MAX_FILE_SIZE:
            raise InvalidInput(f"{path} is larger than {_MAX_FILE_SIZE} bytes")
        text = files.decode(data, str(path))
    except InvalidInput as error:
        raise _invalid(error.message) from None
    lines = [_ASSIGNMENT.sub(r"\1 = ", line.strip()) for line in re.split(r"\r\n?|\n", text)]
    for number, line in enumerate(lines, 1):
        if len(line) > _MAX_LINE:
            raise _invalid(f"{path}: line {number} is longer than {_MAX_LINE} characters")
    try:
        return tomllib.loads("\n".join(lines) + "\n")
    except RecursionError:
        raise _invalid(f"{path} is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        # The line itself is not shown, as it could hold a password.
        place = re.search(r"at line (\d+)", str(error))
        assigned = place and _ASSIGNMENT.match("".join(lines[int(place[1]) - 1 :][:1]))
        key = f", at {assigned[1]}" if assigned else ""
        raise _invalid(f"{path} is not valid TOML{key}: {error}") from None


def _fill(
    defaults: Config | Policy,
    table: Mapping[str, object],
    environment: Mapping[str, str],
    prefix: str,
    where: str,
) -> dict[str, Any]:
    kinds = {f.name: str(f.type) for f in dataclasses.fields(defaults) if f.name != "policy"}
    for key in sorted(table.keys() - kinds.keys()):
        raise _invalid(f"{where}: unknown key {key!r}{_hint(key, kinds)}")
    values = {key: _checked(f"{where}: {key}", key, kinds[key], table[key]) for key in table}
    for key, kind in kinds.items():
        if (text := environment.get(variable := prefix + key.upper())) is not None:
            values[key] = _checked(variable, key, kind, text)
    return values


def _hint(key: str, known: Iterable[str]) -> str:
    if key in _POLICY_DEFAULTS:
        return "; it belongs under [policy]"
    if key in (f.name for f in dataclasses.fields(Config)):
        return "; it belongs above [policy]"
    close = difflib.get_close_matches(key.lower(), known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _literal(text: str) -> object:
    if not re.fullmatch(r"[\w.+-]{1,64}", text.strip()):  # Only a number or a flag will do.
        return text
    try:
        return tomllib.loads(f"value = {text.strip().lower()}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _checked(where: str, key: str, kind: str, value: object) -> object:
    if key == _FALLBACKS:
        return url_list(where, value)
    zero = key in _ZERO_MEANS_SOMETHING or _POLICY_DEFAULTS.get(key) == 0
    least = 0 if zero else 1 if kind == "int" else 0.01
    if kind != "str" and isinstance(value, str):
        value = _literal(value)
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
    given = "that" if "password" in key or "token" in key else shown(value)
    raise _invalid(f"{where} must be {wanted.get(kind, f'a number from {least}')}, not {given}")


def url_list(where: str, value: object) -> tuple[str, ...]:
    """A list; or one text, as a variable must be, with spaces or commas between them."""
    urls = (
        re.split(r"[\s,]+(?=https?://)|\s+", value, flags=re.I) if isinstance(value, str) else value
    )
    if not isinstance(urls, list | tuple) or not all(isinstance(url, str) for url in urls):
        raise _invalid(f"{where} must be a list of URLs in quotes")
    return tuple(url.strip() for url in urls if url.strip())


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "invalid_config")
