"""Models behind OpenAI-compatible servers."""

from skillos.llm.remote.model import RemoteModel

__all__ = ["RemoteModel"]
