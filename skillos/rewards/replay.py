"""How much the recalled skills raise the executor's log-probability of a solution, in nats per action."""

import asyncio
from collections import defaultdict

from skillos.agents import Context
from skillos.agents.replay import Replay, Replayer
from skillos.envs import Task
from skillos.methods.records import Record


class ReplayGain:
    """Replays a task once for each text that is recalled for it, until `forget`."""

    def __init__(self, replayer: Replayer) -> None:
        self.replayer = replayer
        self._done: dict[tuple[Task, Context], Replay | None] = {}
        self._locks: defaultdict[tuple[Task, Context], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __call__(self, record: Record, seed: int) -> float | None:
        if not record.context.text:
            return 0.0
        helped, alone = await asyncio.gather(
            *(self._once(record.task, c) for c in (record.context, Context()))
        )
        return helped.logprob - alone.logprob if helped and alone else None

    def forget(self) -> None:
        """After each step: a resumed run must batch the same passes, or their rounding would differ."""
        self._done.clear()
        self._locks.clear()

    async def _once(self, task: Task, context: Context) -> Replay | None:
        async with self._locks[task, context]:
            if (task, context) not in self._done:
                self._done[task, context] = await self.replayer(task, context)
        return self._done[task, context]
