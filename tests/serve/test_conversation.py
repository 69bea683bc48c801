import pytest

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


def test_with_a_task_the_first_message_is_the_first_observation():
    found = episode(("user", "A kitchen."), ("assistant", "look"), task="heat an egg")
    assert (found.task.text, found.trajectory) == ("heat an egg", "Observation: A kitchen.\nAction: look")


def test_what_was_said_beside_a_call_is_shown_before_it():
    call = {"function": {"name": "go", "arguments": {"to": "é"}}}
    found = episode(
        ("user", "Find it"), ("assistant", "Upstairs?", ("tool_calls", [call])), ("tool", "A desk.")
    )
    assert found.trajectory == 'Said: Upstairs?\nAction: go({"to": "é"})\nObservation: A desk.'
