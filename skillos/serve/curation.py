"""Work through the journal's queue in order, with the method and the prompt that training uses."""

import asyncio
import logging
import sqlite3
from collections.abc import Iterable

from skillos import seeds
from skillos.agents import Context, Episode, Turn, Verdict
from skillos.agents.judges import OutcomeJudge
from skillos.envs import Env, Task
from skillos.errors import Fault, InputError
from skillos.llm import Usage
from skillos.llm.roles import Models
from skillos.llm.usage import metering
from skillos.methods import Kit
from skillos.methods.skillos import SkillOS
from skillos.serve.conversation import Report
from skillos.serve.folder import Folder
from skillos.serve.journal import Posted
from skillos.serve.library import Library
from skillos.skills import Skill, SkillRepo

log = logging.getLogger(__name__)

FIRST_WAIT, LONGEST_WAIT = 0.5, 30.0
TRIES = 3
PROBE = Episode(Task("probe", "Say hello."), (Turn("Hello.", ""),))
OUTAGES = (Fault, InputError, OSError, sqlite3.OperationalError)
"""A server that is down, a wrong key, a full disk: no fault of the episode, which keeps its place."""


class Draft(SkillRepo):
    """Copies of the skills that one curation touches. The folder changes only after the journal has."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder
        self._read: dict[str, Skill | None] = {}

    def get(self, name: str) -> Skill | None:
        if name not in self._read:
            self._read[name] = self._folder.current(name)
            self.change(None, self._read[name])
        return super().get(name)

    def taken(self, name: str) -> bool:
        return self.get(name) is not None or self._folder.occupied(name)

    def stale(self) -> bool:
        return any(self._folder.current(name) != skill for name, skill in self._read.items())


class Curation:
    def __init__(self, library: Library, models: Models) -> None:
        self.library, self.models, self.config = library, models, models.config
        self.arrived = asyncio.Event()
        self.usage: dict[str, Usage] = {}
        self.waiting = False
        """Whether an outage is holding up the queue."""
        # A wrong model or template is better found now than at the first episode.
        self._method().curator.request(PROBE, Verdict(True), (), 0)

    async def run(self) -> None:
        """Curate for ever."""
        wait = FIRST_WAIT
        while True:
            self.arrived.clear()
            try:
                busy = await self.step()
            except OUTAGES as outage:
                log.warning("curation waits %g s: %s", wait, outage)
                self.waiting = True
                await asyncio.sleep(wait)
                wait = min(2 * wait, LONGEST_WAIT)
            else:
                self.waiting, wait = False, FIRST_WAIT
                await (asyncio.sleep(0) if busy else self.arrived.wait())

    async def step(self) -> bool:
        """Curate the oldest queued episode. False if there is none."""
        self.library.flush()
        posted = self.library.journal.next()
        if not posted:
            return False
        try:
            with metering(self.usage):
                await self._insist(posted, Report.model_validate_json(posted.report or ""))
        except OUTAGES as outage:
            self._mark(posted, "queued", str(outage))
            raise
        except Exception as error:  # trying again would only hold up every episode behind it
            log.exception("episode %r failed", posted.id)
            self._mark(posted, "failed", repr(error))
        return True

    async def _insist(self, posted: Posted, report: Report) -> None:
        """Tell an outage from a refusal of this one episode, by whether the models take a harmless one."""
        for _ in range(TRIES):
            try:
                return await self._curate(posted, report)
            except (Fault, InputError) as refusal:
                problem = str(refusal)
            verdict = await self._verdict(report, PROBE, 0)
            await self._method().curator.curate(PROBE, verdict, (), 0)
        log.warning("episode %r failed: %s", posted.id, problem)
        return self._mark(posted, "failed", problem)

    async def _curate(self, posted: Posted, report: Report) -> None:
        episode, seed = report.episode(), seeds.derive(self.config.seed, "learn", posted.position)
        verdict = await self._verdict(report, episode, seeds.derive(seed, "judge"))
        while True:
            method = self._method()
            method.repo = draft = Draft(self.library.folder)
            context = Context.of(filter(None, map(draft.get, self._shown(report, episode))))
            lesson = await method.learn(episode, verdict, context, seed)
            if not draft.stale():  # else a person has edited what the curator was reading: it reads again
                break
        if lesson.reply and lesson.reply.stop == "overflow":
            problem = "the prompt did not fit the curator's context; lower curator.max_prompt_tokens"
            self._mark(posted, "failed", problem)
        else:
            used = [skill.name for skill in context.skills] if report.recall_id else []
            self.library.commit(posted.id, verdict.success if verdict.readable else None, used, lesson.edits)

    async def _verdict(self, report: Report, episode: Episode, seed: int) -> Verdict:
        if report.success is not None:
            return Verdict(report.success)
        if self.config.judge.truth:
            return Verdict(False, readable=False)
        return await OutcomeJudge(self.models["judge"], self.config.judge, Env.prompts)(episode, seed)

    def _shown(self, report: Report, episode: Episode) -> Iterable[str]:
        """The skills that the agent was given, or else those that it would be given now."""
        if report.recalled is not None:
            return report.recalled
        found = self.library.folder.repo.search(episode.task.text, self.config.retrieval.k)
        return [skill.name for skill in found]

    def _method(self) -> SkillOS:
        # One per curation: it remembers the length of every skill that it meets, and servers run for months.
        return SkillOS(Kit(self.models))

    def _mark(self, posted: Posted, status: str, error: str) -> None:
        with self.library.journal.db:
            self.library.journal.mark(posted.id, status, error=error)
