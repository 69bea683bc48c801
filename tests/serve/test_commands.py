"""`skillos curate` and `skillos skills`."""

import json

import pytest

from skillos import SkillRepo, cli
from skillos.config.serve import Logs
from skillos.errors import Fault
from skillos.serve.library import Library
from skillos.serve.logs import read_logs
from tests.helpers import Scripted, content, insert, update
from tests.serve import support
from tests.serve.support import CHAT, TALLY, write


def log(tmp_path, *rows):
    (file := tmp_path / "logs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def jobs(*numbers):
    return [{"task": f"job-{number}", "messages": CHAT, "success": True} for number in numbers]


@pytest.fixture
def run(capsys):
    def run(*args, status=0):
        if status:
            with pytest.raises(SystemExit, match=f"^{status}$"):
                cli.main([str(arg) for arg in args])
            return capsys.readouterr().err
        cli.main([str(arg) for arg in args])
        return capsys.readouterr().out

    return run


def test_curate_reads_real_logs(run, real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(support, "tally", lambda: curator)
    curator, files = Scripted(insert("heat-food")), sorted(real_data("logs").glob("*.jsonl"))
    keys = ["logs.messages=output.result.messages", "logs.success=output.result.reward"]
    assert "296 episodes (296 new): 1 edits" in run("curate", *files, TALLY, f"repo={tmp_path}", *keys)
    assert sum(prompt.endswith("# Result\nsuccess") for prompt in curator.prompts) == 12 + 32
    assert 'Action: take_action({"action": "go to sidetable 1"})\nObservation: On the' in curator.prompts[3]
    assert "output.result.messages" in run("curate", *files, TALLY, f"repo={tmp_path}", status=2)


def test_a_log_that_has_grown_is_curated_only_where_it_is_new(run, tmp_path):
    args = TALLY, f"repo={tmp_path / 'skills'}"
    assert "3 episodes (3 new)" in run("curate", log(tmp_path, *jobs(1, 2, 2)), *args)
    assert "4 episodes (1 new)" in run("curate", log(tmp_path, *jobs(3, 1, 2, 2)), *args)
    assert [skill.name for skill in SkillRepo.load(tmp_path / "skills")] == [
        "draft-2",
        "job-1",
        "job-2",
        "job-3",
    ]


def test_curate_stops_at_an_outage_and_resumes(run, tmp_path, monkeypatch):
    script = iter([insert("one"), Fault("down"), Fault("down"), insert("two")])
    monkeypatch.setattr(support, "tally", lambda: Scripted(lambda prompt: next(script)))
    args = "curate", log(tmp_path, *jobs(1, 2)), TALLY, f"repo={tmp_path / 'skills'}"
    assert "down. Run the same command" in run(*args, status=75)
    assert "2 edits" in run(*args)


def test_an_episode_that_fails_after_a_resume_is_reported(run, tmp_path, monkeypatch):
    script = iter([Fault("down"), Fault("down"), *[Fault("refused"), "Hello."] * 3])
    monkeypatch.setattr(support, "tally", lambda: Scripted(lambda prompt: next(script)))
    args = "curate", log(tmp_path, *jobs(1)), TALLY, f"repo={tmp_path / 'skills'}"
    run(*args, status=75)
    assert "1 episodes failed; the same command tries again: refused" in run(*args, status=1)


def test_logs_as_people_save_them(run, tmp_path):
    file = log(tmp_path, *jobs(1, 2))
    clean, text = read_logs(file, Logs()), file.read_text()
    file.write_bytes(
        ("\ufeff" + text.replace("\n", "\r\n\r\n").replace('"user"', '"User"').rstrip()).encode()
    )
    assert read_logs(file, Logs()) == clean and len(clean) == 2
    for spoilt, cause in [(text[:-9], "line 2"), (text[:-9], "cut short"), ("", "is empty")]:
        file.write_text(spoilt)
        assert cause in run("curate", file, TALLY, f"repo={tmp_path / 'skills'}", status=2)


def test_outcomes_as_loggers_write_them(tmp_path, caplog):
    outcomes = [True, 1, 0.7, "0.7", " TRUE", "yes", False, 0, 0.2, "no", None, ""]
    file = log(tmp_path, *({"messages": CHAT, "success": value} for value in outcomes), {"messages": None})
    assert [r.success for r in read_logs(file, Logs(threshold=0.5))] == [True] * 6 + [False] * 4 + [None] * 2
    assert "line 13" in caplog.text


@pytest.mark.parametrize(
    ("row", "key", "cause"),
    [
        ({"messages": CHAT, "success": "mostly"}, "seed=0", "line 2: the outcome 'mostly'"),
        ({"messages": CHAT, "success": float("nan")}, "seed=0", "line 2: the outcome nan"),
        ({"messages": [{"role": "bot"}]}, "seed=0", "line 2: messages.0.role"),
        ({"messages": CHAT}, "logs.success=reward", "no line has logs.success=reward"),
        ({"messages": CHAT}, "logs.messages=message", "did you mean 'messages'"),
    ],
)
def test_a_mistake_in_the_logs_changes_nothing(run, tmp_path, row, key, cause):
    file = log(tmp_path, *jobs(1), row)
    assert cause in run("curate", file, TALLY, f"repo={tmp_path / 'skills'}", key, status=2)
    assert not (tmp_path / "skills").exists()


async def test_skills_shows_and_reverts_history(run, served, tmp_path):
    server = served(
        [insert("heat"), update("heat", new_name="warm", new_content=content(body="Stir.\x1b[2J"))]
    )
    await server.tell(id="first")
    await server.tell(id="second", recall_id="r1.heat")
    assert run("skills", "list", tmp_path).splitlines()[1].split()[:4] == ["warm", "1", "1", "Use"]
    assert run("skills", "show", tmp_path, "warm").endswith("---\nStir.\\x1b[2J\n")
    assert run("skills", "search", tmp_path, "cold", "food", "k=1") == "warm: Use when heating food\n"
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
