"""One async protocol for language models, in this process or behind a server."""

from skillos.llm.base import Message, Model, Reply, Request, Sampled, Usage

__all__ = ["Message", "Model", "Reply", "Request", "Sampled", "Usage"]
