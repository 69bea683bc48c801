"""Training against a stand-in for vLLM: its routes, with a real tiny model and PEFT behind them."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from aiohttp import web
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from skillos.config import Config
from skillos.errors import InputError, Stopped
from skillos.llm import Request
from skillos.llm.local import Host
from skillos.llm.local.tiny import locate
from skillos.runs import RunFolder
from skillos.train import check
from skillos.train.torch_backend.learner import Learner
from skillos.train.torch_backend.policy import Policy
from skillos.train.torch_backend.publisher import Publisher
from skillos.train.torch_backend.ranks import Ranks
from skillos.train.vllm_policy import NEUTRAL
from tests.mock_server import Mock, refusal
from tests.processes import two_ranks

pytestmark = pytest.mark.slow
HELLO = Request([{"role": "user", "content": "hello"}], seed=5)


def tiny():
    return AutoModelForCausalLM.from_pretrained(locate("tiny"))


class Vllm(Mock):
    """Like vLLM, it reports log-probabilities from before the temperature."""

    def __init__(self, applies=True, loads=True, **options):
        super().__init__(**options)
        self.applies, self.held, self.loaded = applies, {"tiny": tiny()}, []
        self.routes += [
            web.post("/v1/completions", self.complete),
            web.post("/v1/unload_lora_adapter", self.unload),
        ]
        self.routes += [web.post("/v1/load_lora_adapter", self.load)] if loads else []

    async def models(self, request):
        cards = [{"id": name, "owned_by": self.owner, "max_model_len": self.context} for name in self.held]
        return web.json_response({"data": cards})

    async def load(self, request):
        body = await request.json()
        if body["lora_name"] in self.held:
            return refusal(400, "already loaded")
        self.loaded.append(body)
        self.held[body["lora_name"]] = (
            PeftModel.from_pretrained(tiny(), body["lora_path"]) if self.applies else tiny()
        )
        return web.Response(text="Success")

    async def unload(self, request):
        del self.held[(await request.json())["lora_name"]]
        return web.Response(text="Success")

    async def complete(self, request):
        body = await request.json()
        if self.script or body["model"] not in self.held:
            return self.script.pop() if self.script else refusal(404)
        with torch.no_grad():
            choice = (self.score if "prompt_logprobs" in body else self.sample)(
                self.held[body["model"]], body
            )
        return web.json_response({"choices": [choice]})

    def score(self, model, body):
        logprobs = model(torch.tensor([body["prompt"]])).logits[0].log_softmax(-1)
        steps = [
            {token: {"logprob": logprobs[i, token].item()}} for i, token in enumerate(body["prompt"][1:])
        ]
        return {"prompt_logprobs": [None, *steps]}

    def sample(self, model, body):
        self.bodies.append(body)
        rng, reply, logprobs = torch.Generator().manual_seed(body["seed"]), [], []
        for _ in range(body["max_tokens"]):
            logits = model(torch.tensor([body["prompt"] + reply])).logits[0, -1]
            reply.append(
                torch.multinomial((logits / body["temperature"]).softmax(-1), 1, generator=rng).item()
            )
            logprobs.append(logits.log_softmax(-1)[reply[-1]].item())
        return {"token_ids": reply, "logprobs": {"token_logprobs": logprobs}, "finish_reason": "length"}


@pytest.fixture
async def serve():
    async with AsyncExitStack() as stack:
        yield lambda mock: stack.enter_async_context(mock.serving())


@pytest.fixture
async def publisher(serve, tmp_path):
    made = []

    async def make(*mocks, **curator):
        role = {
            "model": "tiny",
            "device": "cpu",
            "dtype": "float32",
            "max_tokens": 4,
            "retries": 0,
            **curator,
        }
        role["base_url"] = [(mock if hasattr(mock, "url") else await serve(mock)).url for mock in mocks]
        config = Config.parse({"curator": role, "train": {"lora": {"rank": 4}, "kl": 0}})
        made.append(Publisher(Policy(config, Host()), Ranks("cpu"), tmp_path / "adapters"))
        return made[-1]

    yield make
    for one in made:
        await one.model.close()


def nudge(policy):
    with torch.no_grad():
        for parameter in policy.parameters:
            parameter += 0.02 * torch.randn_like(parameter)


async def test_the_prompt_goes_as_the_trainer_s_tokens_and_the_reply_comes_as_sampled(publisher):
    ours = await publisher(mock := Vllm())
    await ours.publish()
    reply = await ours.model.generate(HELLO)
    [body] = mock.bodies
    assert reply.sampled.prompt == tuple(body["prompt"]) == ours.policy.sampler.chat.encode(HELLO.messages)
    assert list(reply.sampled.reply) == mock.sample(mock.held[body["model"]], body)["token_ids"]
    assert (body["top_p"], body["top_k"], body["min_p"], body["seed"]) == (1, 0, 0, 5)
    assert NEUTRAL.items() <= body.items() and reply.stop == "length"


async def test_the_reply_is_kept_within_the_context(publisher):
    ours = await publisher(Vllm(context=26))
    await ours.publish()
    assert (
        len((reply := await ours.model.generate(HELLO)).sampled.reply) == 26 - len(reply.sampled.prompt) == 2
    )
    assert (await ours.model.generate(Request(list(HELLO.messages) * 2))).stop == "overflow"


async def test_each_update_gets_a_new_name_on_every_replica_and_the_old_one_is_unloaded(publisher):
    mocks = [Vllm(), Vllm()]
    ours, names = await publisher(*mocks), []
    for _ in range(2):
        nudge(ours.policy)
        await ours.publish()
        await ours.publish()  # the same weights are not loaded again
        await ours.model.generate(replace(HELLO, affinity=0))
        names.append(mocks[0].bodies[-1]["model"])
        assert [list(mock.held) for mock in mocks] == [["tiny", names[-1]]] * 2
    assert names[0] != names[1] and [body["lora_name"] for body in mocks[1].loaded] == names
    assert list(ours.folder.iterdir()) == [folder := Path(mocks[0].loaded[-1]["lora_path"])]
    assert "base_model.model.model.layers.0.mlp.up_proj.lora_B.weight" in load_file(
        folder / "adapter_model.safetensors"
    )


async def test_a_restart_unloads_what_a_killed_run_left_and_no_one_else_s(publisher):
    mock = Vllm()
    mock.held["skillos-another-run"] = None
    await (await publisher(mock)).publish()
    restarted = await publisher(mock)
    nudge(restarted.policy)
    await restarted.publish()
    assert list(mock.held) == ["tiny", "skillos-another-run", restarted.model.adapter]
    await restarted.model.close()
    assert list(mock.held) == ["tiny", "skillos-another-run"]


async def test_a_server_that_ignores_the_adapter_is_found_out(publisher):
    ours = await publisher(Vllm(applies=False))
    await ours.publish()  # a new adapter changes nothing, so there is nothing to tell yet
    nudge(ours.policy)
    with pytest.raises(InputError, match=r"does not apply it.* 0\.000 from its own base"):
        await ours.publish()


async def test_a_server_with_other_weights_is_found_out(publisher):
    mock = Vllm()
    mock.held["tiny"].lm_head.weight.data.neg_()
    with pytest.raises(InputError, match="does not have the trainer's base model"):
        await (await publisher(mock)).publish()


@pytest.mark.parametrize(
    ("options", "hint"), [({"loads": False}, "--enable-lora"), ({"owner": "llamacpp"}, r"set curator\.model")]
)
async def test_a_server_that_cannot_take_an_adapter_is_refused(publisher, options, hint):
    with pytest.raises(InputError, match=hint):
        await (await publisher(Vllm(**options))).publish()


async def test_an_outage_stops_the_run_so_that_it_can_resume(publisher):
    ours = await publisher(mock := Vllm())
    mock.script.append(refusal(503))
    with pytest.raises(Stopped, match="503"):
        await ours.publish()


async def test_log_probabilities_from_before_the_temperature_do_not_enter_the_ratio(publisher):
    ours = await publisher(Vllm(), temperature=0.6, max_tokens=12)
    await ours.publish()
    sampled = (await ours.model.generate(HELLO)).sampled
    update = Learner(ours.policy, ours.ranks, ours.policy.config.train, 0.6).update([(sampled, 1.0)], 1e-6)
    assert update["logprob_gap"] > 0.05
    assert update["loss"] == pytest.approx(-1)  # minus the ratio


def test_full_weights_cannot_be_sampled_from_a_server():
    with pytest.raises(InputError, match=r"train\.lora"):
        check(Config.parse({"executor": {"model": "tiny", "base_url": "http://127.0.0.1:8000/v1"}}))


class Whim:
    """A reward that varies, so that a random model's weights move."""

    async def __call__(self, record, seed):
        return len(record.lesson.reply.text) % 2


async def test_two_ranks_train_on_what_the_server_samples(serve, tmp_path):
    mock = await serve(Vllm())
    keys = "recipe=smoke curator.model=tiny curator.max_tokens=3 curator.dtype=float32 curator.device=cpu"
    more = [
        "train.warm_start.learning_rate=0.01",
        "train.rollouts=4",
        "rewards.custom.whim._target_=tests.train.test_vllm_policy.Whim",
        f"curator.base_url={mock.url}",
        f"run.dir={tmp_path}",
    ]
    job = await asyncio.create_subprocess_exec(*two_ranks(), "train", *keys.split(), *more)
    assert await job.wait() == 0
    run = RunFolder(tmp_path)
    assert [row["logprob_gap"] < 1e-3 for row in run.metrics] == [True, True]
    played = [row for row in run.episodes if row["method"] != "none"]
    assert len(mock.bodies) >= max(len(played), 2 * 2 * 4 * 2)  # steps, groups, rollouts, tasks
    assert len({body["model"] for body in mock.bodies} - {"tiny"}) >= 2 and list(mock.held) == ["tiny"]
    assert len(json.loads(run.summary.read_text())["results"]) == 3
