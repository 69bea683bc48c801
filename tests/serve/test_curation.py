import asyncio
import json

import pytest
from skills_ref import validate

from skillos.config.serve import Serve
from skillos.errors import Fault, InputError
from skillos.llm import Reply
from skillos.serve import curation
from skillos.serve.roles import with_roles
from tests.helpers import content, delete, insert, update
from tests.serve.support import CHAT, until, write


async def test_the_judge_decides_only_when_no_outcome_is_given(served):
    server = served(judge=['{"success": false}', "no idea", "still none"])
    verdicts = [(await server.tell(success=given))["success"] for given in (True, None, None)]
    assert verdicts == [True, False, None]
    assert [prompt.split("# Result\n")[1].split()[0] for prompt in server.curator.prompts] == [
        "success",
        "failure",
        "unknown",
    ]


@pytest.mark.parametrize("outage", [Fault("down"), InputError("wrong key")])
async def test_an_outage_only_delays_and_order_is_kept(served, monkeypatch, outage):
    monkeypatch.setattr(curation, "FIRST_WAIT", 0.001)
    server = served(lambda prompt: outage)
    for number in range(3):
        await server.http.post(
            "/v1/episodes", json={"id": number, "task": f"t{number}", "messages": CHAT, "success": True}
        )
    worker = asyncio.create_task(server.curation.run())

    async def tried_often():
        return len(server.curator.requests) > 4 * curation.TRIES

    async def drained():
        return (await server.http.get("/healthz")).json() == {"curator": "ready", "skills": 3, "queued": 0}

    await until(tried_often)
    assert (await server.http.get("/healthz")).json() == {"curator": "outage", "skills": 0, "queued": 3}
    assert (await server.http.get("/v1/episodes/0")).json()["error"] == str(outage)
    server.curator.script = lambda prompt: insert(prompt.split("# Task\n")[1][:2])
    await until(drained)
    worker.cancel()
    assert [change.new_name for change in server.library.journal.history()] == ["t0", "t1", "t2"]


@pytest.mark.parametrize("refusal", [Fault("filtered"), RuntimeError("bug"), Reply("", "overflow")])
async def test_an_episode_that_alone_is_refused_fails_and_can_be_sent_again(served, refusal):
    server = served(lambda prompt: refusal if "odd one" in prompt else insert("heat-food"))
    failed = await server.tell("odd one", id="a")
    assert failed["status"] == "failed" and failed["error"] and await server.recall() == []
    assert (await server.tell("plain one", id="a"))["status"] == "done"
    assert await server.recall() == ["heat-food"]


async def test_a_persons_edit_during_curation_is_not_overwritten(served, tmp_path):
    file = write(tmp_path, "heat-food")

    def script(prompt):
        if "Mind the shell" not in prompt:
            file.write_text(content(body="Mind the shell."))
            return update("heat-food", new_content=content(body="Stale."))
        return update("heat-food", new_content=content(body="Mind the shell. Wait."))

    await served(script).tell("heat food")
    assert file.read_text().endswith("Mind the shell. Wait.\n")


async def test_a_lock_holds_from_the_moment_it_is_saved(served, tmp_path):
    file = write(tmp_path, "kept")
    server = served(delete("kept") + update("kept", new_name="other"))
    file.write_text(locked := '---\ndescription: d\nmetadata:\n  locked: "true"\n---\nBody')
    assert [edit["error"] for edit in (await server.tell())["edits"]] == ["kept is locked"] * 2
    assert file.read_text() == locked
    assert (await server.http.get("/v1/skills")).json()["skills"][0]["locked"]


async def test_an_insert_takes_nobodys_place(served, tmp_path):
    broken = write(tmp_path, "broken", "no front matter")
    write(tmp_path / "nested", "deep")
    (tmp_path / "notes").write_text("a file")
    server = served("".join(map(insert, ["broken", "deep", "nested", "notes", "../up"])))
    assert [edit["ok"] for edit in (await server.tell())["edits"]] == [False] * 4 + [True]
    assert broken.read_text() == "no front matter" and (tmp_path / "up" / "SKILL.md").exists()


async def test_every_skill_that_we_create_is_valid_for_skills_ref(served, tmp_path):
    names = ["Heat Égg!", "016", "x" * 99, "true", "a--b_"]
    descriptions = ["Use when: a # b", "'016'", "a --- b", "加热 😀", "'[a], {b}: \"c\"'"]
    script = "".join(map(insert, names, descriptions)) + update("016", new_name="Null")
    assert all(edit["ok"] for edit in (await served(script).tell())["edits"])
    assert [validate(folder) for folder in tmp_path.glob("[!.]*")] == [[]] * len(names)


def test_a_trained_curator_brings_its_k_and_lends_its_base_to_the_judge(tmp_path):
    trained = {
        "model": "org/base",
        "max_prompt_tokens": 512,
        "base_url": "http://site.example",
        "custom": {"a": 1},
    }
    (tmp_path / "skillos.json").write_text(
        json.dumps({"format": 1, "curator": trained, "retrieval": {"k": 1}})
    )
    (tmp_path / "adapter_config.json").write_text("{}")

    def resolved(**settings):
        return with_roles(Serve.parse({"curator": {"model": str(tmp_path)}, **settings}))

    config = resolved()
    assert (config.retrieval.k, config.curator.adapter) == (1, str(tmp_path))
    assert (config.judge.model, config.judge.adapter, config.judge.temperature) == ("org/base", None, 0)
    assert not any(role.base_url or role.custom for role in (config.curator, config.judge))
    assert resolved(retrieval={"k": 5}).retrieval.k == 5
    assert resolved(executor={"model": "big"}).judge.model == "big"
