"""Changing the passphrase of the seed file, and of the mirror's copy."""

from __future__ import annotations

import contextlib
from pathlib import Path

from arknode.adapters import keyfile
from arknode.engine.link import Link
from arknode.home import setup
from arknode.home.layout import SEED
from arknode.messages.errors import ArknodeError, InvalidInput, StoreError, WrongPassphrase
from arknode.messages.wallet import WALLET, CheckTerms
from arknode.storage.mirror import MIRROR, is_on
from arknode.storage.mirror_log import LOG, LogReader
from arknode.storage.wallet import IDENTITY


def change(link: Link, old: str | None, new: str | None) -> None:
    """A running node has its keys already, and is not disturbed."""
    if new == "":
        raise InvalidInput("the new passphrase is empty; nothing was changed")
    if new is None and link.holds(lambda view: IDENTITY.need(view).network.is_mainnet):
        raise WrongPassphrase("a mainnet wallet needs a passphrase", "passphrase_required")
    seed = setup.read_seed(link.directory, old)
    try:
        keyfile.write_seed(link.directory / SEED, seed, new, replace=True)
    except keyfile.KeyFileError as error:
        raise StoreError(str(error), error.code) from None


def await_mirror(link: Link, seconds: float) -> bool:
    """Whether the mirror has come to hold this seed file and no other. It takes a running node."""
    with link.store.read() as view:
        state = MIRROR.need(view)
        is_kept = is_on(view, state)

    def is_rewritten(_: object) -> bool:
        with (Path(state.path) / LOG).open("rb") as file:
            return LogReader(file).first_files().get(SEED) == (link.directory / SEED).read_bytes()

    with contextlib.suppress(ArknodeError, OSError):
        if is_kept and link.is_running():
            link.ask(WALLET, CheckTerms(), seconds)  # The mirror is looked at after a commit.
            return link.wait(is_rewritten, seconds)
    return False
