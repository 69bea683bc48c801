"""A study that goes on: more streams and rows, other controls, changed inputs, and marks given again."""

import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from skillos import InputError, SkillRepo, api, cli
from skillos.errors import Stopped
from skillos.evaluate import table
from skillos.evaluate.run import evaluate
from skillos.evaluate.summary import summarise
from skillos.llm import Reply
from skillos.report import present, write_report
from tests.evaluate.world import config, oracle_role, run_with, stream_entries, summary
from tests.helpers import Scripted, insert

EVERYTHING = " ".join(
    (Path(__file__).parents[2] / "skillos/envs/routing/messages.csv").read_text().replace(",", " ").split()
)[:900]


def library(folder, team):
    repo = SkillRepo()
    repo.apply(insert("given", json.dumps(EVERYTHING), f"Send to team {team}."))
    repo.save(folder)
    return str(folder)


async def test_more_seeds_and_methods_ask_nothing_twice_and_give_a_fresh_runs_table(tmp_path, oracle, capsys):
    more = {"methods": ["skillos", "reasoningbank"], "eval": {"seeds": 6}}
    fresh = await evaluate(config(tmp_path / "fresh", **more))
    paid, oracle.answered = Counter(oracle.answered), []
    await evaluate(config(tmp_path / "grown", eval={"seeds": 3}))
    grown = await evaluate(config(tmp_path / "grown", **more))
    assert Counter(oracle.answered) == paid and summary(grown) == summary(fresh)
    assert "Reusing 72 episodes" in capsys.readouterr().out
    for change, key in (
        ({"eval": {"seeds": 5}}, "eval.seeds"),
        ({"methods": ["skillos"]}, "methods"),
        ({"builder": {"temperature": 0.1}}, "builder.temperature"),
    ):
        with pytest.raises(InputError, match=f"another run: {key}"):
            await evaluate(config(tmp_path / "grown", **more | change))


async def test_benchmarks_and_curators_are_added_and_then_stay_as_they_are(tmp_path):
    await evaluate(config(tmp_path, methods=[]))
    grid = {
        "envs": {"other": {"name": "routing", "seed": 1, "stream_categories": 1}},
        "curators": {"b": oracle_role()},
    }
    assert (
        len(summary(await evaluate(config(tmp_path, eval=grid, curator={"temperature": 0.5})))["results"])
        == 6
    )
    grid["envs"]["other"]["seed"] = 2
    with pytest.raises(InputError, match=r"eval\.envs\.other\.seed"):
        await evaluate(config(tmp_path, eval=grid, curator={"temperature": 0.5}))


async def test_a_curator_that_edits_nothing_gains_nothing_over_its_library(tmp_path):
    start = {"skillos": {"library": library(tmp_path / "skills", "red")}}
    settings = config(tmp_path / "run", method=start, curator=oracle_role(mute=True), judge={"truth": True})
    found = api.load_run((await evaluate(settings)).path).summary
    [gain] = [row for row in found.comparisons if row.method == "skillos"]
    assert (found.control, gain.control, gain.difference, gain.significant) == ("fixed", "fixed", 0, False)
    assert found.results[1].with_skill > 0 and "over fixed" in table.notes(table.tables_of(found))[0]


async def test_a_library_with_a_broken_skill_and_a_judge_that_never_answers_are_refused(tmp_path):
    folder = library(tmp_path / "skills", "red")
    (tmp_path / "skills/broken").mkdir()
    (tmp_path / "skills/broken/SKILL.md").write_text("no front matter")
    with pytest.raises(InputError, match=r"1 skills in .* cannot be read"):
        await evaluate(config(tmp_path / "a", methods=[], eval={"libraries": [folder]}))
    with pytest.raises(Stopped, match="no readable verdict"):
        await evaluate(config(tmp_path / "b", judge=oracle_role(mute=True)))


def follower():
    return Scripted(lambda prompt: "\\boxed{yes}" if "Say yes" in prompt else "\\boxed{no}")


@pytest.fixture
def exam(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("exam.csv").write_text("question,answer\n" + "".join(f"Is item {n} there?,yes\n" for n in range(30)))
    for name, body in (("old", "Say yes."), ("new", "Say no.")):
        repo = SkillRepo()
        repo.apply(insert("items", "Is an item there", body))
        repo.save(name)
    model = f"executor.custom={{_target_: {__name__}.follower}}"
    return [
        "env=table",
        "env.path=exam.csv",
        "env.split=all",
        model,
        "methods=[]",
        "eval.seeds=1",
        "run.dir=run",
    ]


def test_a_loss_against_the_old_library_fails_the_command(exam):
    check = ["eval", *exam, "eval.libraries=[old,new]", "eval.fail_on_loss=true"]
    with pytest.raises(SystemExit, match="3"):
        cli.main([*check, "eval.control=fixed:old"])
    cli.main([*check, "eval.control=fixed:new"])
    with pytest.raises(InputError, match="did you mean 'fixed:old'"):
        api.evaluate(overrides=[*exam, "eval.libraries=[old,new]", "eval.control=fixed:odl"])


def cramped():
    """Always right, but its context has no room for a skill beside items 20 to 29."""
    return Scripted(
        lambda p: Reply("", "overflow") if re.search(r"(?s)Say yes.*item 2\d", p) else "\\boxed{yes}"
    )


def test_a_library_that_overflows_on_some_tasks_fails_the_command(exam, capsys):
    model = f"executor.custom={{_target_: {__name__}.cramped}}"
    with pytest.raises(SystemExit, match="3"):
        cli.main(["eval", *exam, model, "eval.libraries=[old]", "eval.fail_on_loss=true"])
    assert "Too long" in capsys.readouterr().out and api.load_run("run").results[1].success == 2 / 3


def test_a_corrected_key_is_refused_by_name_and_rescore_grades_without_playing(exam, monkeypatch):
    assert api.evaluate(overrides=exam).results[0].success == 0
    Path("exam.csv").write_text(Path("exam.csv").read_text().replace("yes", "no", 12))
    with pytest.raises(InputError, match=r"exam\.csv has changed"):
        api.evaluate(overrides=exam)
    monkeypatch.delattr(f"{__name__}.follower")
    assert api.rescore("run", ["run.dir=again"]).results[0].success == 0.4
    assert api.load_run("run").results[0].success == 0
    with pytest.raises(InputError, match="holds a run already"):
        api.rescore("run", ["run.dir=run"])
    with pytest.raises(InputError, match="cannot change saved episodes"):
        api.rescore("run", ["executor.temperature=0"])
    Path("exam.csv").write_text(Path("exam.csv").read_text().replace("item 3 ", "thing 3 "))
    with pytest.raises(InputError, match="table-3 is no longer"):
        api.rescore("run", ["run.dir=third"])


def test_an_edited_prompt_or_plug_in_is_refused_by_name(exam, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("grown_grader.py").write_text("def mark(answer, row):\n    return True\n")
    Path("mine.jinja").write_text("{% block user %}{{ task }}{% endblock %}")
    args = [*exam, "executor.prompt=mine.jinja", "env.grader._target_=grown_grader.mark", "eval.tasks=2"]
    api.evaluate(overrides=args)
    for file in map(Path, ("mine.jinja", "grown_grader.py")):
        text = file.read_text()
        file.write_text(text + "\nchanged = 1\n")
        with pytest.raises(InputError, match=f"{file.name} has changed"):
            api.evaluate(overrides=args)
        file.write_text(text)
    assert api.evaluate(overrides=args).results[0].success == 1


async def test_prompts_and_replies_are_kept_and_another_judge_can_mark_them(tmp_path, oracle):
    run = await evaluate(config(tmp_path / "run"))
    record = next(e.record for e in api.load_run(run.path).entries() if e.method == "skillos")
    assert [each.role for each in record.exchanges] == ["judge", "curator"]
    assert record.exchanges[1].reply == record.lesson.reply.text and record.task.text in str(
        record.exchanges[0].messages
    )
    oracle.answered = []
    again = api.rescore(run.path, [f"judge.custom={{_target_: {__name__}.optimist}}"])
    assert set(again.results[1].judge) == {"true_success", "false_success"} and not oracle.answered


def optimist():
    return Scripted('{"success": true}')


def test_curators_of_several_seeds_are_one_row_with_their_spread(tmp_path):
    def wins(count):
        return [[n < count + stream % 2 for n in range(200)] for stream in range(6)]

    played = (
        stream_entries("none", wins(40))
        + stream_entries("skillos:a", wins(60))
        + stream_entries("skillos:b", wins(160))
    )
    run = run_with(tmp_path, [], eval={"curators": {"a": {}, "b": {}}, "pooled": {"both": ["a", "b"]}})
    found = summarise(run, played)
    a, b, both = found.comparisons
    assert a.significant and b.significant and not both.significant
    assert both.difference == pytest.approx(0.35) and found.results[-1].ci_low < found.results[1].ci_low


async def test_a_run_with_a_pooled_row_gets_its_report(tmp_path, oracle):
    pooled = {"curators": {"a": {}, "b": {"temperature": 0.5}}, "pooled": {"both-seeds": ["a", "b"]}}
    run = await evaluate(config(tmp_path, eval=pooled))
    present(run.path)
    assert "both-seeds" in (run.path / "report.html").read_text()


async def test_separate_runs_are_paired_where_their_streams_match(tmp_path, capsys):
    runs = {"a": {}, "b": {"methods": ["skillos", "reasoningbank"]}, "c": {"executor": {"temperature": 0.1}}}
    paths = [(await evaluate(config(tmp_path / name, **keys))).path for name, keys in runs.items()]
    *_, joint = write_report(paths, tmp_path / "all.html")
    [same] = [row for row in joint.summary.comparisons if row.control == f"{paths[0]}: skillos"]
    assert (len(joint.results), same.method, same.difference, same.pairs) == (
        5,
        f"{paths[1]}: skillos",
        0,
        24,
    )
    assert f"{paths[2]} is not paired with {paths[0]}: executor.temperature is 0.1" in capsys.readouterr().out
    assert "is not paired with" in (tmp_path / "all.html").read_text()


@pytest.fixture
async def presented(tmp_path):
    return present((await evaluate(config(tmp_path, methods=["skillos", "shuffled"]))).path).path


def test_tables_and_charts_are_saved_for_a_paper(presented):
    assert "skillos over shuffled" in (presented / "results.csv").read_text()
    assert "| routing | Steps |" in (presented / "paper.md").read_text()
    svg = ElementTree.parse(presented / "charts/success-along-the-stream.svg")
    assert len(svg.findall(".//{*}polyline")) == 3
    assert (presented / "charts/success-along-the-stream.csv").read_text().count("\nskillos,") == 3


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_compiles_unedited(presented):
    odd = run_with(
        presented / "odd",
        stream_entries("none", [[True, False]] * 2, "a_b&%#")
        + stream_entries("[x]^~\\", [[True] * 2] * 2, "a_b&%#", False),
    )
    present(odd.path)
    inputs = "\n\n".join(
        rf"\input{{{folder}{name}}}" for folder in ("", "odd/") for name in ("paper", "results")
    )
    (presented / "main.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main"], cwd=presented, check=True
    )
    assert (presented / "main.pdf").stat().st_size


@pytest.mark.slow
async def test_wandb_gets_results_and_no_address(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    private = {
        "model": "m",
        "base_url": "http://127.0.0.1:9/private-host",
        "extra_body": {"user": "private-name"},
    }
    await evaluate(config(tmp_path, run={"wandb": "team/project"}, annotator=private))
    wandb.teardown()
    sent = b"".join(file.read_bytes() for file in tmp_path.glob("wandb/offline-*/*.wandb"))
    assert b"test/routing/custom/skillos/gain" in sent and b"team" in sent and b"private-" not in sent


def test_a_date_as_the_number_of_streams_gets_one_line():
    with pytest.raises(InputError, match="counts streams"):
        api.evaluate(overrides=["eval.seeds=20240101"])
