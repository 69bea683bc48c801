"""Whether the task went well, as the judge saw it."""

from skillos.stream.records import Record


async def task(record: Record, seed: int) -> float | None:
    return float(record.verdict.success) if record.verdict and record.verdict.readable else None
