import math

import pytest
import torch

from skillos.config import Config
from skillos.errors import Fault
from skillos.llm import Sampled
from skillos.llm.local import Host
from skillos.llm.local.scoring import score
from skillos.train.sft import Demonstration
from skillos.train.torch_backend.learner import Learner
from skillos.train.torch_backend.loss import clipped_loss, kl_divergence
from skillos.train.torch_backend.policy import Policy
from skillos.train.torch_backend.ranks import Ranks

SAMPLES = [
    (Sampled(prompt, reply, (-9.0,) * len(reply)), advantage)
    for prompt, reply, advantage in [
        ((1, 2, 3), (4, 5, 6), 0.5),
        ((1, 2, 3), (4, 7), -0.5),
        ((9, 8), (7,), 0.25),
        ((9, 8), (1, 1, 1, 1), 0.0),
    ]
]


def learner(temperature=1.0, **train):
    settings = {"kl": 0, "max_grad_norm": 1e9, "learning_rate": 1e-2, **train}
    config = Config.parse({"curator": {"model": "tiny", "dtype": "float32"}, "train": settings})
    made = Learner(Policy(config, Host()), Ranks("auto"), config.train, temperature)
    made.begin()
    return made


def logprobs(made, sampled, temperature=1.0):
    """By plain transformers, with the full logits."""
    with made.policy.network.using(made.policy.adapter) as model:
        logits = model(torch.tensor([sampled.prompt + sampled.reply], device=model.device)).logits
    rows = (logits[0, len(sampled.prompt) - 1 : -1] / temperature).log_softmax(-1)
    return rows[range(len(sampled.reply)), list(sampled.reply)]


def gradient_of_update(made, samples):
    seen = []
    hook = made.optimizer.register_step_pre_hook(
        lambda *_: seen.append([p.grad.clone() for p in made.policy.parameters])
    )
    metrics = made.update(samples, made.settings.learning_rate)
    hook.remove()
    return seen, metrics


def test_the_clipped_loss_by_hand():
    ratios = torch.tensor([1.0, 1.5, 0.5, 1.5, 0.5])
    now = ratios.log().requires_grad_()
    loss = clipped_loss(now, torch.zeros(5), torch.tensor([2.0, 1, 1, -1, -1]), clip=0.2)
    loss.sum().backward()
    assert loss.tolist() == pytest.approx([-2, -1.2, -0.5, 1.5, 0.8])
    assert now.grad.tolist() == pytest.approx([-2, 0, -0.5, 1.5, 0])


def test_the_kl_estimate_averages_to_the_divergence():
    p, q = torch.tensor([0.5, 0.5]), torch.tensor([0.25, 0.75])
    assert (p * kl_divergence(p.log(), q.log())).sum() == pytest.approx(math.log(4 / 3) / 2)


@pytest.mark.parametrize("lora", [None, {"rank": 2}])
@pytest.mark.parametrize("settings", [{}, {"micro_batch_tokens": 1}, {"gradient_checkpointing": True}])
def test_the_gradient_is_the_policy_gradient_averaged_over_tokens(lora, settings):
    """Also pitfall 7: the sampler's wrong log-probabilities are reported, and do not enter the ratio."""
    made = learner(0.6, lora=lora, **settings)
    loss = -sum(advantage * logprobs(made, sampled, 0.6).sum() for sampled, advantage in SAMPLES) / 10
    expected = torch.autograd.grad(loss, made.policy.parameters)
    (found,), metrics = gradient_of_update(made, SAMPLES)
    torch.testing.assert_close(found, list(expected), atol=1e-5, rtol=1e-3)
    assert metrics["loss"] == pytest.approx(-(1.5 - 1 + 0.25) / 10) and metrics["logprob_gap"] > 1


@pytest.mark.parametrize("lora", [None, {"rank": 2}])
def test_the_kl_term_pulls_back_to_the_policy_of_step_zero(lora):
    made = learner(kl=0.5, lora=lora)
    reference = torch.cat([logprobs(made, sampled) for sampled, _ in SAMPLES]).detach()
    assert made.update(SAMPLES, made.settings.learning_rate)["kl"] == pytest.approx(0, abs=1e-7)
    difference = reference - torch.cat([logprobs(made, sampled) for sampled, _ in SAMPLES])
    kl = (difference.exp() - difference - 1).mean()
    expected = torch.autograd.grad(0.5 * kl, made.policy.parameters)
    (found,), metrics = gradient_of_update(made, [(sampled, 0.0) for sampled, _ in SAMPLES])
    assert metrics["kl"] == pytest.approx(kl.item(), rel=1e-3) and kl > 1e-3
    torch.testing.assert_close(found, list(expected), atol=1e-4, rtol=1e-3)


def test_a_second_epoch_is_clipped_where_the_first_has_gone_far_enough():
    (first, second), _ = gradient_of_update(learner(epochs=2), SAMPLES[2:3])
    assert any(gradient.any() for gradient in first) and not any(gradient.any() for gradient in second)


def test_a_gradient_that_is_not_finite_changes_no_weight():
    made = learner()
    before = made.policy.snapshot()
    with pytest.raises(Fault, match="not finite"):
        made.update([(SAMPLES[0][0], math.nan)], made.settings.learning_rate)
    torch.testing.assert_close(made.policy.snapshot(), before, rtol=0, atol=0)


def test_a_long_gradient_is_scaled_down_and_the_step_has_the_rate_that_is_given():
    made = learner(max_grad_norm=1e-3)
    (found,), metrics = gradient_of_update(made, SAMPLES)
    assert metrics["grad_norm"] > 0.01 and torch.cat(
        [g.flatten() for g in found]
    ).norm().item() == pytest.approx(1e-3, rel=1e-3)
    made = learner()
    before = made.policy.snapshot()
    made.update(SAMPLES, 0.0123)
    moved = max(
        (now - then).abs().max().item() for now, then in zip(made.policy.parameters, before, strict=True)
    )
    assert moved == pytest.approx(0.0123, rel=1e-3)  # AdamW's first step


def test_the_warm_start_makes_its_reply_and_its_end_likelier():
    made, prompt = learner(), [{"role": "user", "content": "cards red"}]
    chat = made.policy.sampler.chat
    pair = chat.encode(prompt), (*chat.encode_text("blue"), chat.tokenizer.eos_token_id)

    def logprobs():
        with made.policy.at(made.policy.snapshot()) as model:
            return next(iter(score(model, [pair], 100)))[0]

    before = logprobs()
    for _ in range(5):
        made.sft_step([Demonstration(prompt, "blue")], 1e-3)
    assert (logprobs() > before).all()
