"""A server inside someone else's event loop."""

import asyncio
import socket

import httpx
import psutil

from skillos.config.serve import Serve
from skillos.serve.server import serve


async def test_a_cancelled_server_leaves_the_loop_watching_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = asyncio.create_task(serve(Serve.parse({"repo": tmp_path, "port": port})))
    await asyncio.sleep(0)
    [listener] = [each.fd for each in psutil.Process().net_connections() if each.laddr.port == port]
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        assert (await http.get(f"http://127.0.0.1:{port}/healthz")).is_success
    server.cancel()
    await asyncio.wait([server])
    assert not asyncio.get_running_loop().remove_reader(listener)
