"""A `Method` beside a live agent. What it has learnt is kept in the folder, or else in the journal."""

import logging
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar

from skillos import methods
from skillos.agents import Context, Episode, Verdict
from skillos.agents.briefer import stored
from skillos.config import Config
from skillos.conversations.redaction import Redactor
from skillos.envs import Task
from skillos.errors import Fault, InputError
from skillos.llm import Reply
from skillos.llm.roles import Models
from skillos.llm.usage import Exchange, recording
from skillos.methods import Kit, Method
from skillos.methods.briefing import Briefing
from skillos.methods.offline import OfflineMethod
from skillos.methods.retrieval import Retrieving
from skillos.methods.skillos import Keeping, SkillOS
from skillos.serve.conversation import Report
from skillos.serve.journal.changes import Change
from skillos.serve.library import Library, eviction, writing
from skillos.serve.library.protection import permitted

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Method)


@dataclass(frozen=True)
class Proposal:
    """What a method would make of an episode. Nothing is kept until the journal has it."""

    reply: Reply | None = None
    changes: list[Change] = field(default_factory=list)
    state: dict[str, Any] | None = None
    """All that the method then knows, if that is not kept in the folder."""


class FolderMemory:
    """For a method whose whole memory is a repository, as SkillOS's is: the folder is that repository."""

    def __init__(self, method: Keeping, library: Library, redactor: Redactor | None = None) -> None:
        self.method, self.folder, self._library, self._redactor = method, library.folder, library, redactor
        self._review = getattr(method.kit.config, "review", False)
        limit = getattr(method.search, "demote_after", 0)
        method.repo = library.folder.repo
        method.is_demoted = lambda skill: library.keeps_failing(skill, limit)  # type: ignore[method-assign]

    async def recall(self, task: str, seed: int, k: int | None = None) -> Context:
        method = _with_k(self.method, k)
        if method.search.target:  # a plug-in may ask a model, and the folder may change while it waits
            method.repo, task = method.repo.fork(), self._redactor.text(task) if self._redactor else task
        return await method.recall(Task("", task), seed)

    async def propose(self, episode: Episode, verdict: Verdict, given: Sequence[str], seed: int) -> Proposal:
        """The method edits a fork. If a person edits what it is reading meanwhile, it reads again."""
        assert self._redactor
        while True:
            read = {name: skill for name in given if (skill := self.folder.current(name))}
            original, method = self.folder.repo.fork(), self._fork(self._redactor)
            for skill in read.values():
                if (clean := self._redactor.skill(skill)) != skill:
                    method.repo.change(skill, clean)
            shown = [method.repo[name] for name in read]
            asked: list[Exchange] = []
            with recording(asked):
                lesson = await method.learn(episode, verdict, Context.of(shown), seed)
            touched = {*read, *(name for edit in lesson.edits for name in edit.names if name)}
            if all(self.folder.current(name) == original.get(name) for name in touched):
                prompt = "\n".join(message["content"] for each in asked for message in each.messages)
                whole = [skill for skill in shown if skill.prompt_text in prompt or not asked]
                edits = permitted(self.folder, lesson.edits, whole, self._own_listed())
                return Proposal(lesson.reply, list(writing.changes(self.folder, edits, self._review)))

    def _fork(self, redactor: Redactor) -> Keeping:
        method, limit = copy(self.method), self.method.kit.config.library.max_tokens
        method.repo = self.folder.repo.fork()
        if isinstance(method, SkillOS):  # the journal counts uses, and no reward needs the library tokenised
            index = eviction.library_index(self._library, limit, redactor.text) if limit else None
            vars(method).update(usage={}, library_index=lambda: index, repo_tokens=lambda: 0)
        return method

    def _own_listed(self) -> Collection[str]:
        """Under a size limit the curator sees a list of all skills, and may merge or delete its own."""
        return eviction.curators_own(self._library) if self.method.kit.config.library.max_tokens else ()


class StateMemory:
    """For any other method. Its `state()` is saved with each episode; the folder's skills are not used."""

    def __init__(self, name: str, method: Method, library: Library, redactor: Redactor) -> None:
        self.method, self._name, self._redactor = method, name, redactor
        if (state := library.journal.state(name)) is not None:
            method.restore(state)

    async def recall(self, task: str, seed: int, k: int | None = None) -> Context:
        return await _with_k(self.method, k).recall(Task("", self._redactor.text(task)), seed)

    async def propose(self, episode: Episode, verdict: Verdict, given: Sequence[str], seed: int) -> Proposal:
        method = methods.make(self._name, self.method.kit)
        method.restore(self.method.state())
        known = method.repository() or ()
        context = Context.of(skill for skill in known if skill.name in given)
        lesson = await method.learn(episode, verdict, context, seed)
        method.evict()
        return Proposal(lesson.reply, state=method.state())


class EpisodeMemory:
    """For a briefer. It follows the journal, so it forgets an erased episode and heeds a late outcome."""

    def __init__(self, method: Briefing, library: Library, redactor: Redactor) -> None:
        self.method, self._journal, self._redactor = method, library.journal, redactor
        library.on_episode = self._follow
        for posted in library.journal.episodes():
            self._follow(posted.id)

    async def brief(self, task: str, seed: int) -> str | None:
        """None also if the model is down, so that the agent still gets its skills."""
        try:
            return (await self.method.recall(Task("", self._redactor.text(task)), seed)).text or None
        except Fault as fault:
            log.warning("no briefing: %s", fault)
            return None

    def _follow(self, id: str) -> None:
        if id in self.method.repo:
            self.method.forget(self.method.repo[id])
        posted, success = self._journal.episode(id), self._journal.outcomes.success(id)
        if posted and posted.report and success is not None and self.method.keeps(success):
            report = self._redactor.report(Report.model_validate_json(posted.report))
            self.method.store(stored(id, report.episode(), success))
            self.method.evict()


def reader(library: Library, config: Config) -> FolderMemory:
    """Recall from a folder, with no method that learns."""
    return FolderMemory(Keeping(Kit(Models(config))), library)


def memory_of(name: str, kit: Kit, library: Library, redactor: Redactor) -> FolderMemory | StateMemory:
    method = methods.make(name, kit)
    if isinstance(method, OfflineMethod):
        raise InputError(f"{name} builds its library beforehand: run eval, and serve that library as repo=")
    if isinstance(method, Keeping):
        if method.repo:
            raise InputError(f"method.{name} has skills of its own; name the folder to serve as repo=")
        return FolderMemory(method, library, redactor)
    if getattr(kit.config, "review", False):
        raise InputError(f"review=true needs a method that edits the folder, and {name} does not")
    return StateMemory(name, method, library, redactor)


def _with_k(method: M, k: int | None) -> M:
    """A copy for one request, which shares the method's memory."""
    twin = copy(method)
    if isinstance(method, Retrieving) and isinstance(twin, Retrieving):
        twin.search = method.search if k is None else method.search.model_copy(update={"k": k})
        if method.search.target:
            twin.retriever = method.retriever
    return twin
