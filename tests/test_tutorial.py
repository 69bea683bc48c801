"""docs/tutorial.md as it is written, with the tiny model in place of the small one."""

import asyncio
import re
import shlex
from pathlib import Path

import pytest

from skillos import api, cli
from tests.serve.support import server_process, until

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


@pytest.mark.slow
async def test_from_a_table_to_a_served_curator_and_a_reward_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL):
        Path(name).write_text(text)
    commands = [
        shlex.split(line) for line in re.findall(r"^(?:PYTHONPATH=. )?skillos (.*)", PAGE, re.MULTILINE)
    ]
    [serve] = [words for words in commands if words[0] == "serve"]
    for words in (words for words in commands if words is not serve):
        await asyncio.to_thread(
            cli.main, [word.replace("recipe=quickstart", "recipe=smoke") for word in words]
        )
    assert "reward/short" in api.load_run("runs/short").metrics[0]

    with server_process(*(word.replace("=", f"={tmp_path}/") for word in serve[1:])) as (http, _):
        for curl in re.findall(r"^curl .*?$(?=\n\n|\n```)", PAGE, re.MULTILINE | re.DOTALL):
            words = shlex.split(curl)
            body = {"content": words[3], "headers": {"Content-Type": "application/json"}} if words[2:] else {}
            http.request(
                "POST" if body else "GET", words[1].removeprefix("localhost:8765"), **body
            ).raise_for_status()

        async def curated():
            return http.get("/v1/episodes/ticket-1").json()["status"] != "queued"

        await until(curated)
