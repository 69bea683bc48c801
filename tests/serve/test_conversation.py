import pytest
from pydantic import ValidationError

from skillos import envs
from skillos.agents import Context, Verdict
from skillos.agents.curator import Curator
from skillos.agents.executor import make_executor
from skillos.config.roles import CuratorRole
from skillos.serve.conversation import Report
from tests.helpers import Scripted, insert, models


def episode(*messages, **fields):
    report = Report(
        messages=[{"role": role, "content": text, **dict(more)} for role, text, *more in messages], **fields
    )
    return Report.model_validate_json(report.model_dump_json(exclude_defaults=True)).episode()


@pytest.mark.parametrize("prompt", ["curator", "curator_brief"])
async def test_the_curator_gets_the_bytes_that_it_gets_in_training(served, prompt):
    env = envs.make("routing")
    task = env.tasks("test")[0]
    executor = make_executor(env, models({"executor": {"act": "choose"}}, executor=Scripted("red")))
    played = await executor.run(task, Context(), 0)
    server = served([insert("known", task.text), ""], curator={"prompt": prompt})
    await server.tell()
    chat = zip(("user", "assistant", "user"), (task.text, "red", played.turns[0].observation), strict=True)
    await server.tell(messages=[{"role": role, "content": text} for role, text in chat], success=False)

    trained = Curator(Scripted(), CuratorRole(prompt=prompt))
    skills = list(server.library.folder.repo)
    assert server.curator.requests[1].messages == trained.request(played, Verdict(False), skills, 0).messages
    assert "Action: red\nObservation: The right team is" in server.curator.prompts[1]


def test_tool_calls_are_actions_and_their_results_are_observations():
    calls = [
        {"function": {"name": "go", "arguments": '{"to": "é"}'}},
        {"function": {"name": "look", "arguments": {}}},
    ]
    found = episode(
        ("system", "You are an agent."),
        ("user", [{"type": "text", "text": "Find it"}, {"type": "image_url", "image_url": {"url": "data:"}}]),
        ("assistant", "Let me see.", ("tool_calls", calls)),
        ("tool", "A desk."),
        ("tool", {"lamp": True}),
        ("assistant", None, ("function_call", {"name": "old", "arguments": "{}"})),
        ("assistant", "<think>hm</think>So: <action>take lamp</action>"),
        ("assistant", "<think>hm</think>"),
    )
    assert found.task.text == "Find it\n[image_url]"
    assert found.trajectory.splitlines() == [
        'Action: go({"to": "é"}); look({})',
        "Observation: A desk.",
        '{"lamp": true}',
        "Action: old({})",
        "Action: take lamp",
        "Action: (none could be read)",
    ]


def test_with_a_task_the_first_message_is_the_first_observation():
    found = episode(("user", "A kitchen."), ("assistant", "look"), task="heat an egg")
    assert (found.task.text, found.trajectory) == ("heat an egg", "Observation: A kitchen.\nAction: look")


def test_half_an_emoji_is_replaced():
    assert episode(("user", "egg \ud83d")).task.text == "egg ?"


@pytest.mark.parametrize(
    ("message", "cause"),
    [(("assistant", "hello"), "give a task"), (("user", [{"type": "tool_result"}]), "not OpenAI's form")],
)
def test_what_cannot_be_read_is_refused(message, cause):
    with pytest.raises(ValidationError, match=cause):
        episode(message)
