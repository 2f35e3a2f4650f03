"""One question to a solver through Nostr relays, under a key that is used once."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from arknode.adapters.transport import TransportError
from arknode.adapters.url import BaseUrl
from arknode.messages.errors import InvalidInput
from arknode.protocol import nostr, schnorr
from arknode.protocol.errors import ProtocolError

T = TypeVar("T")

_CONNECT_SECONDS = 5
_MAX_MESSAGE = 128 * 1024
_POLL_SECONDS = 0.1


def exchange(
    relays: Sequence[str],
    solver: bytes,
    text: str,
    read: Callable[[str], T | None],
    stopped: Callable[[], bool],
    timeout: float = 30,
) -> T:
    """The first of the solver's messages that `read` takes for the answer."""

    async def bounded() -> T:
        import nostr_sdk as sdk

        client, loop = _client(relays), asyncio.get_running_loop()
        task, end = (
            loop.create_task(_ask(client, relays, solver, text, read)),
            loop.time() + timeout,
        )
        try:
            while not (task.done() or stopped()) and loop.time() < end:
                await asyncio.wait([task], timeout=_POLL_SECONDS)
            if not task.done():
                raise TransportError(f"no answer came through {_names(relays)}")
            return task.result()
        except sdk.NostrSdkError:
            raise TransportError(f"the relay cannot be used: {_names(relays)}") from None
        finally:
            task.cancel()
            await client.shutdown()
            await asyncio.wait([task])

    return asyncio.run(bounded())


async def _ask(
    client: Any, relays: Sequence[str], solver: bytes, text: str, read: Callable[[str], T | None]
) -> T:
    import nostr_sdk as sdk

    secret = os.urandom(32)
    for url in relays:
        await client.add_relay(sdk.RelayUrl.parse(url))
    patience = timedelta(seconds=_CONNECT_SECONDS)
    reached = await client.try_connect(patience)
    if not reached.success:
        raise TransportError(f"no relay can be reached: {_names(relays)}")
    for dead in reached.failed:
        await client.remove_relay(dead, True)
    ours, theirs = (sdk.PublicKey.parse(key.hex()) for key in (schnorr.xonly_key(secret), solver))
    heard, wanted = client.notifications(), sdk.Filter().kind(sdk.Kind(nostr.KIND))
    # Relays keep nothing of this kind, so an answer that beats the subscription is lost.
    await client.subscribe(sdk.ReqTarget.auto([wanted.pubkey(ours).author(theirs)]))
    event = sdk.Event.from_json(nostr.seal(secret, solver, text))
    await client.send_event(event, ok_timeout=patience, authentication_timeout=patience)
    while (news := await heard.next()) is not None:
        if news.is_new_event():
            with suppress(ProtocolError):
                author, said = nostr.unseal(secret, news.event.as_json())
                if author == solver and (answer := read(said)) is not None:
                    return answer
    raise TransportError(f"the connection to {_names(relays)} ended")


def _client(relays: Sequence[str]) -> Any:
    import nostr_sdk as sdk

    builder = sdk.ClientBuilder().relay_limits(sdk.RelayLimits().message_max_size(_MAX_MESSAGE))
    if proxy := next(filter(None, (base_of(url).proxy() for url in relays)), None):
        # Going round the proxy would show the relay an address that the user meant to hide.
        scheme, _, address = proxy.rstrip("/").partition("://")
        with suppress(sdk.NostrSdkError):
            if scheme in ("socks5", "socks5h"):
                return builder.proxy(
                    sdk.Proxy.all(address.replace("localhost", "127.0.0.1"))
                ).build()
        raise InvalidInput("a relay can be reached through a proxy only if it is socks5://IP:PORT")
    return builder.build()


def base_of(relay: str) -> BaseUrl:
    if not relay.startswith(("ws://", "wss://")):
        raise InvalidInput("a relay's URL must start with wss://")
    return BaseUrl.parse("http" + relay[2:].partition("?")[0])


def _names(relays: Sequence[str]) -> str:
    return ", ".join(base_of(url).origin.netloc.decode() for url in relays)
