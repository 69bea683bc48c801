"""How small the whole repository is. Unclipped, so it can be negative."""

from dataclasses import dataclass

from skillos.stream.records import Record


@dataclass(frozen=True)
class Compression:
    """One minus the repository's tokens over a number that no skill can change: more text scores lower."""

    budget: int

    async def __call__(self, record: Record, seed: int) -> float:
        return 1 - record.lesson.repo_tokens / self.budget


async def papers_compression(record: Record, seed: int) -> float | None:
    """One minus the repository's tokens over those of the curator's prompt.

    The prompt holds the recalled skills, so once the repository is the larger, padding them raises the score.
    """
    reply = record.lesson.reply
    if reply is None or not reply.usage.prompt_tokens:  # the prompt overflowed, and was never read
        return None
    return 1 - record.lesson.repo_tokens / reply.usage.prompt_tokens
