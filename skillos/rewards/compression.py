"""How small the whole repository is beside the curator's input. Unclipped, so it can be negative."""

from skillos.methods.records import Record


async def compression(record: Record, seed: int) -> float | None:
    reply = record.lesson.reply
    if reply is None or not reply.usage.prompt_tokens:  # the prompt overflowed, and was never read
        return None
    return 1 - record.lesson.repo_tokens / reply.usage.prompt_tokens
