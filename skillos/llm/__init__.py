"""One async protocol for language models, in this process or behind a server."""

from skillos.llm.base import Likelihood, Message, Model, Reply, Request, Sampled, Scores, Target, Usage

__all__ = ["Likelihood", "Message", "Model", "Reply", "Request", "Sampled", "Scores", "Target", "Usage"]
