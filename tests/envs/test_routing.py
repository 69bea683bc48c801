from collections import Counter

import pytest

from skillos import InputError
from skillos.envs import make
from skillos.envs.routing import TEAMS

SPLITS = ("train", "val", "test")


async def play(env, task, action):
    async with env.open(task) as game:
        first = await game.reset()
        assert (first.text, first.actions, first.done) == (task.text, TEAMS, False)
        return await game.step(action)


async def team_of(env, task):
    return (await play(env, task, "")).text.removeprefix("The right team is ").rstrip(".")


async def rule(env, split="all"):
    one_of_each = {task.family: task for task in env.tasks(split)}
    return {category: await team_of(env, task) for category, task in one_of_each.items()}


def table(tmp_path, rows, header="text,category"):
    (file := tmp_path / "messages.csv").write_text("\n".join([header, *rows]))
    return file


async def test_only_the_team_that_the_feedback_names_succeeds():
    env = make("routing")
    task = env.tasks("test")[0]
    right = await team_of(env, task)
    endings = {
        action: await play(env, task, action)
        for action in [*TEAMS, f" Team {right.upper()}", " ".join(TEAMS)]
    }
    assert [action for action, end in endings.items() if end.success] == [right, f" Team {right.upper()}"]
    assert all(end.done and end.score == end.success for end in endings.values())


async def test_a_category_has_one_team_by_a_rule_that_the_seed_decides():
    env = make("routing")
    teams = await rule(env)
    assert all([await team_of(env, task) == teams[task.family] for task in env.tasks("all")])
    assert teams == await rule(make("routing")) != await rule(make("routing", seed=1))


async def test_banking77_splits_share_no_category_and_no_fixed_answer_pays(real_data):
    env = make("routing", path=real_data("banking77") / "train.csv")
    rules = [await rule(env, split) for split in SPLITS]
    assert [len(teams) for teams in rules] == [47, 15, 15] and len(set().union(*rules)) == 77
    assert sum(len(env.tasks(split)) for split in SPLITS) == len(env.tasks("all")) == 10_003
    for teams in rules:
        counts = Counter(teams.values())
        assert len(counts) == 6 and max(counts.values()) - min(counts.values()) <= 2


def test_a_stream_is_six_unseen_categories_of_ten_messages_shuffled():
    env = make("routing")
    stream = env.stream("test", 0)
    assert list(Counter(task.family for task in stream).values()) == [10] * 6
    assert len(set(stream)) == 60 and set(stream) <= set(env.tasks("test"))
    assert not {task.family for task in stream} & {
        task.family for task in env.tasks("train") + env.tasks("val")
    }
    assert len({task.family for task in stream[:10]}) > 1
    assert stream == make("routing").stream("test", 0) != env.stream("test", 1)


async def test_the_rule_and_the_splits_do_not_depend_on_the_files_order_or_spelling(tmp_path):
    rows = [f"message {n},Thème {n % 10}" for n in range(30)]
    env = make("routing", path=table(tmp_path, rows))
    clean = [await rule(env, split) for split in SPLITS]
    rows[0] = "message 0,THE\u0300ME  0"
    file = table(tmp_path, rows[::-1], "Body,Cate\u0301gorie")
    env = make("routing", path=file, text_column="body", category_column="catégorie")
    assert [await rule(env, split) for split in SPLITS] == clean


async def test_the_warm_start_carries_no_hint_of_the_right_team():
    env, other = make("routing"), make("routing", seed=1)
    tasks = env.tasks("all")
    skills = [env.example_skill(task, seed) for seed, task in enumerate(tasks)]
    assert skills == [other.example_skill(task, seed) for seed, task in enumerate(tasks)]
    right = [await team_of(env, task) in skill.body for task, skill in zip(tasks, skills, strict=True)]
    assert sum(right) / len(right) == pytest.approx(1 / 6, abs=0.07)


def test_a_message_in_chinese_gives_an_example_too(tmp_path):
    env = make("routing", path=table(tmp_path, ["我的卡丢了,卡"]))
    assert env.example_skill(env.tasks("all")[0], 0).description == "我的卡丢了"


def test_too_few_categories_or_a_wrong_split_is_named(tmp_path):
    with pytest.raises(InputError, match="has 2 categories"):
        make("routing", path=table(tmp_path, ["a,x", "b,y"])).tasks("train")
    with pytest.raises(InputError, match="did you mean 'test'"):
        make("routing").tasks("tests")
