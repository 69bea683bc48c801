"""Scripted models for simulations of searches on the routing task. A rule reads `MESSAGE => TEAM`."""

import json
import re

from skillos.agents import Episode, Outcome, Turn
from skillos.core import seeds
from skillos.envs.routing import TEAMS
from skillos.llm import Reply, Usage
from skillos.llm.tokens import estimate
from skillos.skills import Skill
from skillos.skills.bm25 import terms
from skillos.skills.calls import format_call

RULE = re.compile(r"^(.+) => (\w+)$", re.MULTILINE)
EPISODE = re.compile(r"Task: (.+)\n(?:.*\n)*?.*The right team is (\w+)")


def rule(name, message, team):
    return Skill.create(name, message, f"=> {team}")


class Executor:
    """Follows the rule that shares most words with the message. With none, or when it slips, it guesses.

    Its draws depend on the whole prompt, as a hosted model's do, so even an idle edit adds noise.
    """

    def __init__(self, env, slips: float = 0.15):
        self.env, self.slips = env, slips

    async def run(self, task, context, seed):
        rng = seeds.rng(seed, context.text)
        text = "\n".join(
            f"{s.description} {s.body}" if s.body[:2] == "=>" else s.body for s in context.skills
        )
        team = self.team(task, RULE.findall(text))
        team = team if team and rng.random() >= self.slips else rng.choice(TEAMS)
        [right] = self.env.solution(task)
        turn = Turn(team, f"The right team is {right}.")
        return Episode(task, (turn,), Outcome(team == right, float(team == right)))

    def team(self, task, rules):
        words = set(terms(task.text))
        overlaps = [(_overlap(words, set(terms(message))), team) for message, team in rules]
        overlap, team = max(overlaps, default=(0, ""))
        return team if overlap else None


class Discerning(Executor):
    """As a strong model would, it ignores the rules for other categories, and knows some answers already."""

    def __init__(self, env, slips: float = 0.1, knows: float = 0.3):
        super().__init__(env, slips)
        self.knows, self.family = knows, {" ".join(t.text.split()): t.family for t in env.tasks("all")}

    def team(self, task, rules):
        own = [team for message, team in rules if self.family.get(message.strip()) == task.family]
        habit = seeds.rng(task.id)
        known = self.env.solution(task) if habit.random() < self.knows else TEAMS
        return own[0] if own else habit.choice(known)


def _overlap(words, others):
    return len(words & others) / len(words | others)


class Writer:
    """Writes a rule for each episode that it reads, with the right team a set share of the time.

    With `idle`, it writes the message and no rule.
    """

    def __init__(self, right: float = 0.5, idle: bool = False):
        self.right, self.idle = right, idle

    async def generate(self, request):
        prompt, rng = "\n".join(message["content"] for message in request.messages), seeds.rng(request.seed)
        rules = [(message, self._team(team, rng)) for message, team in EPISODE.findall(prompt)]
        text = self.reply(prompt, rules, f"rule-{request.seed % 10**6}")
        return Reply(text, usage=Usage(1, estimate(prompt), estimate(text)))

    def reply(self, prompt, rules, name):
        skill = rule(name, *rules[-1])
        content = skill.text.replace("=> ", "Or ") if self.idle else skill.text
        return format_call("insert_skill", {"skill_name": name, "content": content})

    def _team(self, team, rng):
        return team if rng.random() < self.right else rng.choice([other for other in TEAMS if other != team])

    def count(self, text):
        return estimate(text if isinstance(text, str) else "".join(message["content"] for message in text))

    async def close(self):
        pass


class PageWriter(Writer):
    """The same for GEPA's one page: it adds a rule for each failure, and drops the oldest that do not fit."""

    def reply(self, prompt, rules, name):
        page, _, attempts = prompt.partition("# Attempts with it")
        failed = [action != team for action, team in re.findall(r"Action: (\w+)\n.*team is (\w+)", attempts)]
        new = [rule for rule, has_failed in zip(rules, failed, strict=True) if has_failed]
        lines = [f"{message} => {team}" for message, team in [*RULE.findall(page), *new]]
        while len("\n".join(lines).encode()) > int(re.search(r"may hold (\d+)", prompt)[1]):
            del lines[0]
        return json.dumps({"instructions": "\n".join(lines) or "Guess."})
