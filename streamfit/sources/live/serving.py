"""Runs an HTTP application in a thread of its own, with a bound on its connections."""

import asyncio
import logging
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamfit.limits import MAX_HTTP_CONNECTIONS

# A malformed request has had its 400, and is not worth a traceback among the readings.
_log = logging.getLogger("streamfit.http")
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@contextmanager
def running(
    app: web.Application, listener: socket.socket, owed: Collection[object] = (), **options: Any
) -> Iterator[None]:
    """`owed` holds the transports that must have their answer before they are closed."""
    stop = asyncio.Event()

    async def run() -> None:
        runner = web.AppRunner(app, access_log=None, logger=_log, shutdown_timeout=0.1, **options)
        await runner.setup()
        server = runner.server
        assert server

        def hang_up(keep: int) -> None:
            clients = [client.transport for client in server.connections if client.transport]
            for client in [one for one in clients if one not in owed][: max(0, len(clients) - keep)]:
                client.abort()

        def accept() -> asyncio.Protocol:
            # Stalled clients must not use up the file descriptors that sensors need. A new connection is
            # counted only once the loop has set it up, which is before a timer's turn comes.
            loop.call_later(0, hang_up, MAX_HTTP_CONNECTIONS)
            return server()

        # Not `async with`: from Python 3.12 on, that waits for clients that never read.
        listening = await loop.create_server(accept, sock=listener)
        await stop.wait()
        listening.close()
        for _ in range(100):
            if owed:
                await asyncio.sleep(0.01)
        hang_up(keep=0)
        await runner.cleanup()

    loop = asyncio.new_event_loop()
    thread = threading.Thread(
        target=loop.run_until_complete, args=[run()], name="streamfit-http", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()
