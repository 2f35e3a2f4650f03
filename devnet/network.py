"""A whole development network in one object: clock, chain, Esplora, operator and Lightning."""

from __future__ import annotations

import random
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from arknode.devnet import control
from arknode.devnet.chain import Chain
from arknode.devnet.clock import Clock, earliest, open_clock
from arknode.devnet.errors import DevnetError
from arknode.devnet.esplora import Esplora
from arknode.devnet.operator import Operator, Settings
from arknode.devnet.profile import Profile
from arknode.devnet.rate_limit import RateLimit
from arknode.devnet.wire import Request, Response, Stream

if TYPE_CHECKING:
    from arknode.devnet.lightning.network import Lightning
    from arknode.devnet.lightning.site import Site
    from arknode.devnet.lightning.solver import Solver

_HOUR = 3_600
_PROXY_SECONDS = 10


class Devnet:
    """It has no thread or socket: its owner calls `handle`, and `tick` when work is due.

    Without a directory it keeps nothing. `clock` is a `Clock`, or "shifted" or "wall". With a
    manual clock and a seeded `rng`, the same calls give the same bytes.

    `like` names a `Profile`, and `traits` change single fields of it or of its settings. Unless
    told, transactions are mined at once only if there are no timed blocks.
    """

    def __init__(
        self,
        directory: Path | None = None,
        clock: Clock | str = "shifted",
        rng: random.Random | None = None,
        settings: Settings | None = None,
        *,
        auto_mine: bool | None = None,
        like: str | None = None,
        **traits: Any,
    ) -> None:
        rng, profile = rng or random.SystemRandom(), Profile.of(like, settings, **traits)
        auto_mine = not profile.block_seconds if auto_mine is None else auto_mine
        with ExitStack() as stack:
            if directory is not None:
                stack.callback(_lock(directory).release)
            self.clock = open_clock(clock, directory) if isinstance(clock, str) else clock
            # A stream of its own, so that mining one more block changes none of the operator's ids.
            chain_rng = random.Random(rng.getrandbits(128))
            self.chain = Chain(
                self.clock, chain_rng, directory and directory / "chain", auto_mine=auto_mine
            )
            stack.callback(self.chain.close)
            self.esplora = Esplora(self.chain)
            home = directory and directory / "operator"
            self.operator = Operator(self.chain, self.clock, rng, profile.settings, home)
            stack.callback(lambda: self.operator.close())
            self.explorer_traffic = RateLimit(self.clock.now, _HOUR)
            self.operator_traffic = RateLimit(self.clock.now, _PROXY_SECONDS, _PROXY_SECONDS)
            self._apply(profile)
            self.url = "http://127.0.0.1:9"
            """Where a solver's card says that it is. A server sets this, and `relay`."""
            self.relay: str | None = None
            self._site: Site | None = None
            self._site_home = directory and directory / "lightning"
            stack.callback(lambda: self._site.close() if self._site else None)
            if self._site_home and self._site_home.exists():
                self.site.wake()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def site(self) -> Site:
        """The solvers, Lightning and its addresses. None of them exists until it is first used."""
        if self._site is None:
            from arknode.devnet.lightning.site import Site

            self._site = Site(
                self.operator.keys.forfeit,
                self.clock.now,
                self._serve,
                lambda output: self.operator.grant([output]),
                self._site_home,
            )
        return self._site

    @property
    def solver(self) -> Solver:
        return self.site.solver()

    @property
    def lightning(self) -> Lightning:
        return self.site.lightning

    @property
    def profile(self) -> Profile:
        """As things stand now."""
        cutoffs = self.operator.keys.deprecated.values()
        return Profile(
            self.operator.settings,
            self.esplora.dialect,
            self.chain.block_seconds,
            self.explorer_traffic.limit,
            self.operator_traffic.limit,
            retired_signer=any(0 < cutoff < self.clock.now() for cutoff in cutoffs),
        )

    def configure(self, **traits: Any) -> None:
        """Change some traits, or settings of the operator, while it runs."""
        self._apply(self.profile.changed(**traits))

    def _apply(self, profile: Profile) -> None:
        self.operator.settings, self.esplora.dialect = profile.settings, profile.dialect
        self.chain.block_seconds = profile.block_seconds
        self.explorer_traffic.limit = profile.explorer_limit
        self.operator_traffic.limit = profile.operator_limit
        if profile.retired_signer and not self.profile.retired_signer:
            self.operator.keys.add_retired(int(self.clock.now()) - _HOUR)
            self.operator.records.commit()

    def handle(self, request: Request) -> Response | Stream:
        """The operator answers all but /esplora, the controls under /devnet, and Lightning."""
        match request.path.split("/", 2):
            case ["", "devnet", *_]:
                return control.handle(self, request)
            case ["", "solver" | "solvers" | ".well-known" | "lnurlp", *_]:
                return self.site.handle(request, self.url, self.relay)
            case ["", "esplora", *_]:
                traffic = self.explorer_traffic
            case _:
                traffic = self.operator_traffic
        if self._site and request.method == "POST" and "/tx" in request.path:
            self._site.wake()
        return traffic.refusal(request.client) or self._serve(request)

    def _serve(self, request: Request) -> Response | Stream:
        match request.path.split("/", 2):
            case ["", "esplora", *rest]:
                return self.esplora.handle(request.at("/" + "".join(rest)))
        return self.operator.handle(request)

    def tick(self) -> None:
        """Run whatever is due, and whatever that makes due: a batch is mined, a block sweeps."""
        while True:
            self.operator.tick()
            height = self.chain.height
            if self._site:
                self._site.tick()
            self.chain.tick()
            if self.chain.height == height:
                return

    def next_deadline(self) -> float | None:
        """When, by `clock`, `tick` next has work; None if only a request can give it some."""
        return earliest(self.operator, self.chain, self._site)

    def advance(self, seconds: float) -> None:
        """Jump the clock, mine until the median time follows, and run what has become due.

        Timed blocks are all mined instead, so the median time lags as a real chain's does.
        """
        self.clock.advance(seconds)
        if self.chain.block_seconds:
            self.chain.tick()
        else:
            self.chain.catch_up()
        self.tick()


def _lock(directory: Path) -> FileLock:
    lock = FileLock(directory / "devnet.lock", thread_local=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout as error:
        raise DevnetError(f"another devnet is already running in {directory}") from error
    except OSError as error:
        raise DevnetError(f"cannot keep a devnet in {directory}: {error.strerror}") from error
    return lock
