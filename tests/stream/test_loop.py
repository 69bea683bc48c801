import pytest

from skillos import envs, methods
from skillos.agents import Verdict
from skillos.agents.executor import make_executor
from skillos.agents.judges import make_judge
from skillos.envs import Task
from skillos.errors import Fault
from skillos.methods import Kit
from skillos.stream.loop import Loop
from tests.helpers import Scripted, content, insert, models, update

FAMILY = envs.make("routing").tasks("train")[0].family
TASKS = [Task(str(i), f"heat egg {i}", FAMILY) for i in range(4)]
RED = "<action>red</action>"


async def run(curator, executor=RED, judge='{"success": true}', method="skillos", batch=1):
    roles = {"curator": Scripted(curator), "executor": Scripted(executor), "judge": Scripted(judge)}
    env, all_models = envs.make("routing"), models(**roles)
    made = methods.make(method, Kit.of(env, all_models))
    loop = Loop(made, make_executor(env, all_models), make_judge(env.prompts, all_models), 0, 0, batch)
    return [record async for record in loop.run(TASKS)], roles


async def test_a_new_skill_reaches_the_next_prompt_and_its_record():
    records, roles = await run([insert("heat-egg"), "", "", ""])
    assert ["Put it in the microwave." in prompt for prompt in roles["executor"].prompts] == [
        False,
        *[True] * 3,
    ]
    assert [skill.name for skill in records[1].context.skills] == ["heat-egg"]
    assert set(records[1].usage) == {"executor", "judge", "curator"}


async def test_the_tasks_of_a_batch_share_one_snapshot():
    records, _ = await run([insert("heat-egg"), "", "", ""], batch=3)
    assert [len(record.context.skills) for record in records] == [0, 0, 0, 1]


async def test_the_curator_is_told_the_verdict_and_the_record_keeps_the_truth():
    records, roles = await run("", executor="<action>nobody</action>")
    assert (records[0].verdict, records[0].success) == (Verdict(True), False)
    _, doubted = await run("", executor="<action>nobody</action>", judge='{"success": false}')
    assert roles["curator"].prompts[0] != doubted["curator"].prompts[0]


async def test_no_memory_asks_no_judge():
    _, roles = await run("", method="none")
    assert (len(roles["executor"].requests), roles["judge"].requests) == (4, [])


async def test_a_fault_is_retried_without_playing_the_episode_again():
    records, roles = await run("", judge=[Fault("down"), *['{"success": true}'] * 4])
    assert not any(record.fault for record in records) and len(roles["executor"].requests) == 4


async def test_a_lasting_fault_makes_a_task_missing_and_never_failed():
    records, roles = await run("", executor=lambda prompt: Fault("down") if "egg 1" in prompt else RED)
    assert [record.fault for record in records] == [None, "down", None, None]
    assert records[1].success is None and len(roles["curator"].requests) == 3


async def test_a_bug_is_not_a_fault():
    with pytest.raises(KeyError):
        await run("", executor=[KeyError("bug")])


async def test_ways_to_game_the_reward_are_counted():
    replies = [
        insert("a"),
        "I have added the skill.",
        update("a", new_content=content()),
        insert("a") + insert("b"),
    ]
    records, _ = await run(replies)
    assert [{name: n for name, n in record.lesson.counts.items() if n} for record in records] == [
        {},
        {"silent": 1},
        {"no_change_updates": 1},
        {"duplicate_inserts": 2},
    ]
