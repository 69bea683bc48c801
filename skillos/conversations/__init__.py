"""Conversations as agents log them: one reader for `serve`, `curate` and `env=logs`."""

from skillos.conversations.conversation import Conversation, LoggedStep, Text, first_mistake
from skillos.conversations.messages import ChatMessage, Messages

__all__ = ["ChatMessage", "Conversation", "LoggedStep", "Messages", "Text", "first_mistake"]
