"""The client against a real server on loopback."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

import pytest
from huggingface_hub import snapshot_download

from skillos.config.roles import Role
from skillos.errors import Fault, InputError
from skillos.llm import Request
from skillos.llm.remote import RemoteModel

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
async def model(unused_tcp_port):
    snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*")
    options = f"serve {MODEL} --host 127.0.0.1 --port {unused_tcp_port} --device cpu --dtype float32"
    url = f"http://127.0.0.1:{unused_tcp_port}/v1"
    model = RemoteModel(Role(model=MODEL, base_url=url, provider="transformers", max_tokens=8, retries=0))
    command = [sys.executable, "-m", "transformers.cli.transformers", *options.split()]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen(command, env=offline) as server:
        try:
            while server.poll() is None:
                with suppress(Fault):
                    await model.served()
                    break
                await asyncio.sleep(0.5)
            yield model
        finally:
            server.kill()
            await model.close()


@pytest.mark.slow
async def test_a_real_server_answers_counts_and_samples_as_we_expect(model):
    reply = await model.generate(Request(QUESTION))
    assert "Paris" in reply.answer
    assert reply.usage.prompt_tokens == model.count(QUESTION)
    assert 0 < reply.usage.reply_tokens <= 8

    hot = [(await model.generate(Request(QUESTION, seed, temperature=5))).text for seed in (1, 2**63 - 1, 1)]
    assert hot[0] == hot[2] != hot[1]

    misnamed = RemoteModel(model.settings.model_copy(update={"model": "typo"}))
    with pytest.raises(InputError, match="typo"):
        await misnamed.generate(Request(QUESTION))
    await misnamed.close()
