"""Hand-written rules for routing. They are told the task, as no other method is."""

from dataclasses import dataclass, replace

from skillos.agents import Context, Episode, Verdict
from skillos.envs.routing import ADVICE, named_in_feedback
from skillos.errors import InputError
from skillos.methods.builder import renamed
from skillos.methods.skillos import Keeping
from skillos.skills import Edit, Skill
from skillos.skills.bm25 import terms
from skillos.skills.size_limit import tokens
from skillos.skills.skill import MAX_DESCRIPTION_CHARS, portable_name
from skillos.stream.method import Lesson


@dataclass
class RoutingRule(Keeping):
    """Writes the message down with the team that the feedback names. It asks no model."""

    def __post_init__(self) -> None:
        if self.kit.prompts != "routing":
            raise InputError(
                f"{type(self).__name__.lower()} has a rule only for env=routing and env=tickets:"
                " take it out of `methods`"
            )
        super().__post_init__()

    def edit_for(self, note: Skill) -> Edit | None:
        raise NotImplementedError

    async def learn(self, episode: Episode, verdict: Verdict, context: Context, seed: int) -> Lesson:
        team = named_in_feedback(episode.trajectory)  # with no action, there was no feedback
        message = " ".join(episode.task.text.split())[:MAX_DESCRIPTION_CHARS]
        edit = self.edit_for(Skill(portable_name(team), message, ADVICE.format(team))) if team else None
        if not edit:
            return Lesson(size=len(self.repo))
        self.repo.change(edit.before, edit.after)
        return Lesson((edit,), len(self.repo))


@dataclass
class First(RoutingRule):
    """Stores the first message of each team, and never changes it."""

    def edit_for(self, note: Skill) -> Edit | None:
        return None if note.name in self.repo else Edit("insert_skill", after=note)


@dataclass
class Ceiling(RoutingRule):
    """Stores each message with its right team. Under `library.max_tokens` it merges them by team instead."""

    def edit_for(self, note: Skill) -> Edit:
        if not (limit := self.kit.config.library.max_tokens):
            return Edit("insert_skill", after=renamed(note, self.repo))
        old = self.repo.get(note.name)
        merged = _merged(old, note, room=limit // (len(self.repo) + (old is None)))
        return Edit("update_skill" if old else "insert_skill", old, merged)


def _merged(old: Skill | None, new: Skill, room: int) -> Skill:
    """The new message's key words, and then as many of the old ones as fit in the team's share."""
    words = _key_words(f"{new.description} {old.description if old else ''}")[:MAX_DESCRIPTION_CHARS].split()
    while len(words) > 1 and tokens(replace(new, description=" ".join(words))) > room:
        words.pop()
    return replace(new, description=" ".join(words))


def _key_words(text: str) -> str:
    """Its words of four letters or more, each once. If it has none, the whole text."""
    return " ".join(dict.fromkeys(word for word in terms(text) if len(word) >= 4)) or text
