"""`skillos skills`."""

import pytest

from skillos.serve.library import Library
from tests.helpers import content, insert, update
from tests.serve.support import write


async def test_skills_shows_and_reverts_history(run, served, tmp_path):
    server = served(
        [insert("heat"), update("heat", new_name="warm", new_content=content(body="Stir.\x1b[2J"))]
    )
    await server.tell(id="first")
    await server.tell(id="second", recall_id="r1.heat")
    assert run("skills", "list", tmp_path).splitlines()[1].split()[:4] == ["warm", "0", "0", "Use"]
    assert run("skills", "show", tmp_path, "warm").endswith("---\nStir.\\x1b[2J\n")
    assert run("skills", "search", tmp_path, "cold", "food", "k=1").startswith(
        "warm: Use when heating food  (score 0."
    )
    assert "heat -> warm  (episode second)" in run("skills", "log", tmp_path).splitlines()[1]
    history = run("skills", "log", tmp_path, "warm")
    assert "(episode first)" in history and "    -Put it in the microwave.\n    +Stir." in history
    assert "another process" in run("skills", "revert", tmp_path, 2, status=2)

    server.stop()
    assert "warm -> heat  (edit 2)" in run("skills", "revert", tmp_path, 2)
    assert run("skills", "erase", tmp_path, "first") == "erased first; its edits stay: 1\n"
    with Library.open(tmp_path, write=False) as library:
        assert (
            library.skill("heat").body == "Put it in the microwave." and not library.episode("first").report
        )


def test_check_names_each_problem(run, tmp_path, caplog):
    write(tmp_path, "folder", "---\nname: other\ndescription: d\n---\nBody")
    assert "expect it at other/SKILL.md" in run("skills", "check", tmp_path)
    write(tmp_path, "broken", "no front matter")
    assert "broken" in run("skills", "check", tmp_path, status=2) and "front matter" in caplog.text


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("", "choose from"),
        ("list", "usage"),
        ("show .", "usage"),
        ("search .", "usage"),
        ("show . x", "no skill"),
        ("log . x", "no skill"),
        ("revert . x", "whole number"),
        ("revert absent 1", "no folder"),
    ],
)
def test_a_mistaken_command_names_its_cause(run, tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in run("skills", *args.split(), status=2)
