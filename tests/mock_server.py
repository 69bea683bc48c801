"""An OpenAI-compatible server on loopback that does as it is told. A token is a word."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer


def said(content="ok", finish="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return {"choices": [choice], "usage": usage or {"prompt_tokens": 3, "completion_tokens": 2}}


def refusal(status, message="no", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


def words(body):
    return " ".join(message["content"] for message in body["messages"]).split()


class Mock:
    """Plays `script` first: a response, JSON, "drop" or "hang" for each request. Then it answers `reply`."""

    def __init__(self, *script, owner="vllm", context=None, reply=lambda body: said()):
        self.script, self.owner, self.context, self.reply = list(script), owner, context, reply
        self.bodies, self.headers = [], []
        self.routes = [web.get("/v1/models", self.models), web.post("/v1/chat/completions", self.chat)]
        if owner == "vllm":
            self.routes.append(web.post("/tokenize", self.tokenize))

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.add_routes(self.routes)
        async with TestServer(app, host="127.0.0.1") as server:
            self.url = str(server.make_url("/v1"))
            yield self

    async def models(self, request):
        card = {
            "id": "m",
            "owned_by": self.owner,
            "max_model_len": (self.owner == "vllm" and self.context) or None,
        }
        return web.json_response({"data": [card, {"id": "adapter", "parent": "m"}]})

    async def tokenize(self, request):
        return web.json_response({"count": len(words(await request.json()))})

    async def chat(self, request):
        self.bodies.append(body := await request.json())
        self.headers.append(request.headers)
        if body["model"] != "m":
            return refusal(404, f"The model `{body['model']}` does not exist.")
        prompt, most = len(words(body)), body.get("max_tokens", 0)
        if self.context and prompt + most > self.context:
            return refusal(
                400,
                f"This model's maximum context length is {self.context} tokens. However, you requested"
                f" {prompt + most} tokens ({prompt} in the messages, {most} in the completion).",
            )
        answer = self.script.pop(0) if self.script else self.reply(body)
        answer = await answer if asyncio.iscoroutine(answer) else answer
        if answer == "hang":
            await asyncio.Event().wait()
        if answer == "drop":
            request.transport.abort()
            return web.Response()
        return answer if isinstance(answer, web.Response) else web.json_response(answer)
