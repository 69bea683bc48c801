from itertools import product

import numpy as np
import pytest
import torch

from skillos.config.train import Train
from skillos.rewards import Term
from skillos.train.advantages import advantages
from tests.train.scripted import scored

TASK, CALLS = Term("task", 1.0, None, delay=1), Term("calls", 0.5, None)
GROUP = [scored(task=[1, 1, 0], calls=[1, 1, 1]), scored(task=[0, 0, 1], calls=[0, 0, 1])]


def test_every_curation_gets_its_rollouts_reward_less_the_groups_mean():
    # Rewards: 1/2 + 0.5 * 3/3 = 1, and 1/2 + 0.5 * 1/3 = 2/3.
    assert advantages(GROUP, [TASK, CALLS], Train()) == pytest.approx(np.array([[1 / 6] * 3, [-1 / 6] * 3]))


@pytest.mark.parametrize(("discount", "lead"), [(1, [1 / 3, -1 / 3, 0]), (0.5, [1 / 2, -1 / 3, 0])])
def test_credit_per_step_counts_only_what_follows(discount, lead):
    # The first rollout leads by 1/2 + 1/6 at step 1, by -1/2 + 1/6 at step 2, and by nothing at step 3.
    found = advantages(GROUP, [TASK, CALLS], Train(credit="step", discount=discount))
    assert found == pytest.approx(np.array([lead, np.negative(lead)]) / 2)


def test_tiny_differences_stay_tiny_and_equal_rewards_give_exact_zeros():
    tiny = advantages([scored(calls=[value]) for value in (0, 0, 0, 0.002)], [CALLS], Train())
    assert tiny.flatten() == pytest.approx([-0.00025, -0.00025, -0.00025, 0.00075])
    assert not advantages([scored(calls=[0.1, 0.7])] * 3, [CALLS], Train(credit="step")).any()


def test_a_missing_verdict_neither_rewards_nor_punishes():
    group = [scored(task=[0, verdict]) for verdict in (1, 0, None)]
    assert advantages(group, [TASK], Train())[:, 0] == pytest.approx([0.5, -0.5, 0])


@pytest.mark.parametrize("credit", ["rollout", "step"])
@pytest.mark.parametrize("size", [2, 3])
def test_the_estimate_is_the_exact_gradient_times_n_minus_1_over_n(credit, size):
    """Three yes-or-no curations, of which the later ones' odds and rewards depend on the earlier."""
    theta = torch.tensor([0.3, -0.6, 0.9, 0.5], dtype=torch.float64, requires_grad=True)

    def logprobs(a, b, c):
        logits = torch.stack([theta[0], theta[1] + a * theta[3], theta[2] - b * theta[0]])
        return torch.nn.functional.logsigmoid(logits * (2 * torch.tensor([a, b, c]) - 1))

    def scores(a, b, c):
        return {"task": [1, a, a ^ b], "calls": [1 - a, b, b * c]}

    paths = list(product([0, 1], repeat=3))
    reward = {p: sum(scores(*p)["task"][1:]) / 2 + 0.5 * sum(scores(*p)["calls"]) / 3 for p in paths}
    rows = {path: logprobs(*path) for path in paths}
    exact = sum(rows[path].sum().exp() * reward[path] for path in paths)
    estimate = 0
    for group in product(paths, repeat=size):
        found = advantages([scored(**scores(*path)) for path in group], [TASK, CALLS], Train(credit=credit))
        taken = torch.stack([rows[path] for path in group])
        estimate += taken.sum().exp().item() * (torch.tensor(found) * taken).sum() / size
    gradients = [torch.autograd.grad(value, theta, retain_graph=True)[0] for value in (estimate, exact)]
    assert gradients[1].abs().min() > 1e-3
    torch.testing.assert_close(gradients[0], gradients[1] * (size - 1) / size)
