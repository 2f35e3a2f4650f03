"""Making a wallet's directory, and unlocking its seed."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from arknode.actors.books.addresses import keep_delegate_keys
from arknode.actors.effects.environment import Signer
from arknode.actors.restore.port import DelegateKeys
from arknode.actors.wallet.terms import store_terms
from arknode.adapters import keyfile
from arknode.adapters.keyfile import KeyFileError, Seed
from arknode.adapters.signer import Randomness, SeedSigner
from arknode.adapters.watch_only import NoSigner
from arknode.api import inputs
from arknode.api.delegate_keys import keys_of
from arknode.engine.link import Link
from arknode.engine.outside import Outside
from arknode.home import config as settings
from arknode.home import files
from arknode.home.config import Config
from arknode.home.key_file import DESCRIPTOR, is_watch_only, key_file
from arknode.home.layout import SEED, STORE
from arknode.messages.codec import decode
from arknode.messages.coins import Identity
from arknode.messages.errors import (
    InvalidInput,
    Refused,
    StoreError,
    WatchOnly,
    WrongPassphrase,
    error_for,
)
from arknode.messages.operator import Terms
from arknode.messages.packages import SEAL_KEY
from arknode.messages.scanner import Tip
from arknode.protocol.block import GENESIS
from arknode.protocol.descriptor import Descriptor
from arknode.protocol.keys import derive_key, generate_mnemonic, normalize_mnemonic
from arknode.protocol.network import Network
from arknode.protocol.package import Package, parse_package
from arknode.storage.balance import SCAN, TIMES
from arknode.storage.delegate_keys import DELEGATE_KEYS
from arknode.storage.lock import DirectoryLock
from arknode.storage.meta import META
from arknode.storage.store import Store
from arknode.storage.wallet import IDENTITY, TIP

Keys = Seed | Descriptor
_HAS_SEED = "a wallet that has its seed takes no other signer: make one with `init --watch`"


def create(
    directory: Path,
    config: Config,
    outside: Outside,
    mnemonic: str | None = None,
    bip39_passphrase: str = "",
    passphrase: str | None = None,
    allow_mainnet: bool = False,
    package: bytes | None = None,
    watch: str | None = None,
    delegates: Iterable[str] = (),
) -> tuple[str, ...]:
    """Gives what the chain sources lack that a wallet can do without.

    The seed is written last, so an interrupted call leaves nothing that a second one minds.
    """
    if watch is not None and (mnemonic is not None or bip39_passphrase):
        raise InvalidInput("a watch-only wallet takes a descriptor, and no words or passphrase")
    if watch is None and outside.signer:
        raise InvalidInput(_HAS_SEED, "invalid_config")
    with _as_arknode_errors():
        if watch is None:
            words = generate_mnemonic(outside.randomness(16)) if mnemonic is None else mnemonic
            keys: Keys = Seed(normalize_mnemonic(words), bip39_passphrase)
        else:
            keys = Descriptor.parse(watch)
    if delegates and mnemonic is None and watch is None:
        raise InvalidInput("`delegates` are searched by a restore, so give `mnemonic` or `watch`")
    check_vacant(directory)
    delegate_keys = keys_of(delegates, lambda url: outside.services(DelegateKeys).key_at(url))
    backup = None if package is None else _own_package(package, keys)
    terms = decode(backup.terms, Terms) if backup else outside.operator.terms()
    tip = outside.chain.tip()
    network = terms.network
    _check_network(network, outside, allow_mainnet)
    if isinstance(keys, Descriptor):
        with inputs.parsing():
            keys.check_network(network)
    elif network.is_mainnet and not passphrase:
        raise WrongPassphrase("a mainnet wallet needs a passphrase", "passphrase_required")
    lacks = outside.chain.lacks()
    if essential := [lack.message for lack in lacks if lack.essential]:
        raise InvalidInput("; ".join(essential), "chain_unsuitable")
    offset = _devnet_offset(outside) if network is Network.REGTEST else 0.0
    identity = Identity(
        network,
        (_signer(keys, network).xpub(0),),
        int(outside.time() + offset),
        tip.block.height,
    )
    with _as_arknode_errors():
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = DirectoryLock(directory)
        lock.acquire()
        try:
            check_vacant(directory)
            shutil.rmtree(directory / STORE, ignore_errors=True)
            with contextlib.closing(Store.create(directory / STORE)) as store, store.write() as txn:
                IDENTITY.put(txn, "", identity)
                store_terms(txn, terms)
                keep_delegate_keys(txn, (*delegate_keys, *(backup.delegates if backup else ())))
                if mnemonic is not None or watch is not None:
                    SCAN.put(txn, "")
                TIP.put(txn, "", Tip(tip, offset))
                TIMES.put(txn, "median", tip.median_time)
                TIMES.put(txn, "offset", round(offset * 1000))
            (directory / settings.FILE).unlink(missing_ok=True)
            files.create_private(directory / settings.FILE, config.as_toml().encode())
            if isinstance(keys, Descriptor):
                files.create_private(directory / DESCRIPTOR, f"{keys.encode(network)}\n".encode())
            else:
                keyfile.write_seed(directory / SEED, keys, passphrase)
        finally:
            lock.release()
    return tuple(lack.message for lack in lacks)


def read_keys(directory: Path, passphrase: str | None) -> Keys:
    if is_watch_only(directory):
        return read_descriptor(directory)
    return read_seed(directory, passphrase)


def read_descriptor(directory: Path) -> Descriptor:
    path = directory / DESCRIPTOR
    try:
        with inputs.parsing():
            return Descriptor.parse(files.decode(files.read(path, 1 << 20), str(path)))
    except InvalidInput as error:
        message = f"{path} is damaged, as {error.message}: put `arknode descriptor`'s output there"
        raise StoreError(message, "store_damaged") from None


def descriptor_of(directory: Path, passphrase: str | None) -> str:
    """Of every key epoch that the wallet knows."""
    keys = read_keys(directory, passphrase)
    with contextlib.closing(Link.to(directory)) as link, link.store.read() as view:
        identity = IDENTITY.need(view)
    signer = _signer(keys, identity.network)
    _check_keys(signer, keys, identity, directory / STORE)
    xpubs = max(identity.xpubs, keys.xpubs if isinstance(keys, Descriptor) else (), key=len)
    return Descriptor(signer.fingerprint(), xpubs).encode(identity.network)


def delegates_of(directory: Path) -> list[str]:
    """None if the store cannot be read, which is just when the words are needed."""
    with (
        contextlib.suppress(StoreError),
        contextlib.closing(Link.to(directory)) as link,
        link.store.read() as view,
    ):
        return list(DELEGATE_KEYS.keys(view))
    return []


def read_seed(directory: Path, passphrase: str | None) -> Seed:
    if is_watch_only(directory):
        raise WatchOnly(f"the wallet in {directory} is watch-only, so it has no words")
    with _as_arknode_errors():
        return keyfile.read_seed(
            directory / SEED, passphrase or os.environ.get("ARKNODE_PASSPHRASE")
        )


def needs_passphrase(directory: Path) -> bool:
    with _as_arknode_errors():
        return keyfile.needs_passphrase(directory / SEED)


def unlock(keys: Keys, store: Store, outside: Outside, own: Signer | None = None) -> Signer:
    """`own` is a host's signer. Like a remote one it may be away, so it is not asked yet."""
    with store.read() as view:
        identity = IDENTITY.get(view)
    if identity is None:
        raise StoreError(f"the store at {store.path} holds no wallet", "store_damaged")
    signer = _signer(keys, identity.network, outside.randomness)
    _check_keys(signer, keys, identity, store.path)
    if not (own or outside.signer):
        return signer
    if isinstance(keys, Seed):
        raise InvalidInput(_HAS_SEED, "invalid_config")
    if own:
        return own
    assert outside.signer
    from arknode.adapters.signing.remote import RemoteSigner

    return RemoteSigner(keys, *outside.signer)


def _signer(keys: Keys, network: Network, randomness: Randomness = os.urandom) -> Signer:
    return SeedSigner(keys, network, randomness) if isinstance(keys, Seed) else NoSigner(keys)


def _check_keys(signer: Signer, keys: Keys, identity: Identity, path: Path) -> None:
    """Every address is derived from one of the store's keys."""
    if signer.xpub(0) != identity.xpubs[0]:
        raise StoreError(f"the store at {path} belongs to another seed", "store_damaged")
    known = len(keys.xpubs) if isinstance(keys, Descriptor) else None
    for epoch, xpub in enumerate(identity.xpubs[:known]):
        if signer.xpub(epoch) != xpub:
            message = f"the store at {path} has a key for epoch {epoch} that its seed lacks"
            raise StoreError(f"{message}: put back a backup, or restore", "store_damaged")


def check_vacant(directory: Path) -> None:
    taken = os.path.exists(directory / key_file(directory))
    if not taken and os.path.exists(directory / STORE):
        with contextlib.closing(Store.open(directory / STORE)) as store, store.read() as view:
            taken = META.get(view, "boot") > 0
    if taken:
        raise Refused(f"{directory} already holds a wallet; nothing was changed", "wallet_exists")


def _own_package(data: bytes, keys: Keys) -> Package:
    """Its terms are believed, since this seed sealed them and the operator may be gone."""
    with inputs.parsing():
        package = parse_package(data)
        xpub = _signer(keys, package.network).xpub(SEAL_KEY.epoch)
        package.check_owner(package.network, derive_key(xpub, SEAL_KEY.index, SEAL_KEY.branch))
    return package


def _devnet_offset(outside: Outside) -> float:
    """How far the clock that a development network publishes is from ours."""
    published = outside.chain.clock()
    offset = 0.0 if published is None else published - outside.time()
    return offset if abs(offset) >= 1 else 0.0


def _check_network(network: Network, outside: Outside, allow_mainnet: bool) -> None:
    genesis = outside.chain.header(0)
    if genesis is None or genesis.block.hash != GENESIS[network]:
        message = f"the operator is on {network}, and the chain source is on another network"
        raise InvalidInput(message, "wrong_network")
    if network.is_mainnet and not allow_mainnet:
        message = "this operator is on mainnet and arknode is unaudited: opt in with --mainnet"
        raise Refused(f"{message} (allow_mainnet=True)", "mainnet_not_allowed")


@contextlib.contextmanager
def _as_arknode_errors() -> Iterator[None]:
    try:
        with inputs.parsing():
            yield
    except KeyFileError as error:
        raise error_for(error.code, str(error), StoreError) from None
    except OSError as error:
        raise StoreError(
            f"cannot write {error.filename or 'the wallet'}: {error.strerror}"
        ) from None
