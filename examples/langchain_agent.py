"""A LangChain or LangGraph agent that uses and feeds a `skillos serve`."""

import httpx
from langchain_core.messages import HumanMessage, SystemMessage, messages_to_dict
from langchain_core.runnables import Runnable


async def attempt(agent: Runnable, task: str, skillos: httpx.AsyncClient) -> str:
    recall = (await skillos.post("/v1/recall", json={"task": task})).raise_for_status().json()
    skills = [SystemMessage(f"## {skill['name']}\n{skill['body']}") for skill in recall["skills"]]
    messages = (await agent.ainvoke({"messages": [*skills, HumanMessage(task)]}))["messages"]
    episode = {"messages": messages_to_dict(messages), "recall_id": recall["recall_id"]}
    (await skillos.post("/v1/episodes", json=episode)).raise_for_status()
    return messages[-1].text
