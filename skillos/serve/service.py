"""What HTTP and MCP both offer: recall skills, and accept an episode."""

import uuid
from functools import lru_cache

from pydantic import BaseModel, Field

from skillos.config.serve import Serve
from skillos.errors import InputError
from skillos.llm.tokens import estimate
from skillos.serve.conversation import Report, recall_id
from skillos.serve.curation import Curation
from skillos.serve.library import Conflict, Library
from skillos.serve.metrics import Metrics
from skillos.skills import Skill


class TooLarge(InputError):
    pass


class QueueFull(InputError):
    pass


class SkillText(BaseModel):
    name: str
    description: str
    body: str

    @classmethod
    def of(cls, skill: Skill) -> "SkillText":
        return cls(name=skill.name, description=skill.description, body=skill.body)


class Recall(BaseModel):
    recall_id: str = Field(description="Quote it in the episode, so that these skills get the credit.")
    skills: list[SkillText] = Field(description="Best first. Empty when nothing matches or fits.")


class Receipt(BaseModel):
    id: str


class Service:
    def __init__(self, config: Serve, library: Library, curation: Curation | None) -> None:
        self.config, self.library, self.curation = config, library, curation
        self._tokens = lru_cache(4096)(curation.models["curator"].count if curation else estimate)
        self.metrics = Metrics(library, curation)

    def recall(self, task: str, k: int | None = None, max_tokens: int | None = None) -> Recall:
        with self.metrics.recall_seconds.time():
            found = self.library.folder.repo.search(task, self.config.retrieval.k if k is None else k)
            limit = self.config.max_recall_tokens
            skills = self._within(found, limit if max_tokens is None else min(max_tokens, limit))
        self.metrics.empty_recalls.inc(not skills)
        return Recall(recall_id=recall_id([s.name for s in skills]), skills=[*map(SkillText.of, skills)])

    def accept(self, report: Report) -> Receipt:
        """Once this returns, the episode is on disk."""
        curation, journal = self.writer(), self.library.journal
        id, text = report.id or uuid.uuid4().hex, report.model_dump_json(exclude_defaults=True)
        if len(text) > self.config.max_body_bytes:
            raise TooLarge(f"an episode may hold {self.config.max_body_bytes:,} bytes at most")
        if journal.is_new(id):
            if journal.count("queued") >= self.config.max_queue:
                raise QueueFull(
                    f"{self.config.max_queue:,} episodes are waiting already; send it again later"
                )
            with journal.db:
                journal.enqueue(id, text)
            curation.arrived.set()
        return Receipt(id=id)

    def writer(self) -> Curation:
        if not self.curation:
            raise Conflict("this server only recalls; start it with curator=... to change anything")
        return self.curation

    def _within(self, skills: list[Skill], budget: int) -> list[Skill]:
        """Half a skill may mislead, so one that does not fit is left out, and a shorter one may follow."""
        if sum(len(skill.prompt_text.encode()) for skill in skills) <= budget:  # no token is under a byte
            return skills
        kept = []
        for skill in skills:
            if (tokens := self._tokens(skill.prompt_text)) <= budget:
                kept.append(skill)
                budget -= tokens
        return kept
