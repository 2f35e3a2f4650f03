"""The node that a program embeds."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self, cast

from arknode.actors.effects.environment import Signer
from arknode.actors.flow import Flow
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import ExitResolver
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.outbox import Handler
from arknode.api.assets import Assets
from arknode.api.channels import Channels
from arknode.api.delegation import Delegation
from arknode.api.exits import Exits
from arknode.api.hosting import Hosting
from arknode.api.invoices import Invoices
from arknode.api.lightning import Lightning
from arknode.api.notes import Notes
from arknode.api.offboarding import Offboarding
from arknode.api.onchain import Onchain
from arknode.api.packages import Packages
from arknode.api.payments import Payments
from arknode.api.restoring import Restoring
from arknode.api.rotation import Rotation
from arknode.api.routing import Routing
from arknode.api.settling import Settling
from arknode.api.tokens import Tokens
from arknode.api.webhooks import Webhooks
from arknode.engine import guests, outside, shutdown
from arknode.engine.local import LocalLink
from arknode.engine.wiring import Extensions, own_kinds
from arknode.home import setup
from arknode.home.config import Config, checked, url_list
from arknode.home.layout import Directory
from arknode.messages.errors import InvalidInput
from arknode.messages.runtime import Effect

log = logging.getLogger("arknode.chain")


class Node(
    Channels,
    Settling,
    Payments,
    Routing,
    Exits,
    Offboarding,
    Notes,
    Onchain,
    Rotation,
    Restoring,
    Packages,
    Hosting,
):
    """Safe to use from any thread. Each call that moves money is on disk before it returns."""

    @classmethod
    def create(
        cls,
        directory: Directory,
        *,
        operator: str,
        esplora: str = "",
        bitcoind: str = "",
        bitcoind_cookie: Directory = "",
        bitcoind_user: str = "",
        bitcoind_password: str = "",
        mnemonic: str | None = None,
        bip39_passphrase: str = "",
        passphrase: str | None = None,
        allow_mainnet: bool = False,
        package: bytes | None = None,
        automatic: bool | None = None,
        policy: Policy | None = None,
        actors: Iterable[DurableActor] = (),
        handlers: Mapping[type[Effect], Handler] | None = None,
        exit_resolvers: Iterable[ExitResolver] = (),
        fallback_esplora: Sequence[str] = (),
        on_warning: Callable[[str], object] | None = None,
        flows: Iterable[Flow] = (),
        watch: str | None = None,
        signer: Signer | None = None,
        signer_url: str = "",
        signer_token: str = "",
        signer_ca: Directory = "",
        signer_insecure: bool = False,
        delegates: Iterable[str] = (),
    ) -> Self:
        """Make a wallet, from new words or the given ones, and open it.

        `passphrase` encrypts the seed file; `bip39_passphrase` is part of the keys. With a
        `package` from `export_vtxos` the operator is not asked; pass it to `import_vtxos` next.
        `fallback_esplora` lists servers to fail over to. Each source is probed, and `on_warning`
        hears of whatever one lacks that a wallet can do without. With `watch`, another
        wallet's `descriptor()`, it holds no secret: it signs through `signer_url` or `signer`,
        or else not at all. `delegates` are as for `restore`, and are known to the first scan.
        """
        path, actors, flows = Path(directory).expanduser(), tuple(actors), tuple(flows)
        # Before there is a wallet that a second try would run into.
        brought = Extensions(actors, flows=flows).all_actors(policy or Policy())
        guests.check_actors(brought, own_kinds())
        if not flows:  # A flow makes its handlers only once there is a wallet.
            guests.check_handlers(actors, guests.merge_handlers(handlers or {}))
        policy = policy and checked(policy)
        cookie = os.path.abspath(os.path.expanduser(bitcoind_cookie)) if bitcoind_cookie else ""
        config = Config(operator, esplora, bitcoind, cookie, bitcoind_user, bitcoind_password)
        config = replace(
            config,
            fallback_esplora_urls=url_list("fallback_esplora", fallback_esplora),
            signer_url=signer_url,
            signer_token=signer_token,
            signer_ca=os.path.abspath(os.path.expanduser(signer_ca)) if signer_ca else "",
            signer_insecure=signer_insecure,
        )
        if signer and watch is None:
            raise InvalidInput("a signer is for a watch-only wallet: give `watch` too")
        passphrase = passphrase or os.environ.get("ARKNODE_PASSPHRASE")
        with contextlib.closing(outside.connect(config)) as world:
            secrets = mnemonic, bip39_passphrase, passphrase
            found_by = package, watch, delegates
            lacks = setup.create(path, config, world, *secrets, allow_mainnet, *found_by)
        for message in lacks:
            (on_warning or log.warning)(message)
        return cls.open(
            path,
            passphrase=passphrase,
            automatic=automatic,
            policy=policy,
            actors=actors,
            handlers=handlers,
            exit_resolvers=exit_resolvers,
            flows=flows,
            signer=signer,
        )

    @classmethod
    def open(
        cls,
        directory: Directory,
        *,
        passphrase: str | None = None,
        automatic: bool | None = None,
        policy: Policy | None = None,
        actors: Iterable[DurableActor] = (),
        handlers: Mapping[type[Effect], Handler] | None = None,
        exit_resolvers: Iterable[ExitResolver] = (),
        flows: Iterable[Flow] = (),
        mirror: Directory | None = None,
        mirror_wait: bool | None = None,
        signer: Signer | None = None,
    ) -> Self:
        """Run the wallet's node on background threads, and resume whatever was unfinished.

        With `automatic=False` it neither listens for payments nor refreshes unasked.
        `mirror` is a directory on another disk, in which a copy is kept current. With
        `mirror_wait`, no payment leaves before that has it. Both override the settings.
        `signer` is a host's own, for a watch-only wallet.
        """
        path = Path(directory).expanduser()
        extensions = Extensions(tuple(actors), handlers or {}, exit_resolvers, tuple(flows))
        node = cls(
            LocalLink(path, passphrase, automatic, policy, extensions, mirror, mirror_wait, signer)
        )
        shutdown.close_at_exit(node)
        return node

    @classmethod
    def connect(
        cls,
        directory: Directory,
        *,
        timeout: float | None = None,
        wait: bool = False,
        token: str | None = None,
        ca: Directory | None = None,
        insecure: bool = False,
    ) -> Self:
        """Use a node that is running: in this directory, or at an `http://` or `https://` URL.

        `timeout` bounds each wait that has none of its own, and with `wait` the node may start
        later. A URL takes a `token`. `ca` is a file of certificates to trust in place of the usual
        ones, and `insecure` allows plain HTTP beyond loopback.
        """
        if not (isinstance(directory, str) and "://" in directory):
            if token or ca or insecure:
                raise InvalidInput(
                    "token, ca and insecure go with a URL, such as https://HOST:8400"
                )
            return super().connect(directory, timeout=timeout, wait=wait)
        from arknode.web.client import RemoteNode
        from arknode.web.session import Session

        return cast(Self, RemoteNode(Session(directory, token, ca, insecure, timeout), wait))

    @property
    def assets(self) -> Assets:
        """Arkade assets: their balances and history, and asking for, sending and burning them."""
        return Assets(self)

    @property
    def delegation(self) -> Delegation:
        """Having a delegate renew the coins while the wallet is off."""
        return Delegation(self)

    @property
    def invoices(self) -> Invoices:
        """Asking for an amount, following how it is paid, and refunding it."""
        return Invoices(self)

    @property
    def lightning(self) -> Lightning:
        """Solvers, and being paid over Lightning. `pay` pays over it."""
        return Lightning(self)

    @property
    def tokens(self) -> Tokens:
        """Who may call the HTTP API, and how much each may spend."""
        return Tokens(self)

    def descriptor(self, passphrase: str | None = None) -> str:
        """The public keys, for `create(watch=...)`. The seed file may need its passphrase."""
        return setup.descriptor_of(self.directory, passphrase)

    @property
    def webhooks(self) -> Webhooks:
        """The servers to which the node posts its events."""
        return Webhooks(self)

    def mnemonic(self, passphrase: str | None = None) -> str:
        """The words to write down. Read from the seed file, which may need its passphrase."""
        return setup.read_seed(self.directory, passphrase).mnemonic
