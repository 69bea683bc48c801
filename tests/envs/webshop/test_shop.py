"""Pages, goals and rewards, on a few invented products."""

import pytest

from skillos.agents import Context
from skillos.agents.executor import make_executor
from skillos.agents.judges import make_judge
from skillos.envs import Task, make
from skillos.envs.webshop.search import terms
from skillos.errors import InputError
from tests.helpers import Scripted, models

MUG = "a navy mug for the dishwasher"


def task_of(env, wish=MUG):
    return next(task for task in env.tasks("test") if task.text.startswith(wish))


async def play(env, *actions, wish=MUG):
    async with env.open(task_of(env, wish)) as game:
        return [await game.reset(), *[await game.step(action) for action in actions]]


def test_human_goals_need_attributes_and_get_a_cap_above_the_price(corner_shop):
    kettle, mug = sorted(task.text for task in make("webshop", path=corner_shop).tasks("test"))
    assert kettle == "a kettle that whistles"  # too dear for any cap
    assert mug in [f"{MUG}, and price lower than {cap}.00 dollars" for cap in (20, 30, 40, 50)]


def test_a_synthetic_goal_exists_for_each_option(corner_shop):
    tasks = make("webshop", path=corner_shop, goals="synthetic").tasks("all")
    assert sorted(task.text.partition(", and price")[0] for task in tasks) == [
        f"Find me a mug with color: {colour}" for colour in ("buy now", "navy | white", "red [new]")
    ]


def test_a_split_or_a_goal_that_is_not_there(corner_shop, caplog):
    env = make("webshop", path=corner_shop)
    with pytest.raises(InputError, match=r"has 2 human goals; use the full one, or env\.goals=synthetic"):
        env.tasks("train")
    with pytest.raises(InputError, match="did you mean 'test'"):
        env.tasks("tset")
    with pytest.raises(InputError, match="no goal 2"):
        env.open(Task("2", ""))
    assert "do not compare with the paper's" in caplog.text


async def test_pages_lead_forth_and_back(corner_shop, tagger):
    env = make("webshop", path=corner_shop)
    clicks = ["A2", "Features", "< Prev", "< Prev", "Next >", "Back to Search"]
    start, hits, item, tab, item_again, hits_again, second, start_again = await play(
        env, "Search[KETTLES]", *(f"click[{name}]" for name in clicks)
    )
    assert (start, hits, item) == (start_again, hits_again, item_again)
    assert start.free_text and not hits.free_text
    assert hits.text.endswith("(Total results: 1) [SEP] Next > [SEP] A2 [SEP] Copper Kettle [SEP] $1250.0")
    assert tab.text.endswith("< Prev [SEP] Whistles") and "Page 2" in second.text and "A2" not in second.text


@pytest.mark.parametrize("action", ["click[a2]", "click[buy now]", "search[]", "buy", "click[a1", ""])
async def test_an_invalid_action_changes_nothing(corner_shop, tagger, action):
    _, hits, after = await play(make("webshop", path=corner_shop), "search[mug]", action)
    assert after == hits


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("mug's", 2),
        ("navy", 1),
        ("repeated id", 0),
        ("the", 0),
        ("'; DROP TABLE postings; -- \0 \ud83d", 0),
        ("kettle " + "a" * 1_000_000, 1),
    ],
    ids=range(6),
)
async def test_any_text_can_be_searched_for_from_any_page(corner_shop, tagger, query, found):
    *_, hits = await play(make("webshop", path=corner_shop), "search[mug]", "click[a1]", f"search[{query}]")
    assert f"(Total results: {found})" in hits.text


def test_words_are_cut_as_lucene_cuts_them():
    assert terms("The Men's running-shoes, 10.5 oz 3,000mAh 杯子") == (
        ["men", "run", "shoe", "10.5", "oz", "3,000mah", "杯", "子"]
    )


@pytest.mark.slow
async def test_a_purchase_is_scored_and_its_page_hides_the_score(corner_shop, tagger):
    purchases = {
        ("a1", "red [new]", "navy | white"): 2 / 3,  # "navy blue" collapses to blue, which comes first
        ("a3",): 1 / 3,  # the description has the attribute, and a missing price is 100
        ("a2",): 0,
    }
    async with make("webshop", path=corner_shop) as env:
        for clicks, score in purchases.items():
            actions = (f"click[{name}]" for name in (*clicks, "buy now"))
            *_, last, later = await play(env, "search[mug kettle]", *actions, "search[mug]")
            assert (last.done, last.score, last.success, later) == (True, score, False, last)
            assert "score" not in last.text.lower() and "reward" not in last.text.lower()

        replies = ["Let me see.", *(f"<action>{a}</action>" for a in ("search[kettle]", "click[a2]"))]
        executor, judge = (
            Scripted([*replies, "<action>click[Buy Now]</action>"]),
            Scripted('{"success": true}'),
        )
        roles = models(executor=executor, judge=judge)
        episode = await make_executor(env, roles).run(task := task_of(env, "a kettle"), Context(), 0)
    assert episode.outcome.success and episode.turns[0].action is None
    assert "search[KEYWORDS]" in executor.prompts[0].rpartition("Admissible")[2]
    assert "click[buy now]" in executor.prompts[-1] and executor.prompts[-1].count(task.text) == 1
    await make_judge(env.prompts, roles)(episode, 0)
    assert judge.prompts[0].endswith("Copper Kettle [SEP] Options: none [SEP] Price: $1250.0")
