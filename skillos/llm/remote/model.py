"""A model in one role, behind one or several OpenAI-compatible servers."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from skillos.config.roles import Role
from skillos.errors import InputError
from skillos.llm import tokens
from skillos.llm.base import SPECIAL, Message, Reply, Request, Scores, Target, Usage, most_tokens
from skillos.llm.remote import scoring
from skillos.llm.remote.bodies import chat_body, sent_name, unsent
from skillos.llm.remote.connection import OUT_OF_TOKENS, Overflow, Refusal, Replicas, Server
from skillos.llm.remote.fitting import fitted
from skillos.llm.remote.wire import ChatCompletion, Choice, Counted, Detokenized
from skillos.skills.calls import IN_THINKING, QUOTED, parse_calls, without_thinking

log = logging.getLogger(__name__)

OVERFLOW = Reply("", "overflow")
SMALLEST_CONTEXT = 256
PROMPT_FIELDS = {"model", "messages", "tools", "chat_template_kwargs"}
OPTIONAL_FIELDS = ("temperature", "top_p", "tool_choice")
"""Left out if a model refuses them. Reasoning models fix their own sampling."""


class RemoteModel:
    def __init__(self, settings: Role) -> None:
        if settings.adapter:
            raise InputError(
                f"the adapter {settings.adapter} cannot be sent to a server: serve the folder that"
                " `skillos export` writes, or give the name under which the server has it as the model"
            )
        self.settings = settings
        self._replicas = Replicas(settings)
        self._unsupported: set[str] = set()
        self._opens_thinking = False
        self.unsent: set[str] = set()
        """The settings that could not be sent, for which the server used its own defaults."""

    async def generate(self, request: Request) -> Reply:
        try:
            return await self._replicas.run(lambda server: self._generate(server, request), request.affinity)
        except Overflow:
            return OVERFLOW

    async def choose(self, request: Request, lead_in: str, options: Sequence[str]) -> Reply:
        try:
            return await self._replicas.run(
                lambda server: scoring.choose(server, self.settings, request, lead_in, options),
                request.affinity,
            )
        except Overflow:
            return OVERFLOW

    async def score(self, targets: Sequence[Target]) -> Scores:
        try:
            return await self._replicas.run(lambda server: scoring.score(server, self.settings, targets))
        except Overflow:
            return Scores(())

    def count(self, text: str | Sequence[Message]) -> int:
        return tokens.count(self.settings, text)

    async def served(self) -> dict[str, dict[str, int | None]]:
        """For each replica's address, the models that it lists, and their context lengths where it says."""
        return {server.url: (await server.listing()).contexts for server in self._replicas.servers}

    async def close(self) -> None:
        await self._replicas.close()

    async def _generate(self, server: Server, request: Request) -> Reply:
        provider, context = await server.describe()
        if provider == "generic" and self.settings.provider == "auto":
            _warn_once(
                f"{server.url} is of no known kind, so top_k and thinking are not sent; set the role's"
                " provider to its kind, or to `generic` if that is as you want it"
            )
        room = await self._room(server, provider, context, request)
        send = partial(self._chat, server, provider)
        chat = await fitted(send, request, room, lambda: self._count_all(request))
        self._check_model(server, provider, chat)
        names = [each["function"]["name"] for each in request.tools]
        reply = chat.reply({sent_name(provider, name): name for name in names})
        reply = self._with_thinking(await self._as_written(server, request, chat, reply))
        if chat.usage is None:
            return replace(reply, usage=Usage(1, self.count(request.messages), self.count(reply.text)))
        # Ollama silently cuts a long prompt. That shows as fewer prompt tokens than the prompt has words.
        words = sum(len(str(message.get("content")).split()) for message in request.messages)
        if SMALLEST_CONTEXT <= chat.usage.prompt_tokens < 0.9 * words:
            _warn_once(
                f"{server.url} read only {chat.usage.prompt_tokens:,} tokens of a prompt; raise its context"
            )
            raise Overflow
        return reply

    def _count_all(self, request: Request) -> int:
        """The tokens of the messages with their calls, which `count` may leave out."""
        calls = [message["tool_calls"] for message in request.messages if message.get("tool_calls")]
        return self.count(request.messages) + self.count(str(calls))

    async def _as_written(
        self, server: Server, request: Request, chat: ChatCompletion, reply: Reply
    ) -> Reply:
        """The reply in the model's own words, if the server has parsed a call that was not made.

        vLLM's parsers take a call out of a quotation, and the one for Qwen3 takes it out of the thinking.
        """
        said, ids = chat.choices[0].message, chat.choices[0].token_ids
        if not (said and ids and parse_calls(reply.answer, request.tools)):
            return reply
        try:
            body = {"model": self.settings.model, "tokens": ids}
            text = (await server.ask("/detokenize", body, Detokenized)).prompt
        except InputError:  # a gateway may forward only what is below /v1
            return reply
        text = SPECIAL.sub("", self._normalised(text))
        if (said.reasoning or said.reasoning_content) and without_thinking(text) == text.strip():
            text = f"<think>{text}"  # the prompt opened the thinking, and the model never closed it
        if any(call in (IN_THINKING, QUOTED) for call in parse_calls(text, request.tools)):
            return replace(reply, text=text, native_calls=())
        return reply

    def _normalised(self, text: str) -> str:
        """`text` with the model's own thinking tags as `<think>`, if we have its chat template."""
        vocabulary = tokens.vocabulary(self.settings.tokenizer, self.settings.model)
        return vocabulary.template.normalise(text) if vocabulary and vocabulary.template else text

    def _check_model(self, server: Server, provider: str, chat: ChatCompletion) -> None:
        """llama.cpp answers with the model that it has, whichever is asked for."""
        asked, answered = (
            re.sub(r"\W|_", "", str(name).rpartition("/")[2].lower())
            for name in (self.settings.model, chat.model)
        )
        if provider == "llamacpp" and chat.model and asked not in answered and answered not in asked:
            raise InputError(
                f"{server.url} answered with {chat.model!r:.200}, not {self.settings.model}; name that model"
            )

    def _with_thinking(self, reply: Reply) -> Reply:
        """Mark the thinking. If the prompt opened it and the reply was cut short, it has no tag at all."""
        if "<tool_call>" in reply.text:  # only then is it worth loading the tokenizer
            reply = replace(reply, text=self._normalised(reply.text))
        self._opens_thinking |= "</think>" in reply.text and "<think>" not in reply.text
        untagged = reply.stop == "length" and "think>" not in reply.text
        if untagged and (self._opens_thinking or (self.settings.thinking and "<tool_call>" in reply.text)):
            return replace(reply, text=f"<think>{reply.text}")
        return reply

    async def _room(self, server: Server, provider: str, context: int | None, request: Request) -> int:
        """The tokens left for the reply."""
        most = self.settings.max_tokens
        if not context or most_tokens(request.messages, request.tools) + most <= context:
            return most
        if provider == "vllm":
            body = chat_body(provider, self.settings, request, most)
            asked = {key: body[key] for key in body.keys() & PROMPT_FIELDS}
            with suppress(InputError):  # a gateway may forward only what is below /v1
                return min(most, context - (await server.ask("/tokenize", asked, Counted)).count)
        if self.settings.context or tokens.vocabulary(self.settings.tokenizer, self.settings.model):
            return min(most, context - self.count(request.messages))
        return most

    async def _chat(self, server: Server, provider: str, request: Request, room: int) -> ChatCompletion:
        if room < 1:
            raise Overflow
        while True:
            body = chat_body(provider, self.settings, request, room, self._unsupported)
            self.unsent |= unsent(body) - ({"top_p"} if self.settings.top_p == 1 else set())
            refused_before = set(self._unsupported)
            try:
                return await server.ask("chat/completions", body, ChatCompletion)
            except Refusal as refusal:
                if refusal.field == OUT_OF_TOKENS:
                    return ChatCompletion(choices=[Choice(finish_reason="length")])
                field = _refused_field(provider, refusal, body)
                if not field or field in refused_before:
                    raise
                self._unsupported.add(field)
                _warn_once(f"{self.settings.model} takes no {field}, so it is left out")


def _refused_field(provider: str, refusal: Refusal, body: dict[str, Any]) -> str | None:
    """The field that the request could do without, if that is why it was refused."""
    if refusal.field in {"strict", *body.keys() & {"max_tokens", *OPTIONAL_FIELDS}}:
        return refusal.field
    if provider == "anthropic":  # which names the field only in its message
        return next((name for name in OPTIONAL_FIELDS if name in body and name in refusal.said), None)
    return None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
