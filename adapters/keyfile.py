"""The seed file: the one secret that a wallet keeps on disk, outside its store.

It is JSON. `encryption` is either `"none"`, with the seed in the clear, or
`"scrypt-chacha20poly1305"`, with the cost, salt and nonce beside the ciphertext.
"""

import hashlib
import json
import os
import secrets
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from arknode.protocol.embit_bridge import ExtendedKey
from arknode.protocol.keys import Account, master_key
from arknode.protocol.network import Network
from arknode.storage.files import own_like, sync_directory

FORMAT = "arknode-seed"
VERSION = 1
# The cost is log2 of scrypt's N, with r = 8 and p = 1: 17 takes 128 MiB and 20 takes 1 GiB.
DEFAULT_COST = 17
COSTS = range(1, 21)

_PLAIN = "none"
_ENCRYPTED = "scrypt-chacha20poly1305"
_MAX_FILE_SIZE = 65_536


class KeyFileError(Exception):
    """The seed file cannot be read or written."""

    code = "keyfile_error"


class KeyFileExists(KeyFileError):
    code = "keyfile_exists"


class KeyFileMissing(KeyFileError):
    code = "keyfile_missing"


class KeyFileDamaged(KeyFileError):
    code = "keyfile_damaged"


class KeyFileTooNew(KeyFileError):
    code = "keyfile_too_new"


class PassphraseRequired(KeyFileError):
    code = "passphrase_required"


class WrongPassphrase(KeyFileError):
    code = "wrong_passphrase"


@dataclass(frozen=True, slots=True)
class Seed:
    """The words, and the BIP39 passphrase that is part of the keys (not the file's passphrase)."""

    mnemonic: str = field(repr=False)
    bip39_passphrase: str = field(default="", repr=False)
    _accounts: dict[tuple[Network, int], Account] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    _master: ExtendedKey | None = field(default=None, init=False, repr=False, compare=False)

    def account(self, network: Network, epoch: int) -> Account:
        """Derived once, since BIP39 makes that slow on purpose."""
        if (network, epoch) not in self._accounts:
            master = self._master or master_key(self.mnemonic, self.bip39_passphrase)
            object.__setattr__(self, "_master", master)
            self._accounts[network, epoch] = Account.from_master(master, network, epoch)
        return self._accounts[network, epoch]


def write_seed(
    path: Path,
    seed: Seed,
    passphrase: str | None = None,
    *,
    cost: int = DEFAULT_COST,
    replace: bool = False,
) -> None:
    """Write the file, whole and synced or not at all. An existing one stays, unless `replace`."""
    secret = {"mnemonic": seed.mnemonic, "bip39_passphrase": seed.bip39_passphrase}
    body = _encrypt(secret, passphrase, cost) if passphrase else {"encryption": _PLAIN, **secret}
    record = {"format": FORMAT, "version": VERSION, **body}
    content = json.dumps({**record, "checksum": _checksum(record)}, indent=2).encode() + b"\n"
    if len(content) > _MAX_FILE_SIZE:
        raise KeyFileError("the seed is too long to store")
    try:
        if replace:
            _replace(path.resolve(), content, lambda draft: read_seed(draft, passphrase) == seed)
        else:
            _create(path, content)
    except OSError as error:
        raise KeyFileError(f"cannot write the seed file {path}: {error.strerror}") from error


def read_seed(path: Path, passphrase: str | None = None) -> Seed:
    """The stored seed. An unencrypted file needs no passphrase and ignores one."""
    record = _load(path)
    with _parsing(path):
        if record["encryption"] == _ENCRYPTED:
            if not passphrase:
                raise PassphraseRequired(f"the seed file {path} is encrypted: give its passphrase")
            try:
                record = _decrypt(record, passphrase)
            except InvalidTag:
                raise WrongPassphrase(f"wrong passphrase for the seed file {path}") from None
        mnemonic, bip39_passphrase = record["mnemonic"], record["bip39_passphrase"]
        if not (isinstance(mnemonic, str) and isinstance(bip39_passphrase, str)):
            raise TypeError
        return Seed(mnemonic, bip39_passphrase)


def needs_passphrase(path: Path) -> bool:
    return bool(_load(path)["encryption"] == _ENCRYPTED)


def is_sound(path: Path) -> bool:
    """Whether it is a seed file whose checksum holds."""
    with suppress(KeyFileError):
        return bool(_load(path))
    return False


def _cipher(passphrase: str, salt: bytes, cost: int) -> ChaCha20Poly1305:
    # Keyboards and systems differ in how they compose accents.
    typed = unicodedata.normalize("NFKD", passphrase).encode("utf-8", "surrogatepass")
    return ChaCha20Poly1305(Scrypt(salt=salt, length=32, n=2**cost, r=8, p=1).derive(typed))


def _encrypt(secret: dict[str, str], passphrase: str, cost: int) -> dict[str, Any]:
    if cost not in COSTS:
        raise KeyFileError(f"the key derivation cost must be from {COSTS[0]} to {COSTS[-1]}")
    salt, nonce = secrets.token_bytes(16), secrets.token_bytes(12)
    plaintext = json.dumps(secret).encode()
    return {
        "encryption": _ENCRYPTED,
        "cost": cost,
        "salt": salt.hex(),
        "nonce": nonce.hex(),
        "ciphertext": _cipher(passphrase, salt, cost).encrypt(nonce, plaintext, None).hex(),
    }


def _decrypt(record: dict[str, Any], passphrase: str) -> Any:
    if record["cost"] not in COSTS:
        raise ValueError
    salt, nonce, ciphertext = (bytes.fromhex(record[k]) for k in ("salt", "nonce", "ciphertext"))
    return json.loads(_cipher(passphrase, salt, record["cost"]).decrypt(nonce, ciphertext, None))


def _checksum(record: dict[str, Any]) -> str:
    """Tells damage from a wrong passphrase, which the cipher alone cannot."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]


def _was_ours(record: dict[str, Any]) -> bool:
    """Its checksum fits this version, so the number is damaged and the file is no newer."""
    fields = {**record, "version": VERSION}
    return bool(fields.pop("checksum", None) == _checksum(fields))


def _load(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_SIZE)
    except FileNotFoundError:
        raise KeyFileMissing(f"there is no seed file at {path}") from None
    except OSError as error:
        raise KeyFileError(f"cannot read the seed file {path}: {error.strerror}") from error
    with _parsing(path):
        record: dict[str, Any] = json.loads(content)
        if record["format"] != FORMAT:
            raise ValueError
        if record["version"] > VERSION and not _was_ours(record):
            raise KeyFileTooNew(f"the seed file {path} is from a newer arknode: upgrade to read it")
        checksum = record.pop("checksum")
        if checksum != _checksum(record) or record["encryption"] not in (_PLAIN, _ENCRYPTED):
            raise ValueError
        return record


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, RecursionError):
        # The cause is hidden because a parser's error can quote the file.
        raise KeyFileDamaged(
            f"the seed file {path} is damaged: restore it from a backup or from the words"
        ) from None


def _create(path: Path, content: bytes) -> None:
    with _draft(path, content) as draft:
        try:
            os.link(draft, path)  # Unlike a rename, a link fails if the name is taken.
        except FileExistsError:
            raise KeyFileExists(f"there is already a seed file at {path}") from None


def _replace(path: Path, content: bytes, is_sound: Callable[[Path], bool]) -> None:
    with _draft(path, content) as draft:
        if not is_sound(draft):
            raise KeyFileError(f"the new seed file did not read back, so {path} is unchanged")
        own_like(draft, path)
        os.replace(draft, path)


@contextmanager
def _draft(path: Path, content: bytes) -> Iterator[Path]:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")  # Mode 0600.
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield Path(draft)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
    sync_directory(path.parent)
