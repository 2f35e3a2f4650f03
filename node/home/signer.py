"""A signer's files, in the directory of the wallet whose seed it serves."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from arknode.adapters.signer import Randomness, SeedSigner
from arknode.adapters.signing.ledger import Ledger
from arknode.adapters.signing.outlay import Limits
from arknode.adapters.signing.service import Service, token_hash
from arknode.adapters.signing.validating import Pinned, ValidatingSigner, scripts_of
from arknode.engine.wiring import own_flows
from arknode.home import config, files, setup
from arknode.home.key_file import is_watch_only
from arknode.home.layout import Directory, open_store
from arknode.messages.errors import InvalidInput, StoreError, WatchOnly
from arknode.protocol.errors import ProtocolError
from arknode.protocol.text import shown
from arknode.protocol.vtxo_script import parse_delegate_key
from arknode.storage.files import sync_directory
from arknode.storage.wallet import FORMER_CHECKPOINTS, TERMS

LIMITS, LEDGER, TOKEN = "signer.toml", "signer.db", "signer.token-hash"

_TEMPLATE = """\
# What the signer signs with nobody watching, in sats. Anything else waits for `signer approve`.
max_payment = {0.max_payment}
max_per_day = {0.max_per_day}
destinations = []  # With none listed, any address is paid.
fees_per_day = {0.fees_per_day}
delegates = []  # The keys of the delegates that the wallet's scripts may name.
"""


class SignerHome:
    """It asks no server. The limits, the terms and the token are read anew for each request."""

    def __init__(
        self,
        directory: Directory,
        clock: Callable[[], float] = time.time,
        randomness: Randomness = os.urandom,
    ) -> None:
        self.directory = Path(directory).expanduser()
        self._clock, self._randomness = clock, randomness
        with contextlib.ExitStack() as stack:
            self._store = stack.enter_context(contextlib.closing(open_store(self.directory)))
            if is_watch_only(self.directory):
                raise WatchOnly(f"{self.directory} is watch-only: a signer runs where the seed is")
            self.ledger = Ledger(self.directory / LEDGER, clock, randomness)
            stack.callback(self.ledger.close)
            self.close = stack.pop_all().close

    def __enter__(self) -> SignerHome:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def signer(self, passphrase: str | None = None) -> ValidatingSigner:
        with _writing(), contextlib.suppress(FileExistsError):
            files.create_private(self.directory / LIMITS, _TEMPLATE.format(Limits()).encode())
        seed = setup.read_seed(self.directory, passphrase)
        keys = SeedSigner(seed, self.pinned().terms.network, self._randomness)
        statements = [flow.statement for flow in own_flows()]
        return ValidatingSigner(keys, self.ledger, self.pinned, self._clock, statements)

    def service(self, passphrase: str | None = None) -> Service:
        return Service(self.signer(passphrase), self.token_hash, self._randomness)

    def pinned(self) -> Pinned:
        with self._store.read() as view:
            terms = TERMS.need(view)
            former = tuple(bytes.fromhex(script) for _, script in FORMER_CHECKPOINTS.items(view))
        limits = read_limits(self.directory / LIMITS)
        try:
            scripts_of(limits.destinations, terms.network)
        except ProtocolError as error:
            message = f"{self.directory / LIMITS}: destinations: {error}"
            raise InvalidInput(message, "invalid_config") from None
        return Pinned(terms, limits, config.load(self.directory).policy, former)

    def token_hash(self) -> str:
        """Empty, so that nobody is let in, until there is a token."""
        with contextlib.suppress(OSError):
            return (self.directory / TOKEN).read_bytes().decode("ascii", "ignore").strip()
        return ""

    def new_token(self) -> str:
        """It replaces the last one. Only its hash is kept."""
        token, draft = secrets.token_urlsafe(32), self.directory / f".{TOKEN}"
        with _writing():
            draft.unlink(missing_ok=True)
            files.create_private(draft, token_hash(token).encode())
            draft.replace(self.directory / TOKEN)
            sync_directory(self.directory)
        return token


def read_limits(path: Path) -> Limits:
    table, defaults = config.read_toml(path) if path.exists() else {}, dataclasses.asdict(Limits())
    for key, value in table.items():
        match defaults.get(key), value:
            case None, _:
                complaint = f"unknown key {key!r}; the keys are {', '.join(defaults)}"
            case bool(), bool():
                continue
            case bool(), _:
                complaint = f"{key} must be true or false"
            case int(), _ if type(value) is int and value >= 0:
                continue
            case int(), _:
                complaint = f"{key} must be a whole number from 0, not {shown(value)}"
            case _, list() if all(isinstance(each, str) for each in value):
                table[key] = tuple(each.strip() for each in value)
                continue
            case _:
                items = "keys" if key == "delegates" else "addresses"
                complaint = f"{key} must be a list of {items} in quotes"
        raise InvalidInput(f"{path}: {complaint}", "invalid_config")
    try:
        table["delegates"] = tuple(parse_delegate_key(k).hex() for k in table.get("delegates", ()))
    except ProtocolError as error:
        raise InvalidInput(f"{path}: delegates: {error}", "invalid_config") from None
    return Limits(**table)


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write {error.filename}: {error.strerror}") from None
