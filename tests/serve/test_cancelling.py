"""A server inside someone else's event loop."""

import asyncio

import httpx
import psutil

from skillos.config.serve import Serve
from skillos.serve.server import serve


def listeners():
    return {each for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN}


async def test_a_cancelled_server_leaves_the_loop_watching_nothing(tmp_path):
    others = listeners()
    server = asyncio.create_task(serve(Serve.parse({"repo": tmp_path, "port": 0})))
    await asyncio.sleep(0)
    [listener] = listeners() - others
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
        assert (await http.get(f"http://127.0.0.1:{listener.laddr.port}/healthz")).is_success
    server.cancel()
    await asyncio.wait([server])
    assert not asyncio.get_running_loop().remove_reader(listener.fd)
    assert asyncio.all_tasks() == {asyncio.current_task()}
