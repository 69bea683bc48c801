"""An agent of the OpenAI Agents SDK that uses and feeds a `skillos serve`."""

import httpx
from agents import Agent, Runner


async def attempt(agent: Agent, task: str, skillos: httpx.AsyncClient) -> str:
    recall = (await skillos.post("/v1/recall", json={"task": task})).raise_for_status().json()
    skills = [f"## {skill['name']}\n{skill['body']}" for skill in recall["skills"]]
    given = [{"role": "system", "content": skill} for skill in skills]
    result = await Runner.run(agent, [*given, {"role": "user", "content": task}])
    episode = {"messages": result.to_input_list(), "recall_id": recall["recall_id"]}
    (await skillos.post("/v1/episodes", json=episode)).raise_for_status()
    return result.final_output
