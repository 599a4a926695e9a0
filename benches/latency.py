"""A loopback proxy that makes a near server answer as late as a distant one."""

import asyncio
import sys
import threading
from contextlib import closing, suppress
from urllib.parse import urlsplit


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    with closing(writer), suppress(ConnectionError):
        while chunk := await reader.read(1 << 20):
            await asyncio.sleep(delay)
            writer.write(chunk)
            await writer.drain()


def delayed(endpoint: str, milliseconds: float) -> str:
    """An endpoint that passes each request on late, until this process ends. A read's request is one chunk."""
    target = urlsplit(endpoint)
    if target.scheme != "http":
        sys.exit("--latency needs an http:// endpoint")

    async def serve(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection(target.hostname, target.port or 80)
        await asyncio.gather(relay(requests, server, milliseconds / 1000), relay(answers, client, 0))

    loop = asyncio.new_event_loop()
    proxy = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
