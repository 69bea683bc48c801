"""Routing with true labels, and the rule that is its ceiling."""

import re
from dataclasses import dataclass, replace

import pytest

from skillos import envs, methods
from skillos.agents import Context, Episode, Outcome, Turn, Verdict
from skillos.agents.curator import Curator, IndexEntry, LibraryIndex
from skillos.config.roles import CuratorRole
from skillos.envs.routing.tickets import Tickets
from skillos.errors import InputError
from skillos.methods import Kit
from skillos.skills import Skill, SkillRepo
from skillos.skills.calls import format_call, parse_calls
from skillos.skills.size_limit import total_tokens
from skillos.train.player import Player
from skillos.train.sft import example_call
from tests.helpers import Scripted, models, text_of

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
    task, library = env.tasks("all")[0], SkillRepo([Skill.create("Card_arrival", "lost parcel", "b")])
    replies = [env.example_reply(task, ["Rückerstattung"], library, seed).after for seed in range(400)]
    assert sum("Card_arrival" in skill.body for skill in replies) == pytest.approx(200, abs=30)
    assert sum("lost parcel" in skill.description for skill in replies) == pytest.approx(200, abs=30)
    assert {skill.description for skill in replies} == {task.text, f"{task.text} Earlier: lost parcel"}
    long = replace(task, text="It has been two weeks since my order and still no card")
    descriptions = {env.example_reply(long, [], SkillRepo(), seed).after.description for seed in range(20)}
    assert descriptions == {long.text, "It has been two weeks since my order and still"}


@dataclass
class Stubborn:
    """Sends every message to one team."""

    env: Tickets

    async def run(self, task, context, seed):
        played, verdict = await episode(self.env, task, self.env.teams[0])
        return replace(played, outcome=Outcome(verdict.success, verdict.success))


async def test_the_warm_start_inserts_only_where_nothing_is_stored():
    cast = models(
        {
            "executor": {"agent": {"_target_": f"{__name__}.Stubborn"}},
            "curator": {"prompt": "curator_keep"},
            "judge": {"truth": True},
            "library": {"max_tokens": 230},
            "rewards": {"content": 0},
            "grouping": {"size": 8, "families": 2},
            "train": {"warm_start": {"calls": ["insert", "update", "delete"]}},
        },
        curator=Scripted(),
    )
    player, seen = Player(cast.config, envs.make("tickets"), cast), set()
    for number in range(80):
        example = await example_call(player, number)
        [call], prompt = parse_calls(example.reply), text_of(example.prompt)
        seen.add((call.tool, "Earlier: " in prompt))
        assert f'"{call.tool}"' in prompt
    assert seen == {("insert_skill", False), ("update_skill", True), ("delete_skill", True)}


async def test_the_small_curator_is_shown_the_right_teams_skill_however_it_is_spelt(env):
    curator = Curator(Scripted(), CuratorRole(model="m", prompt="curator_keep"))
    entries = [IndexEntry(Skill.create(team, "a", "b").name, f"for {team}", 9, 0, 0) for team in env.teams]
    for task in env.tasks("all"):
        played = await episode(env, task, env.teams[0])
        full, empty = (curator.request(*played, [], 0, LibraryIndex(9, 99, kept)) for kept in (entries, []))
        assert f"Earlier: for {env.solution(task)[0]}\n" in text_of(full.messages)
        assert "Earlier" not in text_of(empty.messages)


async def test_a_prompted_curator_sees_only_the_message_and_its_team_and_may_name_the_skill_after_it(env):
    curator = Curator(Scripted(), CuratorRole(model="m", prompt="routing/curator", constrained=True))
    request = curator.request(*await episode(env, env.tasks("all")[0]), [Skill("a", "lost parcel", "b")], 0)
    prompt = text_of(request.messages)
    assert "Where is my card?" in prompt and "team is Card_arrival" in prompt and "lost parcel" not in prompt
    pattern = request.calls[0]["function"]["parameters"]["properties"]["skill_name"]["pattern"]
    call = {"skill_name": "card_arrival", "description": "a", "body": "b"}
    [edit] = SkillRepo().apply(format_call("insert_skill", call))
    assert re.match(pattern, "card_arrival") and edit.after.name == "card-arrival"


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
