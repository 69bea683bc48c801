"""`skillos eval` as it is typed, with real models, engines and checkpoints."""

import pytest

from skillos import cli
from skillos.core.plugins import names
from skillos.evaluate.rows import labels
from skillos.llm.roles import Models
from skillos.runs import RunFolder
from tests.evaluate.world import entries, summary
from tests.helpers import Words, compose

pytestmark = pytest.mark.slow

SMALL = [
    *("eval.seeds=1", "eval.tasks=2", "env.max_turns=1"),
    *(f"{role}.max_tokens=4" for role in ("executor", "curator", "builder")),
    "method.skillx={rounds:1,train_tasks:1,rollouts:1}",
    "method.assay={base_tasks:1,dev_tasks:1,masks:3}",
    "method.wikiskill={iterations:1,train_tasks:1,val_tasks:1,proposer_turns:1}",
    "method.skillopt={train_tasks:1,val_tasks:1}",
    "method.ace={train_tasks:1,val_tasks:1}",
]


def evaluated(folder, *args):
    cli.main(["eval", *args, f"run.dir={folder}"])
    return {row["method"]: row for row in summary(RunFolder(folder))["results"]}


def test_the_comparison_leaves_out_only_methods_that_need_something_more():
    assert set(names("method")) - set(labels(compose(["recipe=compare"]))) <= {
        "fixed",
        "gepa",
        "first",
        "ceiling",
        "improve",
    }


@pytest.mark.parametrize("name", ["routing", "alfworld", "webshop", "aime24"])
def test_one_command_compares_every_method_on_each_benchmark(name, real_data, tmp_path, monkeypatch):
    keys = {
        "routing": lambda: [f"env.path={real_data('banking77')}/train.csv"],
        "alfworld": lambda: [f"env.path={real_data('alfworld')}", "env.workers=1"],
        "webshop": lambda: [
            *(f"env.path={real_data('webshop')}", f"env.index={tmp_path}/index.db", "env.goals=synthetic")
        ],
        "aime24": lambda: [
            f"env.path={real_data('math')}/aime24.jsonl",
            f"env.train_path={real_data('math')}/deepmath_sample.jsonl",
            "env.workers=1",
        ],
    }[name]()
    monkeypatch.setattr(Models, "embedder", Words())
    rows = evaluated(tmp_path / "run", "recipe=compare", "executor=tiny", f"env={name}", *keys, *SMALL)

    assert list(rows) == labels(compose(["recipe=compare"]))
    assert {(row["episodes"], row["missing"]) for row in rows.values()} == {(2, 0)}
    assert all(rows[method]["prepare_tokens"] for method in ("skillx", "assay", "wikiskill"))
    assert rows["reasoningbank"]["malformed"] == rows["wikiskill"]["malformed"] == 1  # a random model


def test_a_run_its_checkpoints_and_its_export_are_curators(tmp_path, capsys):
    # In bfloat16, rounding alone changes what a random model draws.
    small = [
        "recipe=smoke",
        "eval.seeds=1",
        "eval.tasks=2",
        "executor.dtype=float32",
        "curator.dtype=float32",
    ]
    cli.main(["train", *small, f"run.dir={tmp_path}/train", "train.keep=validated"])
    cli.main(["export", f"{tmp_path}/train", f"out={tmp_path}/exported"])
    first, second = (f"{tmp_path}/train/checkpoints/step-{step}" for step in (1, 2))
    curators = f"eval.curators=['{first}','{second}','{tmp_path}/exported',tiny]"
    rows = evaluated(tmp_path / "eval", *small, f"curator={tmp_path}/train", curators)

    steps = {name.removeprefix("skillos:"): row["step"] for name, row in rows.items() if ":" in name}
    assert steps == {"step-1": 1, "step-2": 2, "exported": None, "tiny": None}
    run = RunFolder(tmp_path / "eval")
    assert "Success by checkpoint" in run.report.read_text()
    replies = {e.method: e.record.lesson.reply.text for e in entries(run) if e.method != "none"}
    assert replies["skillos"] == replies["skillos:exported"]

    for mistyped, near in ((f"{tmp_path}/trian", f"{tmp_path}/train'"), (f"{first}7", f"{first}'")):
        with pytest.raises(SystemExit):
            evaluated(tmp_path / "never", *small, f"curator={mistyped}")
        assert f"did you mean '{near}" in capsys.readouterr().err and not (tmp_path / "never").exists()
