"""A relay on loopback that makes a server seem far away."""

from __future__ import annotations

import asyncio
import contextlib
import multiprocessing
from collections.abc import Iterator
from multiprocessing.connection import Connection
from urllib.parse import urlsplit

HOST = "127.0.0.1"


@contextlib.contextmanager
def far(url: str, round_trip: float) -> Iterator[str]:
    """The same server's URL, with half the time each way, and one round trip to connect."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_main, args=(theirs, urlsplit(url).port, round_trip))
    process.start()
    try:
        yield f"http://{HOST}:{ours.recv()}"
    finally:
        process.kill()
        process.join()


def _main(pipe: Connection, port: int, round_trip: float) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(round_trip)
        replies, requests = await asyncio.open_connection(HOST, port)
        await asyncio.gather(carry(reader, requests), carry(replies, writer))

    async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        later = asyncio.get_running_loop().call_later
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                later(round_trip / 2, sink.write, data)
        later(round_trip / 2, sink.close)

    async def serve() -> None:
        server = await asyncio.start_server(connect, HOST, 0)
        pipe.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())
