import math
import random
from collections import Counter

import pytest
import torch
from aiohttp import web

from skillos.config.roles import Role
from skillos.errors import InputError
from skillos.llm import Request, Target
from skillos.llm.base import score
from skillos.llm.likelihood import pick
from skillos.llm.local import Host
from skillos.llm.local.tiny import locate
from skillos.llm.remote import RemoteModel
from tests.helpers import Scripted
from tests.mock_server import Mock

ASKED = [{"role": "user", "content": "Find the pen."}]
OPTIONS = ("go to drawer 1", "go to drawer 10", "go to drawer 12", "go to desk 1", "look", "take pen 1")
TRANSCRIPT = [
    Target(ASKED, "Action: ", "go to drawer 1", OPTIONS),
    Target(ASKED, "Action: go to drawer 1\nA pen.\nAction: ", "take pen 1", OPTIONS),
    Target(ASKED, "Action: go to drawer 1\nA pen.\nAction: take pen 1\nSay: ", "done"),
]


@pytest.fixture
def model():
    return Host().model(Role(model="tiny", dtype="float32"))


def forward(model, tokens):
    with torch.no_grad():
        return model.network.model(torch.tensor([tokens])).logits[0].log_softmax(-1)


class Vllm(Mock):
    """Answers `prompt_logprobs` as vLLM does, from a model's own forward pass."""

    def __init__(self, model):
        super().__init__()
        self.model = model
        self.routes.append(web.post("/v1/completions", self.complete))

    async def complete(self, request):
        self.bodies.append(body := await request.json())
        listed = [
            {t: {"logprob": row[t].item()} for t in [token, *row.topk(body["prompt_logprobs"])[1].tolist()]}
            for row, token in zip(forward(self.model, body["prompt"]), body["prompt"][1:], strict=False)
        ]
        return web.json_response({"choices": [{"prompt_logprobs": [None, *listed]}]})


async def served_scores(mock, targets, **settings):
    async with mock.serving():
        remote = RemoteModel(Role(model="m", base_url=mock.url, **{"tokenizer": locate("tiny"), **settings}))
        try:
            return await remote.score(targets)
        finally:
            await remote.close()


async def test_free_text_has_the_model_s_own_log_probability(model):
    prompt, text = model.chat.encode(ASKED) + model.chat.encode_text("Say: "), model.chat.encode_text("done")
    rows = forward(model, prompt + text)[len(prompt) - 1 :]
    (found,) = (await model.score([Target(ASKED, "Say: ", "done")])).likelihoods
    assert found.logprob == pytest.approx(sum(rows[i, t].item() for i, t in enumerate(text)), abs=1e-4)
    assert not found.greedy


async def test_the_options_add_up_to_one_and_the_greedy_one_is_what_the_model_chooses(model):
    chosen = set()
    for lead_in in ("Action:", "Next\nI will", "1", "zz", "Q?", "[x]"):
        scores = await model.score([Target(ASKED, f"{lead_in} ", option, OPTIONS) for option in OPTIONS])
        assert sum(math.exp(found.logprob) for found in scores.likelihoods) == pytest.approx(1, abs=1e-4)
        greedy = [option for option, found in zip(OPTIONS, scores.likelihoods, strict=True) if found.greedy]
        assert greedy == [(await model.choose(Request(ASKED), lead_in, OPTIONS)).text]
        chosen.update(greedy)
    assert len(chosen) > 1


async def test_a_growing_transcript_is_read_once_and_scores_as_its_steps_do_alone(model):
    whole = await model.score(TRANSCRIPT)
    apart = [await model.score([target]) for target in TRANSCRIPT]
    assert whole.usage.prompt_tokens == apart[-1].usage.prompt_tokens
    for together, (alone,) in zip(whole.likelihoods, (scores.likelihoods for scores in apart), strict=True):
        assert together.logprob == pytest.approx(alone.logprob, abs=1e-4)


async def test_the_only_option_is_certain_and_a_prompt_past_the_context_has_no_score(model):
    assert (await model.score([Target(ASKED, "", "look", ["look"])])).likelihoods[0].logprob == 0
    model.network.config.max_position_embeddings = 20
    assert (await model.score(TRANSCRIPT)).likelihoods == ()


def test_sampling_follows_the_options_probabilities():
    one, ten, other = [(1, math.log(0.3))], [(1, math.log(0.3)), (0, math.log(0.2))], [(2, math.log(0.1))]
    picks = Counter(pick([one, ten, other], 1.0, random.Random(seed)) for seed in range(4000))
    assert [picks[index] / 4000 for index in range(3)] == pytest.approx([0.6, 0.15, 0.25], abs=0.03)


async def test_a_server_gives_the_same_scores_in_one_request(model, monkeypatch):
    monkeypatch.setattr("skillos.llm.remote.scoring.LISTED", 256)
    served, own = await served_scores(mock := Vllm(model), TRANSCRIPT), await model.score(TRANSCRIPT)
    assert len(mock.bodies) == 1 and served.usage == own.usage
    for theirs, ours in zip(served.likelihoods, own.likelihoods, strict=True):
        assert (theirs.logprob, theirs.greedy) == (pytest.approx(ours.logprob, abs=1e-4), ours.greedy)


async def test_a_rival_that_a_server_does_not_list_still_counts(model):
    (found,) = (await served_scores(Vllm(model), TRANSCRIPT[1:2])).likelihoods
    assert found.logprob < math.log(0.9)


async def test_what_cannot_score_is_refused_by_name(model):
    with pytest.raises(InputError, match="only vLLM"):
        await served_scores(Mock(owner="llamacpp"), TRANSCRIPT)
    with pytest.raises(InputError, match=r"executor\.tokenizer"):
        await served_scores(Vllm(model), TRANSCRIPT, tokenizer=None)
    with pytest.raises(InputError, match="Scripted has no score"):
        await score(Scripted(), TRANSCRIPT)
