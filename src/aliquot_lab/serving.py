"""Serves an aiohttp application over TLS, as the registry, the kubelets and the webhooks all do."""

import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from aliquot_lab.layout import LOOPBACK


@asynccontextmanager
async def serve(
    app: web.Application, tls: ssl.SSLContext, host: str = LOOPBACK, port: int = 0
) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port; 0 asks the kernel for a free one."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        listener = socket.create_server((host, port))
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield listener.getsockname()[1]
    finally:
        await runner.cleanup()
