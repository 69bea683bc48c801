import asyncio
import math
import random
from collections import Counter
from contextlib import asynccontextmanager

import pytest
import torch
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from skillos.config.roles import Role
from skillos.errors import InputError
from skillos.llm import Request, Target
from skillos.llm.base import score
from skillos.llm.likelihood import UNREAD_SHARE, Ranker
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
    """Lists the likeliest next tokens and the one it picks, as vLLM does, from a forward pass."""

    def __init__(self, model):
        super().__init__()
        self.model = model
        self.routes.append(web.post("/v1/completions", self.complete))

    async def complete(self, request):
        self.bodies.append(body := await request.json())
        choices = [self.choice(body, index) for index in range(len(body["prompt"]))]
        return web.json_response({"choices": choices[::-1]})  # the API promises no order

    def choice(self, body, index):
        tokens, found = list(body["prompt"][index]), {"tokens": [], "top_logprobs": []}
        for _ in range(body["max_tokens"]):
            row = forward(self.model, tokens)[-1]
            tokens.append(picked := max(body["allowed_token_ids"], key=row.__getitem__))
            listed = [picked, *row.topk(body["logprobs"])[1].tolist()]
            found["tokens"].append(f"token_id:{picked}")
            found["top_logprobs"].append({f"token_id:{token}": row[token].item() for token in listed})
        return {"index": index, "logprobs": found}


@asynccontextmanager
async def served(mock, **settings):
    async with mock.serving():
        remote = RemoteModel(Role(model="m", base_url=mock.url, **{"tokenizer": locate("tiny"), **settings}))
        try:
            yield remote
        finally:
            await remote.close()


async def served_scores(mock, targets, **settings):
    async with served(mock, **settings) as remote:
        return await remote.score(targets)


def ranker(chance, read=None):
    """Over letters. `chance(text, letter)` is the probability that the letter follows the text."""

    async def answer(forks):
        texts = [bytes(fork.tokens).decode() for fork in forks]
        if read is not None:
            read.extend(texts)
        return [
            {t: math.log(chance(text, chr(t))) for t in fork.wanted}
            for text, fork in zip(texts, forks, strict=True)
        ]

    return Ranker(lambda *_: (), lambda text: tuple(text.encode()), answer)


def table(**chances):
    return lambda text, letter: chances[text + letter]


async def test_free_text_has_the_model_s_own_log_probability(model):
    prompt, text = model.chat.encode(ASKED) + model.chat.encode_text("Say: "), model.chat.encode_text("done")
    rows = forward(model, prompt + text)[len(prompt) - 1 :]
    (found,) = (await model.score([Target(ASKED, "Say: ", "done")])).likelihoods
    assert found.logprob == pytest.approx(sum(rows[i, t].item() for i, t in enumerate(text)), abs=1e-4)
    assert not found.greedy


async def test_the_options_add_up_to_one_and_the_greedy_one_is_what_the_model_chooses(model):
    chosen, options = set(), ("a 1", "a 10", "a 2", "b 1", "c 1", "d 2")
    for lead_in in ("Action:", "Next\nI will", "1", "zz", "Q?", "[x]"):
        scores = await model.score([Target(ASKED, f"{lead_in} ", option, options) for option in options])
        assert sum(math.exp(found.logprob) for found in scores.likelihoods) == pytest.approx(
            1, abs=UNREAD_SHARE
        )
        greedy = [option for option, found in zip(options, scores.likelihoods, strict=True) if found.greedy]
        assert greedy == [(await model.choose(Request(ASKED), lead_in, options)).text]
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


async def test_a_whole_action_wins_and_branches_that_have_lost_are_not_read():
    """The model would `t`ake the apple, which is not there. So it `g`oes, and does not take the `p`otato."""
    read = []
    model = ranker(table(t=0.6, tp=0.01, g=0.3, ga=0.6, gb=0.3, x=0.1), read)
    assert (await model.choose(Request([]), "", ["tp", "ga", "gb", "xyz"], 0)).text == "ga"
    assert read == ["", "t", "g"]


@given(
    st.sets(st.text("abc", min_size=1, max_size=5), min_size=1, max_size=12).map(sorted), st.integers(0, 99)
)
def test_the_search_finds_what_reading_every_option_would(options, seed):
    def chance(text, letter):
        weights = {each: random.Random(f"{seed} {text}{each}").random() ** 2 + 1e-3 for each in "abc."}
        return weights[letter] / sum(weights.values())

    def whole(option):
        longer = {other[len(option)] for other in options if other.startswith(option) and other != option}
        begins = math.prod(chance(option[:place], letter) for place, letter in enumerate(option))
        return begins * (1 - sum(chance(option, letter) for letter in longer))

    best, total, model = max(options, key=whole), sum(map(whole, options)), ranker(chance)
    assert asyncio.run(model.choose(Request([]), "", options, 0)).text == best
    scores = asyncio.run(model.score([Target([], "", option, options) for option in options]))
    for option, found in zip(options, scores.likelihoods, strict=True):
        assert found.greedy == (option == best)
        assert 1 - UNREAD_SHARE <= math.exp(found.logprob) / (whole(option) / total) <= 1 + 1e-9


@pytest.mark.parametrize(("temperature", "weights"), [(1, [24, 6, 10]), (0.5, [24**2, 6**2, 10**2])])
async def test_sampling_follows_the_options_probabilities(temperature, weights):
    model, options = ranker(table(a=0.3, ab=0.2, c=0.1)), ["a", "ab", "c"]
    picks = Counter(
        [(await model.choose(Request([], n), "", options, temperature)).text for n in range(3000)]
    )
    assert [picks[o] / 3000 for o in options] == pytest.approx([w / sum(weights) for w in weights], abs=0.03)


async def test_the_text_before_an_action_counts_as_prompt(model):
    reply = await model.choose(Request(ASKED), "Action: look\nAction:", OPTIONS)
    prompt = model.count(ASKED) + model.count("Action: look\nAction: ")
    assert (reply.usage.prompt_tokens, reply.usage.reply_tokens) == (prompt, model.count(reply.text))


@pytest.mark.parametrize("listed", [1, 20, 256])
async def test_a_server_chooses_and_scores_alike_however_few_tokens_it_lists(model, listed, monkeypatch):
    monkeypatch.setattr("skillos.llm.remote.scoring.LISTED", listed)
    async with served(mock := Vllm(model)) as remote:
        theirs, ours = await remote.score(TRANSCRIPT), await model.score(TRANSCRIPT)
        for lead_in in ("Action:", "1", "Q?"):
            asked = (Request(ASKED, 3, temperature=1), lead_in, OPTIONS[:4])
            assert await remote.choose(*asked) == await model.choose(*asked)
    assert theirs.usage == ours.usage
    for one, other in zip(theirs.likelihoods, ours.likelihoods, strict=True):
        assert (one.logprob, one.greedy) == (pytest.approx(other.logprob, abs=0.06), other.greedy)
    assert all("prompt_logprobs" not in body for body in mock.bodies)
    assert any(len(body["prompt"]) > 1 for body in mock.bodies)


@pytest.mark.parametrize(("text", "keeps_to_it"), [("aaaaaa", True), ("drawer", False)])
async def test_a_word_takes_one_request_unless_the_server_strays_from_it(model, text, keeps_to_it):
    targets = [Target(ASKED, "", text)]
    [theirs] = (await served_scores(mock := Vllm(model), targets)).likelihoods
    [ours] = (await model.score(targets)).likelihoods
    assert theirs.logprob == pytest.approx(ours.logprob, abs=1e-4)
    assert (len(mock.bodies) == 1) == keeps_to_it


async def test_what_cannot_score_is_refused_by_name(model):
    with pytest.raises(InputError, match="only vLLM"):
        await served_scores(Mock(owner="llamacpp"), TRANSCRIPT)
    with pytest.raises(InputError, match=r"executor\.tokenizer"):
        await served_scores(Vllm(model), TRANSCRIPT, tokenizer=None)
    with pytest.raises(InputError, match="Scripted has no score"):
        await score(Scripted(), TRANSCRIPT)
