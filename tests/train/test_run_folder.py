"""What happens to a training run over weeks: files go missing, it trains on, and others start from it."""

import asyncio
import re
import shutil
from pathlib import Path

import pytest
import yaml
from safetensors.torch import load_file

from benchmarks.micro import micro_settings, write_micro_model
from skillos import InputError, api, cli, curators
from skillos.agents import Episode, Turn, Verdict
from skillos.config.load import load
from skillos.config.serve import Serve
from skillos.envs import Task
from skillos.errors import Stopped
from skillos.runs import RunFolder
from skillos.runs.checkpoints import Checkpoints
from skillos.serve.roles import with_roles
from skillos.train import validation

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("micro")
    small = {"steps": 3, "groups": 1, "rollouts": 4, "save_every": 1, "lora": {"rank": 4, "alpha": 8}}
    settings = micro_settings(write_micro_model(folder / "model"), folder / "run", **small)
    (folder / "micro.yaml").write_text(yaml.safe_dump(settings | {"eval": {"seeds": 2}}))
    api.train(folder / "micro.yaml")
    return folder / "micro.yaml"


@pytest.fixture
def train(recipe, tmp_path, monkeypatch):
    """Trains in `run`, which starts as a copy of a finished run of three steps."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(recipe.with_name("run"), "run")
    return lambda *args: api.train(recipe, ["run.dir=run", *args])


def files():
    return {file: file.read_bytes() for file in Path("run").rglob("[!.]*") if file.is_file()}


def steps(folder="run"):
    return [checkpoint.step for checkpoint in Checkpoints(RunFolder(folder)).all()]


def weights(checkpoint):
    return {k: v.tolist() for k, v in load_file(f"{checkpoint}/curator/adapter_model.safetensors").items()}


@pytest.mark.parametrize("gone", ["checkpoints", "checkpoints/step-0"])
def test_a_run_without_its_first_checkpoint_is_refused_and_loses_nothing(train, gone):
    shutil.rmtree(f"run/{gone}")
    before = files()
    with pytest.raises(InputError, match="step-0 is gone"):
        train("train.steps=4")
    assert files() == before


@pytest.mark.parametrize("name", ["optimizer/adamw.pt", "curator/adapter_model.safetensors"])
def test_a_file_cut_short_is_named_and_the_run_goes_on_from_the_step_before(train, name, caplog):
    whole, file = weights("run/checkpoints/step-3"), Path("run/checkpoints/step-3", name)
    file.write_bytes(file.read_bytes()[:-50])
    assert [row["step"] for row in train("train.steps=4").metrics] == [1, 2, 3, 4]
    assert f"{file} is cut short" in caplog.text and weights("run/checkpoints/step-3") == whole


def test_training_on_keeps_the_earlier_test(train):
    earlier = api.load_run("run").results
    train("train.steps=4")
    assert api.load_run("run/earlier/step-3").results == earlier


def test_what_was_kept_stays_kept(train):
    train("run.dir=kept", "train.validate_every=1", "train.keep=validated")
    train("run.dir=kept", "train.validate_every=1", "train.steps=6")
    assert set(steps("kept")) >= {0, 1, 2, 3, 5, 6}


def test_step_0_wins_if_training_only_harms_and_the_export_says_so(train, monkeypatch, capsys):
    monkeypatch.setattr(validation, "score", lambda entries: 0.5 - entries[0].step / 10 if entries else None)
    run = train("run.dir=worse", "train.validate_every=1")
    assert [row.step for row in run.results] == [None, 0, 0]
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        cli.main(["export", "worse", "out=exported"])
    assert "No step of training beat step 0" in capsys.readouterr().err


def test_the_token_budget_stops_a_run_that_can_resume(train):
    first = api.load_run("run").metrics[0]["tokens/curator"]
    with pytest.raises(Stopped, match=r"train\.token_budget"):
        train("run.dir=poor", f"train.token_budget={first + 1}")
    assert steps("poor")[-1] == 2
    train("run.dir=poor")
    assert weights("poor/checkpoints/step-3") == weights("run/checkpoints/step-3")


@pytest.mark.parametrize("source", ["run", "adapter", "merged"])
def test_training_goes_on_from_a_trained_curator(train, source):
    cli.main(["export", "run", "out=adapter", "adapter_only=true"])
    cli.main(["export", "run", "out=merged", "adapter_only=false"])
    run = train(
        "run.dir=next",
        f"train.init={source}",
        "train.steps=1",
        "train.lora.rank=2",
        "train.warm_start.steps=5",
        "train.kl=0.1",
    )
    before, after = ({row.method: row.streams for row in r.results} for r in (api.load_run("run"), run))
    assert after["untrained"] == before["trained"] != before["untrained"]
    assert run.metrics[0]["kl"] == pytest.approx(0, abs=1e-6)


def test_a_curator_named_by_its_hub_id_brings_its_prompt_and_retrieval(train, monkeypatch):
    cli.main(["export", "run", "out=adapter", "adapter_only=true"])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda name, file: f"adapter/{file}")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name: "adapter")
    config = api.evaluation_config(["env=table", "curator=someone/their-curator"])
    role = config.curator
    assert (config.retrieval.k, role.max_tokens, role.adapter, role.prompt) == (
        1,
        1,
        "adapter",
        "adapter/curator_prompt.jinja",
    )
    assert api.evaluation_config(["env=table", "curator=adapter", "retrieval.k=3"]).retrieval.k == 3


@pytest.mark.parametrize(("given", "used"), [([], 0.6), (["curator.temperature=1"], 1)])
def test_a_curator_is_sampled_as_in_its_training_unless_told_otherwise(tmp_path, given, used):
    curators.write_card(tmp_path, api.training_config(["recipe=quickstart"]))
    args = [f"curator={tmp_path}", *given]
    assert api.evaluation_config(["env=table", *args]).curator.temperature == used
    assert with_roles(load(Serve, args)).curator.temperature == used


def test_rescoring_shows_what_other_weights_would_change(train, capsys):
    def advantages(run):
        return [entry.advantage for entry in run.entries() if entry.phase == "train"]

    same = api.rescore("run", ["rewards.task=1"])
    assert advantages(same) == pytest.approx(advantages(api.load_run("run"))) and any(advantages(same))
    assert "change the sign of 0.0% of 72 advantages" in capsys.readouterr().out
    flipped = api.rescore("run", ["rewards.task=-1"])
    assert advantages(flipped) == pytest.approx([-value for value in advantages(same)])
    share = sum(abs(value) > 1e-9 for value in advantages(same)) / 72
    assert re.search(rf"sign of {share:.1%}.*task +{share:.1%} +0.0%", capsys.readouterr().out, re.DOTALL)


def test_no_secret_is_in_a_run_its_report_or_its_export_and_tested_tasks_were_not_trained_on(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLANTED", "planted-in-the-environment")
    secrets = [
        "rewards.custom.mine._target_=tests.train.test_run_folder.Private",
        "rewards.custom.mine.api_key=planted-in-a-key",
        "rewards.custom.mine.db=postgres://me:planted-in-an-address@127.0.0.1/db",
        "rewards.custom.mine.other=${oc.env:PLANTED}",
    ]
    args = ["run.dir=run", "train.steps=1", "train.validate_every=0", "env.seed=1", *secrets]
    api.train("smoke", args)
    api.train("smoke", args)
    cli.main(["export", "run", "out=curator"])
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"planted-in" in file.read_bytes()]

    for name in ("run", "curator"):
        with pytest.raises(InputError, match=r"was trained on \d+ of these"):
            api.evaluate("smoke", [f"curator={name}", "eval.seeds=8"])

    card = {}
    exec(re.search(r"```python\n(.*?)```", Path("curator/README.md").read_text(), re.DOTALL)[1], card)
    assert card["reply"] == our_reply(card["episode"])


class Private:
    def __init__(self, api_key: str, db: str, other: str):
        assert [value.count("planted-in") for value in (api_key, db, other)] == [1, 1, 1]

    def __call__(self, record, seed):
        return seed % 7


def our_reply(fields):
    episode = Episode(Task("0", fields["task"]), (Turn("heat egg", "It is hot."),))
    assert episode.trajectory == fields["trajectory"]
    return asyncio.run(api.load_curator("curator", temperature=0).curate(episode, Verdict(True), [], 0)).text


@pytest.mark.parametrize("key", ["env", "env.name"])
def test_only_routing_is_evaluated_with_the_quickstarts_settings_by_default(key):
    assert api.evaluation_config([f"{key}=table"]).env == {"name": "table"}
    assert api.evaluation_config([f"{key}=routing"]).recipe == "quickstart"
