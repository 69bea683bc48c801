"""Routing with true labels, and the rule that is its ceiling."""

from dataclasses import replace

import pytest

from skillos import envs, methods
from skillos.agents import Context, Episode, Turn, Verdict
from skillos.errors import InputError
from skillos.methods import Kit
from skillos.skills import Skill
from skillos.skills.size_limit import total_tokens
from tests.helpers import models

ROWS = {
    "Where is my card?": "Card_arrival",
    "Nothing came in the post": " card_arrival",
    "I forgot the code": "Team PIN v1.2",
    "Is it ok?": "Rückerstattung",
}


@pytest.fixture
def env(tmp_path):
    (path := tmp_path / "tickets.csv").write_text(
        "text,category\n" + "".join(f"{t},{c}\n" for t, c in ROWS.items())
    )
    return envs.make("tickets", path=path)


async def episode(env, task, action="nobody"):
    [step] = (await env.follow(task, [action])).steps
    return Episode(task, (Turn(action, step.after.text),)), Verdict(step.after.success)


async def test_the_teams_are_the_tables_categories_as_first_spelt(env):
    tasks, teams = env.tasks("all"), ("Card_arrival", "Rückerstattung", "Team PIN v1.2")
    assert (await env.transcript(tasks[0])).start.actions == teams
    won = [[(await episode(env, task, team))[1].success for team in teams] for task in tasks]
    assert [row.index(True) for row in won] == [0, 0, 2, 1] and sum(map(sum, won)) == 4
    wrong = Skill("a", "b", "Send to team Card_arrival.")
    assert [env.misleads(task, wrong) for task in tasks] == [False, False, True, True]


def test_the_warm_start_shows_either_team_at_several_lengths(env):
    task, old = env.tasks("all")[0], Skill("a", "lost parcel", "b")
    replies = [env.example_reply(task, ["Rückerstattung"], old, seed) for seed in range(400)]
    assert sum("Card_arrival" in skill.body for skill in replies) == pytest.approx(200, abs=30)
    assert {skill.description for skill in replies} == {task.text, f"lost parcel {task.text}"}
    long = replace(task, text="It has been two weeks and still no card")
    descriptions = {env.example_reply(long, [], None, seed).description for seed in range(20)}
    assert descriptions == {long.text, "It has been two weeks and"}


@pytest.mark.parametrize(("limit", "skills"), [(None, 4), (75, 3)])
async def test_the_ceiling_names_the_right_team_and_merges_only_under_a_limit(env, limit, skills):
    rule = methods.make("ceiling", Kit.of(env, models({"library": {"max_tokens": limit}})))
    for task in env.tasks("all"):
        lesson = await rule.learn(*await episode(env, task), Context(), 0)
        assert lesson.written[0].body == env.advice(env.solution(task))
    assert len(rule.repo) == skills
    if limit:
        assert rule.repo["card-arrival"].description == "nothing came post where card"
        assert total_tokens(rule.repo) <= limit


async def test_first_keeps_the_first_message_of_each_team(env):
    rule = methods.make("first", Kit.of(env, models()))
    for task in env.tasks("all"):
        await rule.learn(*await episode(env, task), Context(), 0)
    firsts = {task.family: task.text for task in reversed(env.tasks("all"))}
    assert sorted(skill.description for skill in rule.repo) == sorted(firsts.values())


def test_the_ceiling_is_refused_where_it_knows_no_rule():
    with pytest.raises(InputError, match="only for env=routing"):
        methods.make("ceiling", Kit(models()))
