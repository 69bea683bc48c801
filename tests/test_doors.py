"""The manual's three first pages as they are written, with tiny or scripted models in place of real ones."""

import asyncio
import json
import re
import shlex
from pathlib import Path

import pytest

from skillos import SkillRepo, api, cli
from skillos.launch.processes import Processes
from tests.helpers import insert
from tests.mock_server import Mock, said, words
from tests.serve.support import server_process, until

pytestmark = pytest.mark.slow


class Page:
    def __init__(self, name, **stand_ins):
        """Saves the page's files in the working folder. `stand_ins` replace words of its commands."""
        self.text = (Path(__file__).parents[1] / "docs" / name).read_text()
        for file, text in re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", self.text, re.DOTALL):
            Path(file).write_text(text)
        lines = re.findall(r"^(?:PYTHONPATH=. )?skillos (.*)", self.text, re.MULTILINE)
        for word, stand_in in stand_ins.items():
            lines = [re.sub(rf"={word}\b", f"={stand_in}", line) for line in lines]
        self.commands = list(map(shlex.split, lines))

    async def run(self):
        for command in self.commands:
            if command[0] != "serve":
                await asyncio.to_thread(cli.main, command)

    def serving(self):
        [keys] = [command[1:] for command in self.commands if command[0] == "serve"]
        return server_process(*(key.replace("=", f"={Path.cwd()}/") for key in keys))

    def curl(self, http):
        """The answer to the last request."""
        recall_id = ""
        for curl in re.findall(r"^curl .*?$(?=\n\n|\n```)", self.text, re.MULTILINE | re.DOTALL):
            _, url, *data = shlex.split(curl.replace("ID_FROM_THE_REPLY", recall_id))
            path = url.removeprefix("localhost:8765")
            answer = http.post(path, json=json.loads(data[1])) if data else http.get(path)
            recall_id = answer.raise_for_status().json().get("recall_id", recall_id)
        return answer.json()


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


async def test_from_an_api_key_to_better_skills_that_are_served_beside_the_old(monkeypatch):
    def reply(body):
        prompt = " ".join(words(body))
        if "insert_skill" in prompt:
            return said(insert("teams", "Which team takes a case", "Look at the list of teams."))
        if "list of teams" not in prompt:
            return said(r'\boxed{sales} {"success": false}')
        rows = [line.split(",") for line in Path("tasks.csv").read_text().splitlines()]
        team = next((team for question, team in rows[1:] if question in prompt), "")
        return said(rf'\boxed{{{team}}} {{"success": true}}')

    monkeypatch.setenv("MY_KEY", "secret")
    Path("skills").mkdir()
    chats = [
        [{"role": "user", "content": f"Job {n}"}, {"role": "assistant", "content": "Done"}] for n in range(20)
    ]
    Path("logs.jsonl").write_text(
        "\n".join(json.dumps({"messages": chat, "success": True}) for chat in chats)
    )
    async with Mock(owner="someone", reply=reply).serving() as server:
        await (page := Page("improve.md", MODEL="m", URL=server.url)).run()
    assert "teams" in SkillRepo.load("better") and Path("from-logs").is_dir() and not SkillRepo.load("skills")
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer secret"}
    with page.serving() as (http, _):
        effect = page.curl(http)
    assert effect["verdict"] == "unknown" and '"episodes": 1' in json.dumps(effect)


def test_from_the_doctor_to_the_papers_table_a_sweep_and_an_export(monkeypatch, capsys):
    """tests/launch has the same commands under Slurm. Here each job runs at once, in this process."""

    def in_this_process(self, command, log):
        cli.main(command[command.index("skillos") + 1 :])
        return 0

    monkeypatch.setattr(Processes, "run", in_this_process)
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    small = ["recipe=smoke", "train.steps=1", "eval.tasks=2"]
    smaller = {"doctor": [*small, "seed=0"], "paper": [*small, "seed=0", "--no-ablations"], "sweep": small}
    for name, *args in Page("paper.md").commands:
        if name in (*smaller, "status", "export"):
            kept = [arg for arg in args if not arg.startswith(("--slurm", "--partition", "recipe="))]
            cli.main([name, *kept, *smaller.get(name, ())])
    assert ": finished" in capsys.readouterr().out and Path("runs/paper-alfworld/table.tex").exists()
    assert len(json.loads(Path("runs/weights/sweep.json").read_text())["points"]) == 3
    assert Path("my-curator/skillos.json").exists()


async def test_from_the_quickstart_to_a_reward_of_ones_own_and_a_served_curator():
    page = Page("tutorial.md", quickstart="smoke", budget="smoke env=tickets")
    await page.run()
    assert "reward/short" in api.load_run("runs/short").metrics[0] and Path("both.html").exists()
    assert api.load_run("runs/mine").config.env["name"] == "tickets"
    with page.serving() as (http, _):
        page.curl(http)

        async def curated():
            return http.get("/v1/episodes/ticket-1").json()["status"] != "queued"

        await until(curated)
