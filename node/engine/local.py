"""A wallet's node, in this process."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from arknode.actors.effects.environment import Signer
from arknode.actors.policy import Policy
from arknode.actors.runtime.threads import Workers
from arknode.engine import outside as network
from arknode.engine import wiring
from arknode.engine.link import Link
from arknode.engine.mirroring import Mirroring, MirrorSettings
from arknode.engine.sockets import Connection
from arknode.engine.threaded import ThreadedLink
from arknode.engine.wiring import Extensions
from arknode.home import config, setup
from arknode.home.layout import Directory, open_store
from arknode.messages.errors import Refused
from arknode.storage.runtime import SYSTEM
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


class LocalLink(ThreadedLink):
    def __init__(
        self,
        directory: Path,
        passphrase: str | None,
        automatic: bool | None,
        policy: Policy | None,
        extensions: Extensions | None,
        mirror: Directory | None = None,
        mirror_wait: bool | None = None,
        signer: Signer | None = None,
        settings: config.Config | None = None,
    ) -> None:
        """`settings` takes the place of the directory's file, and of the environment."""
        with contextlib.ExitStack() as stack:
            self.flows = (extensions or Extensions()).all_flows()
            with contextlib.closing(Link.to(directory)) as visitor:  # Another node may have it.
                is_wallet = visitor.holds(SYSTEM.is_empty)
            if not is_wallet:
                message = f"{directory} holds a host's actors and no wallet: use host.System.open"
                raise Refused(message, "no_wallet")
            self._take(directory, stack)
            store = open_store(directory)
            stack.callback(store.close)
            super().__init__(directory, store)
            self._home = directory.absolute()  # A host may change its working directory.
            settings = settings or config.load(directory)
            keys = setup.read_keys(directory, passphrase)
            policy = settings.policy if policy is None else config.checked(policy)
            policy = policy if automatic is None else replace(policy, automatic=automatic)
            copy = MirrorSettings.of(
                directory,
                settings.mirror if mirror is None else mirror,
                settings.mirror_wait and mirror != "" if mirror_wait is None else mirror_wait,
            )
            store.migrate()
            with store.read() as view:
                identity = IDENTITY.get(view)
            workers = Workers()
            outside = network.connect(settings, identity.network if identity else None)
            stack.callback(workers.stop)
            stack.callback(outside.close)
            self.env = wiring.environment(
                store, outside, setup.unlock(keys, store, outside, signer), policy
            )
            mirroring = Mirroring(directory, store, copy, self.flows, workers) if copy else None
            if mirroring:
                stack.callback(mirroring.finish)
            dispatcher = wiring.assemble(self.env, outside, workers, extensions, follower=mirroring)
            self._run(dispatcher, self.env.policy, stack)

    def now(self, view: View | None = None) -> float:
        return self.env.clock()

    def _on_command(self, client: Connection, line: bytes) -> bool:
        try:
            from arknode.cli._visit import attend
        except Exception:  # As in a bundle without the parser, or one that was upgraded meanwhile.
            return False
        return attend(self, self._home, client, line)
