import re
from itertools import count

import numpy as np
import pytest
from skills_ref import validate

from skillos import envs
from skillos.agents import Turn
from skillos.envs import Task
from skillos.errors import InputError
from skillos.methods.skillx.library import at_level, level_of, only, tools_of
from skillos.methods.skillx.merge import clusters
from skillos.methods.skillx.use import retrieve
from skillos.skills import Skill, SkillRepo
from tests.methods.building import Kitchen, Rule, answering, asked, build, make, names, stored

PLAN, FUNCTIONAL, ATOMIC = "Distil a successful", "accomplishes one step", "documents one tool"
GENERAL, SCHEMA, MERGE = "general enough", "uses its tools correctly", "Merge skills"
DRAFT, SELECT, SUMMARY, POSE = "Draft a plan", "Select the skills", "Shorten something", "write a new task"


def draft(name="warm-food", body="Heat <object>.", tools=("heat",), description="warm food"):
    return {"name": name, "description": description, "body": body, "tools": list(tools)}


def add(**fields):
    return {"action": "add", "skill": draft(**fields)}


ANSWERS = {
    PLAN: {"steps": [{"goal": "warm the food", "tools": ["heat"]}]},
    FUNCTIONAL: add(),
    ATOMIC: add(name="walk", body="Go to <place>.", description="walk somewhere"),
    GENERAL: {"passes": True},
    SCHEMA: {"passes": True},
    MERGE: {"skills": [draft("merged")]},
    DRAFT: {"steps": [{"goal": "warm food DRAFTED"}, {"goal": "walk somewhere"}]},
    SELECT: lambda prompt: {"names": re.findall(r"^name: (.*)", prompt, re.M)},
    SUMMARY: {"summary": "IN SHORT"},
    POSE: lambda prompt: {"task": f"Put another way: {prompt.split('# Task')[1].splitlines()[1]}"},
}


async def run(folder, answers=(), executor=None, **keys):
    builder = answering(ANSWERS | dict(answers))
    keys = {"rounds": 1, "train_tasks": 1, "explore": False} | keys
    return await build("skillx", folder, executor or Rule(), builder, **keys), builder


def bodies(method, level="functional"):
    return [skill.body for skill in only(level, method.skills)]


async def test_a_success_gives_three_levels_that_other_agents_can_read(tmp_path):
    method, builder = await run(tmp_path, executor=(executor := Rule()))
    assert len({seed for *_, seed in executor.calls}) == 4
    assert {c.temperature for _, c, _ in executor.calls} == {r.temperature for r in builder.requests} == {0.9}
    on_disk = SkillRepo.load(tmp_path / "skills")
    assert set(on_disk) == set(method.skills)
    assert {(level_of(skill), skill.body, *tools_of(skill)) for skill in on_disk} == {
        ("plan", "1. warm the food (tools: heat)"),
        ("functional", "Heat <object>.", "heat"),
        ("atomic", "Go to <place>.", "go to"),
    }
    assert [validate(folder) for folder in (tmp_path / "skills").iterdir()] == [[]] * 3
    assert [len(asked(builder, key)) for key in (ATOMIC, GENERAL, SCHEMA)] == [1, 1, 2]


async def test_only_the_shortest_success_of_a_task_is_read(tmp_path):
    lengths, wins = iter([1, 3, 2, 4]), iter([False, True, True, True])
    executor = Rule(lambda *_: next(wins), lambda *_: (Turn("heat egg", "ok"),) * next(lengths))
    _, builder = await run(tmp_path, executor=executor)
    assert [prompt.count("Action: heat egg") for prompt in asked(builder, PLAN)] == [2]


@pytest.mark.parametrize(("summary", "seen"), [(ANSWERS[SUMMARY], "IN SHORT"), ("no JSON", "[...]")])
async def test_a_long_observation_is_summarised_or_else_cut(tmp_path, summary, seen):
    executor = Rule(turns=lambda *_: (Turn("heat egg", "long " * 2000), Turn("heat egg", "brief")))
    _, builder = await run(tmp_path, {SUMMARY: summary}, executor)
    [prompt] = asked(builder, PLAN)
    assert seen in prompt and "brief" in prompt and prompt.count("long") <= 1200


@pytest.mark.parametrize(
    ("answers", "counted"),
    [
        ({GENERAL: {"passes": False}}, "failed_general_filter"),
        ({GENERAL: "perhaps"}, "failed_general_filter"),
        ({SCHEMA: lambda prompt: {"passes": "warm-food" not in prompt}}, "failed_schema_filter"),
        ({FUNCTIONAL: add(tools=["teleport"])}, "failed_schema_filter"),
        ({FUNCTIONAL: {"action": "add"}}, "malformed"),
        ({FUNCTIONAL: add(body=" ")}, "malformed"),
        ({FUNCTIONAL: add(body="\ud800")}, "malformed"),
        ({FUNCTIONAL: add(name="???")}, "malformed"),
        ({PLAN: {"steps": []}}, "malformed"),
    ],
)
async def test_a_bad_skill_stays_out_and_leaves_its_tools_to_atomic_skills(tmp_path, answers, counted):
    method, builder = await run(tmp_path, answers)
    assert bodies(method) == [] and stored(tmp_path)[counted] >= 1
    assert sorted(prompt.splitlines()[-1] for prompt in asked(builder, ATOMIC)) == ["go to", "heat"]


async def test_without_tools_there_are_no_atomic_skills_and_no_schema_filter(tmp_path):
    method, builder = await run(tmp_path, env=Kitchen(tools={}))
    assert sorted(map(level_of, method.skills)) == ["functional", "plan"] and not asked(builder, SCHEMA)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"action": "keep", "existing": "old"}, ["Old."]),
        ({"action": "modify", "existing": "old", "skill": draft("old", "New.")}, ["New."]),
        ({"action": "modify", "existing": "absent", "skill": draft(body="New.")}, ["Old.", "New."]),
        (add(name="old", body="New."), ["Old.", "New."]),
    ],
)
async def test_add_modify_and_keep(tmp_path, answer, expected):
    SkillRepo([at_level(Skill.create("old", "ancient lore", "Old."), "functional", ["heat"])]).save(
        tmp_path / "in"
    )
    method, builder = await run(tmp_path / "out", {FUNCTIONAL: answer}, library=tmp_path / "in")
    assert "ancient lore" in asked(builder, FUNCTIONAL)[0] and len(asked(builder, ATOMIC)) == 1
    assert bodies(method) == expected
    assert set(SkillRepo.load(tmp_path / "out/skills")) == set(method.skills)
    assert SkillRepo.load(tmp_path / "in")["old"].body == "Old."


@pytest.mark.parametrize(
    ("merge", "size", "calls", "left"),
    [
        (ANSWERS[MERGE], 15, 1, 1),
        (ANSWERS[MERGE], 2, 2, 3),
        ({"skills": [draft("part-one"), draft("part-two", tools=["teleport"])]}, 15, 1, 2),
        ({"skills": [draft()] * 6}, 15, 1, 5),
        ({"skills": []}, 15, 2, 5),
    ],
)
async def test_a_cluster_is_merged_or_split_and_survives_a_bad_reply(tmp_path, merge, size, calls, left):
    number = count()
    answers = {FUNCTIONAL: lambda _: add(body=f"Way {next(number)}."), MERGE: merge}
    method, builder = await run(tmp_path, answers, train_tasks=5, cluster_size=size)
    assert (len(asked(builder, MERGE)), len(bodies(method)), len(bodies(method, "plan"))) == (calls, left, 5)
    assert len(SkillRepo.load(tmp_path / "skills")) == left + 6
    assert all(tools_of(skill) == {"heat"} for skill in only("functional", method.skills))


def test_clusters_are_those_of_dbscan():
    dbscan = pytest.importorskip("sklearn.cluster").DBSCAN(eps=0.1, min_samples=1, metric="cosine")
    rows = np.random.default_rng(0).normal(size=(80, 4))
    labels = dbscan.fit_predict(rows := rows / np.linalg.norm(rows, axis=1, keepdims=True))
    assert 5 < len(set(labels)) < 60
    assert clusters(rows, 0.1) == [np.flatnonzero(labels == label).tolist() for label in sorted(set(labels))]


@pytest.mark.parametrize(
    ("solved", "rounds", "chosen"), [((1, 2, 3), 3, 3), ((2, 4, 3), 3, 2), ((2, 2, 6), 2, 1)]
)
async def test_the_round_is_chosen_on_validation(tmp_path, solved, rounds, chosen):
    def rule(task, context, seed):
        split, number = task.id.split("-")
        return split == "train" or int(number) < solved[int(re.search(r"Version (\d)", context.text)[1]) - 1]

    version = count(1)
    revise = lambda _: add(body=f"Version {next(version)}") | {"action": "modify", "existing": "warm-food"}  # noqa: E731
    method, _ = await run(tmp_path, {FUNCTIONAL: revise}, executor := Rule(rule), rounds=3)
    assert bodies(method) == [f"Version {chosen}"] and len(bodies(method, "plan")) == 1
    assert {"rounds": rounds, "chosen_round": chosen}.items() <= stored(tmp_path).items()
    assert any(task.id.startswith("train") and "Version 1" in c.text for task, c, _ in executor.calls)


async def test_exploration_goes_to_unused_and_risky_tools(tmp_path):
    def turns(task, seed):
        return (Turn("Go to oven" if task.family == "heat" else "cool wine", "ok"), Turn("heater on", "no"))

    executor = Rule(lambda task, context, _: task.family == "heat" or "exploring" in context.text, turns)
    method, builder = await run(tmp_path, executor=executor, explore=True, train_tasks=6)
    explored = [context for _, context, _ in executor.calls if context.temperature == 1.0]
    assert len(explored) == 6 and not asked(builder, POSE)
    assert re.search(
        "heat, which has never.*cool, with which attempts often fail.*: go to", explored[0].text, re.S
    )
    assert len(bodies(method, "plan")) == 6


async def test_new_tasks_are_posed_where_the_environment_can_check_them(tmp_path):
    env = envs.make("routing")
    method, _ = await run(tmp_path, executor=(executor := Rule()), env=env, explore=True, train_tasks=2)
    posed = {task for task, *_ in executor.calls} - set(env.tasks("train"))
    assert len(posed) == stored(tmp_path)["new_tasks"] == 2 and len(bodies(method, "plan")) == 4
    for task in posed:
        [source] = [old for old in env.tasks("train") if task.text == f"Put another way: {old.text}"]
        async with env.open(task) as new, env.open(source) as old:
            assert await new.step("red") == await old.step("red")


@pytest.mark.parametrize(
    "levels", [None, [], ["plan"], ["functional"], ["atomic"], ["plan", "atomic"], ["functional", "atomic"]]
)
async def test_any_levels_can_be_given_but_never_the_draft(tmp_path, levels):
    await run(tmp_path, train_tasks=6)
    keys = {} if levels is None else {"levels": levels}
    builder = answering(ANSWERS)
    method = make("skillx", builder, library=tmp_path / "skills", rounds=0, **keys)
    context = await method.recall(Task("t", "cool some wine"), 0)
    assert set(map(level_of, context.skills)) == set(method.levels) and "DRAFTED" not in context.text
    assert all("wine" in plan.description for plan in only("plan", context.skills))
    assert len(builder.requests) == (2 if method.levels else 0)
    assert all(prompt.count("description: cool some wine") == 1 for prompt in asked(builder, DRAFT))
    assert all("1. warm food DRAFTED" in prompt for prompt in asked(builder, SELECT))


async def test_a_plan_reaches_the_executor_only_if_it_is_near_and_selected(tmp_path):
    method, builder = await run(tmp_path, train_tasks=6, levels=["plan"])
    assert not (await method.recall(Task("t", "paint the fence"), 0)).skills and not asked(builder, DRAFT)
    assert len((await method.recall(Task("t", "cool some wine in ice"), 0)).skills) == 1
    method, _ = await run(tmp_path / "other", {SELECT: {"names": []}}, train_tasks=6, levels=["plan"])
    assert not (await method.recall(Task("t", "cool some wine in ice"), 0)).skills


@pytest.mark.parametrize(
    ("written", "tool"), [("go", "go to"), ("Go to", "go to"), ("heat <object>", "heat"), ("heat()", "heat")]
)
async def test_a_tool_is_known_however_the_builder_writes_it(tmp_path, written, tool):
    method, _ = await run(tmp_path, {FUNCTIONAL: add(tools=[written])})
    assert list(map(tools_of, only("functional", method.skills))) == [{tool}]


async def test_what_a_filter_drops_is_shown_with_its_reason(tmp_path):
    await run(tmp_path, {GENERAL: {"reason": "It names one egg.", "passes": False}})
    dropped = (tmp_path / "dropped/round-1.md").read_text()
    assert "By the general filter: It names one egg." in dropped and "Heat <object>." in dropped


@pytest.mark.parametrize(
    ("answers", "given", "malformed"),
    [
        ({SELECT: {"names": ["walk", "invented"]}}, {"walk"}, 0),
        ({SELECT: "all of them"}, {"walk", "warm-food"}, 2),
        ({DRAFT: "no plan"}, {"warm-food"}, 2),
        ({DRAFT: {"steps": [{"goal": "unrelated"}]}}, set(), 0),
    ],
)
async def test_the_builder_selects_and_its_bad_replies_are_counted(tmp_path, answers, given, malformed):
    method, _ = await run(tmp_path, answers, levels=["functional", "atomic"])
    context = await method.recall(Task("t", "warm my food"), 0)
    assert (set(names(context.skills)), context.malformed) == (given, malformed)


def rows_at(*cosines, shared=()):
    """Rows with these cosines to the first axis. The rest of each is its own, unless it is in `shared`."""
    rows = np.zeros((len(cosines), len(cosines) + 2))
    for i, cosine in enumerate(cosines):
        rows[i, [0, 1 if i in shared else i + 2]] = cosine, np.sqrt(1 - cosine**2)
    return rows


@pytest.mark.parametrize(
    ("rows", "keys", "expected"),
    [
        (rows_at(0.44, 0.46), {}, [1]),
        (rows_at(0.71, 0.8, 0.73), {}, [1, 2]),
        (rows_at(0.7, 0.71, 0.72, 0.73, 0.74), {}, [4, 3, 2, 1]),
        (rows_at(0.8, 0.79, 0.75, shared=(0, 1)), {}, [0, 2]),
        (rows_at(0.8, 0.79, 0.75, shared=(0, 1)), {"duplicate_cosine": 1, "max_skills": 2}, [0, 2]),
        (rows_at(0.8, 0.79, 0.75, shared=(0, 1)), {"duplicate_cosine": 1, "relevance": 1}, [0, 1, 2]),
    ],
)
def test_thresholds_duplicates_and_diversity(rows, keys, expected):
    assert retrieve(np.eye(rows.shape[1])[:1], rows, make("skillx", **keys)) == expected


def test_each_step_brings_its_own_skills_up_to_eight():
    assert retrieve(np.eye(12)[1:], np.eye(12), make("skillx")) == list(range(1, 9))


def test_no_rounds_need_a_library():
    with pytest.raises(InputError, match="rounds=0 needs"):
        make("skillx", rounds=0)
