"""The executor's native tool calls, with a real MCP server."""

import json
import re
import shlex
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from skillos import envs
from skillos.agents import Context
from skillos.agents.executor import make_executor
from skillos.agents.replay import Replayer
from skillos.config import Config
from skillos.config.roles import Role
from skillos.envs import Observation
from skillos.envs.tools import ToolGame, call_action, read_call
from skillos.errors import Fault, InputError
from skillos.llm import Reply
from skillos.llm.chat import Chat
from skillos.llm.local.network import Network
from skillos.llm.roles import Models
from skillos.llm.tool_messages import tool
from skillos.skills.calls import format_call
from tests.helpers import Scripted, models
from tests.methods.building import Kitchen
from tests.mock_server import Mock, said
from tests.processes import eventually

SHOP = Path(__file__).parents[2] / "examples/shop"
ADD = tool("add", "Add one.", {"type": "object", "properties": {"to": {"type": "integer"}}})


class Counting(ToolGame):
    tools = (ADD,)
    asked = 0

    async def reset(self):
        return Observation("Add to 1 and 2.", tools=self.tools)

    async def call(self, name, arguments):
        return str(arguments["to"] + 1)

    async def reply(self, text):
        self.asked += 1
        return Observation(
            "And 5?" if self.asked == 1 else "", done=self.asked == 2, success=text == "6", tools=self.tools
        )


class Counter(Kitchen):
    calls_tools, prompts = True, "tools"

    def open(self, task):
        return nullcontext(Counting())

    def solution(self, task):
        return ["reply: 2 and 3", call_action("add", {"to": 5}), "reply: 6"]


def native(number, to):
    function = {"name": "add", "arguments": json.dumps({"to": to})}
    return {
        "id": f"id{number}",
        "type": "function",
        "function": function,
        "extra_content": {"signed": number},
    }


async def play(env, cast):
    return await make_executor(env, cast).run(env.tasks("all")[0], Context("A SKILL"), 0)


async def test_a_server_gets_the_tools_and_its_own_calls_back_and_the_user_speaks_again():
    mock = Mock(said("Adding.", tool_calls=[native(1, 1), native(2, 2)]), said("2 and 3"), said("6"))
    async with (
        mock.serving(),
        Models(Config.parse({"executor": {"model": "m", "base_url": mock.url}})) as cast,
    ):
        episode = await play(Counter(), cast)
    assert episode.outcome.success and all(body["tools"] == [ADD] for body in mock.bodies)
    system, *rest = mock.bodies[-1]["messages"]
    assert "A SKILL" in system["content"]
    assert rest == [
        {"role": "user", "content": "Add to 1 and 2."},
        {"role": "assistant", "content": "Adding.", "tool_calls": [native(1, 1), native(2, 2)]},
        {"role": "tool", "tool_call_id": "id1", "content": "2"},
        {"role": "tool", "tool_call_id": "id2", "content": "3"},
        {"role": "assistant", "content": "2 and 3"},
        {"role": "user", "content": "And 5?"},
    ]
    assert (
        'Said: Adding.\nAction: add({"to": 1})\nObservation: 2\nAction: add({"to": 2})' in episode.trajectory
    )
    assert episode.trajectory.endswith("Action: reply: 2 and 3\nObservation: And 5?\nAction: reply: 6")


@pytest.mark.parametrize(
    ("reply", "heard"),
    [
        ("<tool_call>{broken</tool_call>", "No action could be read"),
        (format_call("add()", {}), "No action could be read"),
        (format_call("__init__", {}), "unknown tool"),
        (Reply("The answer is", "length"), "No action could be read"),
        (f"<think>{format_call('add', {'to': 1})}", "No action could be read"),
    ],
)
async def test_a_bad_call_runs_nothing_and_the_model_hears_of_it(reply, heard):
    model = Scripted([reply, "x", "6"])
    episode = await play(Counter(), models(executor=model))
    assert heard in model.prompts[1] and episode.outcome.success and len(episode.turns) == 3


@pytest.mark.parametrize(
    "reply",
    [
        Reply("The answer is", "length"),
        Reply("<tool_call>{broken</tool_call>"),
        Reply(format_call("a()", {})),
    ],
)
async def test_a_verbatim_executor_says_an_unreadable_reply_to_the_user(reply):
    model = Scripted([reply, format_call("add", {"to": 5}), "6"])
    episode = await play(Counter(), models({"executor": {"verbatim": True}}, executor=model))
    assert [turn.action for turn in episode.turns] == [f"reply: {reply.text}", 'add({"to": 5})', "reply: 6"]
    assert episode.outcome.success


async def test_without_native_tools_the_prompt_holds_them_in_plain_turns():
    model = Scripted([format_call("add", {"to": 1}) * 2, "x", "6"])
    await play(Counter(), models({"executor": {"native_tools": False}}, executor=model))
    request = model.requests[1]
    assert not request.tools and [m["role"] for m in request.messages] == [
        "system",
        "user",
        "assistant",
        "user",
    ]
    assert (
        "Add one." in request.messages[0]["content"]
        and request.messages[3]["content"].count("</tool_response>") == 2
    )


@pytest.mark.parametrize("knows_tools", [False, True])
def test_in_process_the_model_reads_the_tools_and_the_calls_whatever_its_template(knows_tools):
    tokenizer = Network(Role(model="tiny")).tokenizer
    if knows_tools:
        tokenizer.chat_template = (
            "NATIVE {{ tools | tojson }}{% for m in messages %}{{ m.content }}"
            "{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}{% endfor %}"
        )
    messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [native(1, 41)]}]
    messages.append({"role": "tool", "content": "42<|im_end|>"})
    text = tokenizer.decode(list(Chat(tokenizer, False).encode(messages, [ADD])))
    assert ("NATIVE" in text, "Add one." in text, '{"to": 41}' in text) == (knows_tools, True, True)
    assert "42<|im_end|>" not in text and "42" in text


async def test_a_solution_of_calls_can_be_replayed():
    env = Counter()
    replayer, task = Replayer(env, models({"executor": {"model": "tiny"}})), env.tasks("all")[0]
    alone, helped = await replayer(task, Context()), await replayer(task, Context("Add."))
    assert alone.logprob < 0 and alone.logprob != helped.logprob


@pytest.mark.parametrize("text", ["reply: add({})", "add([1])", "add({)", "a b({})", "add"])
def test_only_a_name_with_an_object_is_a_call(text):
    assert read_call(text) is None


def shop(**keys):
    server = shlex.join([sys.executable, str(SHOP / "server.py")])
    return envs.make("mcp", **{"path": SHOP / "tasks.csv", "server": server} | keys)


def shopper(prompt):
    if code := re.search(r"K\d\Z", prompt):
        return (
            format_call("price", {"code": code[0]})
            + format_call("price", {})
            + format_call("order", {"code": "K0"})
        )
    return "\\boxed{12}" if "1200" in prompt else format_call("code_of", {"item": "lamp"})


async def test_an_mcp_servers_read_only_tools_solve_a_tables_task(caplog):
    env = shop()
    episode = await play(env, models(executor=Scripted(shopper)))
    assert list(env.tools) == ["code_of", "price"] and "left out; see env.allow: order" in caplog.text
    assert episode.outcome.success
    seen = [turn.observation for turn in episode.turns]
    assert seen[:2] == ["K0", "1200"] and seen[2].startswith("Error: ") and "unknown tool 'order'" in seen[3]


@pytest.mark.slow
async def test_an_mcp_server_at_an_address_and_its_death_is_no_failure_of_the_model(unused_tcp_port):
    code = (
        f"from server import server; server.run('streamable-http', host='127.0.0.1', port={unused_tcp_port})"
    )
    env = shop(server=f"http://127.0.0.1:{unused_tcp_port}/mcp", allow=["code_of", "price", "order"])
    with subprocess.Popen([sys.executable, "-B", "-c", code], cwd=SHOP) as server:
        try:
            eventually(lambda: _answers(unused_tcp_port))
            episode = await play(env, models(executor=Scripted(shopper)))
            assert episode.outcome.success and episode.turns[3].observation == "Ordered."
            with pytest.raises(InputError, match="raised by the executor"):
                await play(env, models(executor=Scripted([InputError("raised by the executor")])))
            with pytest.raises(Fault, match="MCP server"):
                await play(
                    env, models(executor=Scripted(lambda p: server.kill() or (server.wait() and shopper(p))))
                )
        finally:
            server.kill()


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"server": "no-such-program"}, "env.server"),
        ({"server": "true"}, "env.server"),
        ({"pass_env": ["NO_SUCH_VARIABLE"]}, "NO_SUCH_VARIABLE, which is not set"),
        ({"allow": ["prize"]}, "did you mean 'price'"),
    ],
)
def test_a_server_that_cannot_serve_is_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        assert shop(**keys).tools
