"""The choices of the algorithm, and mistakes in it that would go unseen in a training curve."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skillos import InputError
from skillos.agents import Verdict
from skillos.cli.compose import compose
from skillos.config.train import Train
from skillos.files import shipped
from skillos.llm import Reply, Sampled, Usage
from skillos.methods import Lesson
from skillos.rewards import Term, make_terms
from skillos.rewards.task import task
from skillos.train import validation
from skillos.train.advantages import advantages, samples, ties
from skillos.train.groups import Group, Rollout
from skillos.train.metrics import step_metrics
from skillos.train.schedule import learning_rate
from skillos.train.torch_backend.loss import clipped, clipped_loss, kl_divergence
from tests.evaluate.world import record
from tests.helpers import Scripted, insert, models
from tests.train.scripted import scored, scripted_rollouts

TERM = Term("x", 1, None)
PAPERS = {"alfworld", "webshop", "reasoning", "one_node"}


def group_of(*rewards):
    def rollout(number, reward):
        reply = Reply("", sampled=Sampled((1,), (number,), (-1.0 - number,)))
        return Rollout([record(0, True, lesson=Lesson(reply=reply))], [{"x": reward}])

    return Group(0, [rollout(*pair) for pair in enumerate(rewards)], 0)


def test_the_better_curation_is_the_one_pushed_up():
    found = {sampled.reply: advantage for sampled, advantage in samples(group_of(0, 3, 0), [TERM], Train())}
    assert found == {(0,): -1, (1,): 2, (2,): -1}


def test_division_by_the_deviation_leaves_a_tie_at_zero():
    settings = Train.parse({"advantage": {"normalize": True}})
    for scale in (0.01, 100):
        found = advantages([scored(x=[scale * n]) for n in (1, 2, 3)], [TERM], settings)
        assert found.flatten() == pytest.approx([-1, 0, 1], abs=1e-3)
    assert not advantages([scored(x=[0.3])] * 3, [TERM], settings).any()


@pytest.mark.parametrize("function", ["numpy.sum", "tests.train.test_algorithm.undefined"])
def test_an_advantage_of_the_wrong_shape_or_not_finite_is_named(function):
    with pytest.raises(InputError, match=r"train\.advantage must give finite"):
        advantages([scored(x=[1])] * 2, [TERM], Train.parse({"advantage": {"_target_": function}}))


def undefined(returns):
    return returns * np.nan


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ("constant", [0.5, 1, 1, 1, 1, 1]),
        ("linear", [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
    ],
)
def test_schedules(schedule, rates):
    settings = Train(steps=6, warmup_steps=2, schedule=schedule, learning_rate=2)
    assert [learning_rate(settings, step) / 2 for step in range(1, 7)] == pytest.approx(rates, abs=1e-4)


def test_the_upper_clip_is_its_own_and_the_clip_fraction_counts_lost_gradients():
    ratios, gains = torch.tensor([1.25, 1.35, 0.75, 0.85, 1.35, 0.75]), torch.tensor([1.0, 1, -1, -1, -1, 1])
    logprobs = ratios.log().requires_grad_()
    clipped_loss(logprobs, torch.zeros(6), gains, 0.2, 0.3).sum().backward()
    lost = [False, True, True, False, False, False]
    assert (logprobs.grad == 0).tolist() == lost
    assert clipped(logprobs, torch.zeros(6), gains, Train(clip_high=0.3)).tolist() == lost


def test_one_rare_token_cannot_swamp_the_kl_term():
    found = kl_divergence(torch.tensor([-100.0, 0, -1]), torch.tensor([0.0, -100, -2]))
    assert found.tolist() == pytest.approx([10, 10, math.exp(-1)])


def test_entropy_is_the_mean_surprise_of_the_sampled_tokens():
    assert step_metrics([group_of(0, 1, 2)], [TERM])["entropy"] == 2


@pytest.mark.parametrize(("redraws", "played"), [(0, [False]), (1, [True, False]), (5, [True, True, False])])
async def test_a_group_that_ties_is_redrawn(redraws, played):
    replies = ["No."] * 12 + [insert("a")] + ["No."] * 5
    rollouts, _ = scripted_rollouts({"train": {"redraws": redraws}}, replies)
    groups = await rollouts.step([0])
    assert [group.redrawn for group in groups] == played
    assert len({tuple(r.task for r in group.rollouts[0].records) for group in groups}) == len(groups)
    assert ties(groups[-1], rollouts.terms) == (redraws < 2)
    found = step_metrics(groups, rollouts.terms)
    assert (found["redrawn"], found["episodes"]) == (len(played) - 1, 6 * len(played))


def test_validation_and_the_test_play_their_own_splits():
    rollouts, _ = scripted_rollouts()
    for phase in ("val", "test"):
        (tasks, _), *_ = validation.held_out(rollouts, phase, "skillos", 1, [0]).streams.values()
        assert {task.family for task in tasks} <= {task.family for task in rollouts.env.tasks(phase)}


async def test_an_unreadable_verdict_or_review_is_no_score():
    assert await task(record(0, True, verdict=Verdict(False, readable=False)), 0) is None
    assert [await task(record(0, True, verdict=Verdict(won)), 0) for won in (True, False)] == [1, 0]
    rollouts, _ = scripted_rollouts(curator=lambda prompt: insert(f"s{len(prompt)}"), content_judge="Hm.")
    assert (await rollouts.play(0)).rollouts[0].scores[0]["content"] is None


@pytest.mark.parametrize("value", [math.nan, math.inf, "1", [1]])
async def test_a_term_that_gives_no_number_is_named(value):
    with pytest.raises(InputError, match="the reward term mine gave"):
        await Term("mine", 1, lambda record, seed: value)(record(0, True), 0)


@pytest.mark.parametrize("recipe", [file.stem for file in sorted(shipped("recipes").glob("*.yaml"))])
def test_only_the_papers_recipes_pay_for_padding(recipe):
    papers = recipe in PAPERS or recipe.startswith("alfworld_")
    assert (compose([f"recipe={recipe}"]).rewards.compression_over == "prompt") == papers


@given(st.integers(0, 10**5), st.integers(1, 10**4), st.integers(1, 10**4))
async def test_padding_a_recalled_skill_never_raises_the_compression_reward(repo, prompt, added):
    [term] = [term for term in make_terms(models(content_judge=Scripted())) if term.name == "compression"]

    def with_tokens(more):
        reply = Reply("", usage=Usage(1, prompt + more, 1))
        return record(0, True, lesson=Lesson(reply=reply, repo_tokens=repo + more))

    assert await term(with_tokens(added), 0) < await term(with_tokens(0), 0)
