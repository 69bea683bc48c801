"""What the baselines, the judge and the curator are given, against their papers."""

from dataclasses import replace

import numpy as np
import pytest

from skillos import api, envs, needs
from skillos.agents import Context, Episode, Outcome, Turn, Verdict
from skillos.agents.curator import Curator
from skillos.agents.executor import make_executor
from skillos.agents.judges import make_judge
from skillos.config import Config
from skillos.envs import Task
from skillos.errors import InputError
from skillos.evaluate.plan import _executors
from skillos.llm.roles import Models
from skillos.methods.assay import effects
from skillos.rewards import make_terms
from skillos.stream.records import Record
from skillos.train import check
from tests.evaluate.world import Oracle
from tests.helpers import Scripted, Words, insert, models
from tests.methods.building import Rule, answering, build, library, make
from tests.methods.test_offline import ANSWERS, METHODS, Bench

WON = Episode(Task("t", "heat an egg"), (Turn("heat", "ok"),), Outcome(True, 1.0))


async def test_assay_measures_without_thinking_and_is_tested_as_the_others_are(tmp_path):
    given, executor = library(tmp_path / "in", a="Heat it."), Rule()
    method = await build("assay", tmp_path / "out", executor, library=given, restructure=False)
    assert {context.thinking for _, context, _ in executor.calls} == {False}
    assert (await method.recall(WON.task, 0)).thinking is None
    env, model = envs.make("routing"), Scripted("<action>red</action>")
    await make_executor(env, models(executor=model)).run(env.tasks("test")[0], Context(thinking=False), 0)
    assert model.requests[0].thinking is False


def test_retiring_only_what_is_proven_keeps_skills_that_help_one_family():
    rng, retired = np.random.default_rng(0), []
    for _ in range(60):
        masks = effects.random_masks(rng, 15, 12, 20, 0.4)
        chance = 0.3 + 0.5 * masks[:, :, 0] * (np.arange(15) < 3)[:, None]
        found = effects.differences(masks, (rng.random((15, 12)) < chance).astype(float))
        retired.append([found.idle(0.1, proven)[0] for proven in (False, True)])
    paper, proven = np.mean(retired, axis=0)
    assert paper > 0.3 and proven < 0.1


async def test_reasoningbank_is_told_how_its_items_are_found():
    builder = Scripted('{"items": []}')
    await make("reasoningbank", builder).learn(WON, Verdict(True), Context(), 0)
    assert "found by matching its words" in builder.prompts[0]


def test_the_writers_stay_the_same_whichever_executor_is_tested():
    variants = _executors(Config.parse({"executor": {"model": "small"}, "eval": {"executors": ["big"]}}))
    assert [variants["big"].role(role).model for role in ("builder", "curator", "judge")] == [
        "small",
        "small",
        "big",
    ]


class Writer(Oracle):
    async def generate(self, request):
        if "You route" in request.messages[0]["content"]:
            return await Scripted("<action>red</action>").generate(request)
        return await answering(ANSWERS | {"": insert("note")}).generate(request)


def evaluate(folder, recipe, *more):
    shared = [
        "env=routing",
        f"executor.custom._target_={__name__}.Writer",
        "judge.truth=true",
        "eval.seeds=1",
    ]
    return api.evaluate(recipe, [*shared, "eval.tasks=4", f"run.dir={folder}", *more])


@pytest.mark.parametrize(("transfer", "built"), [(False, 4), (True, 1)])
def test_with_transfer_one_library_meets_every_benchmark_and_executor(tmp_path, transfer, built):
    more = [
        "eval.envs={other: {name: routing, seed: 1}}",
        "eval.executors=[big]",
        f"eval.transfer={transfer}",
    ]
    run = evaluate(tmp_path, "smoke", "methods=[wikiskill]", "method.wikiskill.train_tasks=999", *more)
    assert len(list(tmp_path.glob("libraries/*/*/wikiskill"))) == built
    assert [row.episodes for row in run.results if row.method == "wikiskill"] == [4] * 4
    read = "".join(file.read_text() for file in tmp_path.glob("libraries/routing/tiny/wikiskill/raw/0/*"))
    assert read and any(task.text in read for task in envs.make("routing", seed=1).tasks("test")) != transfer


@pytest.mark.parametrize("method", ["skillx", "assay", "wikiskill"])
def test_a_papers_ablations_are_one_command(tmp_path, monkeypatch, method):
    monkeypatch.setattr(Models, "embedder", Words())
    config = api.evaluation_config([f"recipe=ablate_{method}"])
    small = {
        "skillx": "train_tasks=2 val_tasks=2",
        "assay": "base_tasks=2 dev_tasks=2 masks=3",
        "wikiskill": "train_tasks=2 val_tasks=2 iterations=1",
    }
    keys = [f"method.{name}.{key}" for name in config.methods for key in small[method].split()]
    run = evaluate(tmp_path, f"ablate_{method}", *keys, "curator.model=null", "executor.base_url=null")
    assert [row.method for row in run.results] == ["none", *config.methods] and len(config.methods) >= 3
    assert {row.episodes for row in run.results} == {4}


@pytest.mark.parametrize(
    ("told", "rewarded", "score"), [(False, None, 0), (False, True, 1), (True, None, 1), (True, False, 0)]
)
async def test_what_the_curator_is_told_and_what_is_rewarded_are_two_switches(told, rewarded, score):
    settings = {"judge": {"truth": told}, "rewards": {"truth": rewarded, "content": 0}}
    cast = models(settings, judge=Scripted('{"success": false}'))
    verdict = await make_judge("generic", cast)(WON, 0)
    assert (
        verdict.success,
        await make_terms(cast)[0](Record(1, WON.task, episode=WON, verdict=verdict), 0),
    ) == (told, score)
    assert ("judge" in needs.needed_roles(cast.config, training=True)) == (not told or rewarded is False)


@pytest.mark.parametrize("turns", [1, 2])
async def test_on_a_task_of_one_turn_the_curator_sees_the_reasoning(turns):
    env, model = envs.make("routing", max_turns=turns), Scripted("<think>WHY</think>So <action>red</action>")
    episode = await make_executor(env, models(executor=model)).run(env.tasks("test")[0], Context(), 0)
    prompt = (
        Curator(Scripted(), Config().curator).request(episode, Verdict(True), [], 0).messages[-1]["content"]
    )
    assert ("Reasoning: WHY\nSo\nAction: red" in prompt) == ("WHY" in prompt) == (turns == 1)


def test_the_curator_is_never_held_to_its_tools_in_training():
    config = api.training_config(["recipe=smoke", "curator.constrained=true"])
    with pytest.raises(InputError, match="rewards the form"):
        check(config)


def test_routing_by_message_shares_categories_and_no_text():
    env = envs.make("routing", split_by="message", categories=6)
    train, val, test = (env.tasks(split) for split in ("train", "val", "test"))
    assert len({task.text for task in train + val + test}) == len(train + val + test) == len(env.tasks("all"))
    assert {task.family for task in test} <= {task.family for task in train} and len(
        {t.family for t in train}
    ) == 6
    assert set(env.stream("test", 0)) <= set(test)


HINT = "The answer should have named Ulm."


def told(success):
    return replace(WON, outcome=Outcome(success, float(success)), feedback=HINT)


@pytest.mark.parametrize("name", ["skillos", "reasoningbank", "memp"])
async def test_every_method_that_learns_along_a_stream_reads_the_graders_feedback(name):
    writer = Scripted("{}")
    await make(name, writer, curator=writer).learn(told(True), Verdict(True), Context(), 0)
    assert HINT in writer.prompts[0]


async def test_the_briefer_reads_the_graders_feedback():
    method = make("briefing", writer := Scripted("Do so."), keep="all")
    await method.learn(told(False), Verdict(False), Context(), 0)
    await method.recall(WON.task, 0)
    assert HINT in writer.prompts[0]


@pytest.mark.parametrize("name", METHODS)
async def test_every_method_that_builds_a_library_reads_the_graders_feedback(tmp_path, name):
    class Grading(Rule):
        async def run(self, task, context, seed):
            return replace(await super().run(task, context, seed), feedback=HINT)

    bench = Bench()
    bench.executor = Grading(bench.executor.rule)
    await bench.build(name, tmp_path)
    assert any(HINT in prompt for prompt in bench.builder.prompts + bench.curator.prompts)


async def test_the_feedback_outlasts_a_cut_and_never_reaches_the_judge():
    long = replace(told(True), turns=(Turn("look", "x" * 90),) * 900)
    writer, judge = Scripted("{}"), Scripted('{"success": true}')
    method = make("reasoningbank", writer, config={"builder": {"max_prompt_tokens": 600}})
    await method.learn(long, await make_judge("generic", models(judge=judge))(long, 0), Context(), 0)
    assert HINT in writer.prompts[0] and "[...]" in writer.prompts[0] and HINT not in judge.prompts[0]


@pytest.mark.slow
def test_the_ranking_recipe_holds_every_method_to_one_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(Models, "embedder", Words())
    roles = ("executor", "builder", "curator")
    scripted = [f"{role}.custom._target_={__name__}.Writer" for role in roles]
    unset = [f"{role}.model=null" for role in roles]
    run = api.evaluate(
        "ranking", [*scripted, *unset, "eval.seeds=1", "eval.build_episodes=100", f"run.dir={tmp_path}"]
    )
    spent = {row.method: row.prepare_episodes for row in run.results if row.prepare_episodes}
    assert spent.keys() >= set(METHODS) and max(spent.values()) <= 100
    assert set(run.summary.standings[0].ranked) == {"none", *run.config.methods} - {"ceiling"}
