"""An evaluation: every stream of every method at once, into a run folder that the same call resumes."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from skillos.agents.judges import make_judge, truth
from skillos.config import Config
from skillos.errors import InputError, Stopped
from skillos.evaluate import provenance
from skillos.evaluate.figures import Arm
from skillos.evaluate.guards import Budget, Budgeted
from skillos.evaluate.journal import Journal
from skillos.evaluate.libraries import library_folder, save_cost
from skillos.evaluate.plan import Job, Pool, plan
from skillos.evaluate.summary import finish
from skillos.llm.usage import charge, metering
from skillos.methods import Lesson, Method
from skillos.methods.loop import Loop, together
from skillos.methods.memo import MemoExecutor, MemoModels
from skillos.methods.records import Entry, Record
from skillos.methods.workshop import prepare
from skillos.progress import console, progress
from skillos.runs import RunFolder
from skillos.skills import SkillRepo


async def evaluate(config: Config, steps: Mapping[str, int | None] | None = None) -> RunFolder:
    """`steps` gives the training step of each curator that has one, by its label in the tables."""
    run = RunFolder.of(config, "eval")
    async with AsyncExitStack() as stack:
        jobs = list(plan(config, await stack.enter_async_context(Pool(config))))
        for env in {id(job.env): job.env for job in jobs}.values():
            await stack.enter_async_context(env)
        methods = [job.method() for job in jobs]  # so that a mistake in any shows before a folder is made
        if not config.eval.test and not any(hasattr(method, "prepare") for method in methods):
            raise InputError("eval.test=false needs a method that builds a library, such as methods=[skillx]")
        stack.enter_context(run.claim(config, "eval", provenance.of_evaluation(run, config, jobs)))
        console.print(f"Run folder: {run.path}")
        with progress("tasks", sum(job.tasks for job in jobs) if config.eval.test else None) as advance:
            await Evaluation(run, config, steps or {}, advance).play(jobs, methods)
        if config.eval.test:
            finish(run)
    return run


class Evaluation:
    def __init__(
        self, run: RunFolder, config: Config, steps: Mapping[str, int | None], advance: Callable[..., None]
    ) -> None:
        self.run, self.config, self.steps, self.advance = run, config, steps, advance
        self.budget = Budget(config.eval.token_budget)
        self.missing: Counter[Arm] = Counter()
        self.logged: dict[tuple[Arm, int], set[int]] = defaultdict(set)
        # Tasks that wait for no other would otherwise all start at once, ahead of the streams that learn.
        self.places = asyncio.Semaphore(config.executor.places)

    async def play(self, jobs: Sequence[Job], methods: Sequence[Method]) -> None:
        with metering(self.budget.meter):
            self._take_stock(map(Entry.parse, self.run.episodes))
            if reused := sum(map(len, self.logged.values())):
                console.print(f"Reusing {reused:,} episodes that were played before")
            await together(map(self._job, jobs, methods))

    def _take_stock(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.logged[Arm.of(entry), entry.stream].add(entry.record.position)
            self.missing[Arm.of(entry)] += bool(entry.record.fault)
            self.advance()
            for role, usage in entry.record.usage.items():
                charge(role, usage)

    async def _job(self, job: Job, method: Method) -> None:
        folder, executor = library_folder(self.run, job.arm), Budgeted(job.executor, self.budget)
        with metering() as cost:
            await prepare(method, job.env, executor, folder, self.config.seed)
        if cost:
            save_cost(folder, cost)
        if hasattr(method, "prepare"):
            console.print(f"The library of {job.arm.method}: {folder / 'skills'}")
        if self.config.eval.test:
            await together(self._stream(job, number, method.state()) for number in range(len(job.streams)))

    async def _stream(self, job: Job, number: int, state: dict[str, Any]) -> None:
        tasks, seed = job.streams[number]
        step = self.steps.get(job.arm.method)
        journal = Journal(self.run, job.arm, number, step, self.logged[job.arm, number])
        if len(journal.logged) == len(tasks) and not journal.folder.exists():
            return
        models = MemoModels(job.models, journal.memo)
        method = job.method(models)
        method.restore(state)
        executor = MemoExecutor(Budgeted(job.executor, self.budget), journal.memo)
        judge = make_judge(job.env.prompts, models) if method.learns else truth
        batch = self.config.eval.batch if method.learns else 1
        loop = Loop(method, executor, judge, seed, seed, batch, self.config.run.retries)
        await (self._in_order if method.learns else self._at_once)(job, loop, journal)
        if method.learns and isinstance(repo := getattr(method, "repo", None), SkillRepo):
            repo.save(library_folder(self.run, job.arm) / f"stream-{number}")
        journal.close()

    async def _in_order(self, job: Job, loop: Loop, journal: Journal) -> None:
        tasks, _ = job.streams[journal.number]
        late = journal.resume(loop.method)
        journal.log([self._counted(job, record) for record in late])
        held: list[Record] = []
        async for record in loop.run(tasks, len(journal.logged)):
            held.append(self._counted(job, record))
            # A run of faults waits for a task that goes well. If the run stops first, they are tried again.
            sound = (record.position + 1) % loop.batch == 0 and not all(r.fault for r in held)
            if sound or record.position + 1 == len(tasks):
                journal.log(held, loop.method)
                held = []

    async def _at_once(self, job: Job, loop: Loop, journal: Journal) -> None:
        tasks, _ = job.streams[journal.number]
        size = len(getattr(loop.method, "repo", None) or getattr(loop.method, "skills", ()))
        held: list[Record] = []

        async def play(position: int) -> None:
            async with self.places:
                [record] = [record async for record in loop.run(tasks[: position + 1], position)]
            record.lesson = Lesson(size=size)
            if self._counted(job, record).fault:
                held.append(record)
            else:
                journal.log([record])

        await together(play(position) for position in range(len(tasks)) if position not in journal.logged)
        journal.log(held)

    def _counted(self, job: Job, record: Record) -> Record:
        self.advance()
        self.missing[job.arm] += bool(record.fault)
        if record.fault and self.missing[job.arm] > self.config.run.max_missing * job.tasks:
            raise Stopped(
                f"{job.arm.method} misses {self.missing[job.arm]} of {job.tasks} tasks, past"
                f" run.max_missing={self.config.run.max_missing}: {record.fault}"
            )
        return record
