"""`improve`: a search for a better library, with any curator and no training.

For each episode the curator proposes several edits. Each is tried on tasks whose recall it changes,
and the best is kept only if it beats no edit. It is the branch estimator's comparison without the update.
"""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import ClassVar

from pydantic import PositiveInt, TypeAdapter

from skillos.agents import Context, Episode, Verdict
from skillos.core import seeds
from skillos.core.concurrency import together
from skillos.core.formats import read_stored
from skillos.core.progress import console
from skillos.core.sequences import grouped
from skillos.envs import Task
from skillos.methods.improve.price import most_cost
from skillos.methods.improve.trials import Candidate, Evidence, Trials
from skillos.methods.offline import FORMAT, BuildContext, OfflineMethod, won
from skillos.methods.retrieval import Retrieving
from skillos.methods.skillos import SkillOS
from skillos.skills import Edit, Skill, SkillRepo
from skillos.skills.calls import format_call
from skillos.skills.size_limit import to_evict

EDITS, DEMONSTRATIONS = "edits.json", "demonstrations.jsonl"


@dataclass(frozen=True)
class Kept:
    """A proposal that beat no edit, as `edits.json` has it."""

    step: int
    task: str
    """That of the episode which the curator read."""
    edits: tuple[Edit, ...]
    evidence: Evidence


def kept_in(folder: Path) -> list[Kept]:
    """Those of the search whose library is in `folder`, in order."""
    stored = read_stored(folder / EDITS, FORMAT, missing_ok=True)
    return TypeAdapter(list[Kept]).validate_python(stored.get("kept", []))


@dataclass
class Improve(Retrieving, OfflineMethod):
    proposals: PositiveInt = 3
    """Edits that the curator proposes for each episode."""
    probes: PositiveInt = 16
    """The most tasks on which one edit is tried. Most edits are dropped after the first two."""
    pool: PositiveInt = 500
    """Training and validation tasks, among which an edit's probes are found."""
    steps: PositiveInt = 100
    """The most episodes that the curator reads."""

    roles: ClassVar = ("curator",)
    needs_play: ClassVar = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._indexed: list[Skill] | None = None
        self._repo = SkillRepo()

    async def prepare(self, build: BuildContext) -> None:
        await _Search(self, build).run()

    async def recall(self, task: Task, seed: int) -> Context:
        return Context.of(await self.find_skills(self.repository(), task.text, seed))

    def repository(self) -> SkillRepo:
        """Indexed again only when `skills` has been replaced."""
        if self._indexed is not self.skills:
            self._indexed, self._repo = self.skills, SkillRepo(self.skills)
        return self._repo


class _Search:
    def __init__(self, method: Improve, build: BuildContext) -> None:
        self.method, self.build = method, build
        tasks = [*build.train, *build.val]
        self.tasks = seeds.rng(build.seed, "improve").sample(tasks, len(tasks))
        self.trials = Trials(build, self.tasks[: method.pool], method.probes)
        self.best = Candidate(SkillOS(build.kit, library=method.library, retrieval=method.retrieval))
        self.kept: list[Kept] = []
        self.demonstrations: list[str] = []
        self.spared: set[Skill] = set()
        self.steps = 0

    async def run(self) -> None:
        """Go through the tasks until the steps are used up, or until a whole pass has changed nothing."""
        await self._try_given_skills()
        while True:
            unread, kept_before = list(self.tasks), len(self.kept)
            while unread and self.steps < self.method.steps:
                task = await self._next_task(unread)
                unread.remove(task)
                await self._read(task)
            if unread:
                console.print(f"{self.build.name}: stopped by method.improve.steps={self.method.steps}")
            if unread or len(self.kept) == kept_before:
                return

    async def _try_given_skills(self) -> None:
        """Play two tasks for each skill before any is written, or new skills would hide a wrong one."""
        tasks = self.tasks[: self.method.pool]
        matched = {task: (await self.best.recall(task, self.build.seed)).skills[:1] for task in tasks}
        for skills, own in grouped(tasks, lambda task: tuple(matched[task])).items():
            for task in own[:2] if skills else ():
                context = await self.best.recall(task, self.build.seed)
                episode = await self.trials.episode(task, context)
                if episode and episode.played and not won(episode) and context.skills:
                    await self._retire(replace(episode, outcome=None), Verdict(False), context)
                    break

    async def _retire(self, episode: Episode, verdict: Verdict, context: Context) -> bool:
        """Try deleting a failed task's best match. Curators seldom propose that, and it costs no reply.

        Each skill is tried once, since a good one would otherwise lose by chance in the end.
        """
        if context.skills[0] in self.spared:
            return False
        self.spared.add(context.skills[0])
        library = self.best.library.fork()
        call = format_call("delete_skill", {"skill_name": context.skills[0].name})
        without = Candidate(library, tuple(edit for edit in library.repo.apply(call) if edit.ok), call)
        return await self._keep_best([without], episode, verdict, context)

    async def _next_task(self, unread: list[Task]) -> Task:
        """A task that has failed as a probe comes first: its episode is paid for, and has most to teach."""
        failed = await self.trials.failed_with(self.best)
        return next((task for task in unread if task in failed), unread[0])

    async def _read(self, task: Task) -> None:
        context = await self.best.recall(task, self.build.seed)
        episode = await self.trials.episode(task, context)
        if episode is None:
            return
        verdict = Verdict(won(episode))
        # A task that its skills have just won is no reason to change them.
        if verdict.success and episode.played and context.skills:
            self.best.library.count_uses(context, verdict)
        else:
            await self._step(replace(episode, outcome=None), verdict, context)

    async def _step(self, episode: Episode, verdict: Verdict, context: Context) -> None:
        """A skill that does harm goes first: new skills beside it would only hide it."""
        self.steps += 1
        if not verdict.success and context.skills and await self._retire(episode, verdict, context):
            return
        numbers = range(self.method.proposals)
        written = await together(self._proposal(episode, verdict, context, n) for n in numbers)
        has_kept = await self._keep_best(written, episode, verdict, context)
        if self.build.counts["replies"] == self.method.proposals:
            console.print(most_cost(self.build, self.method.steps))
        if not has_kept:  # a winner has counted this episode as it learnt from it
            self.best.library.count_uses(context, verdict)

    async def _keep_best(
        self, candidates: list[Candidate], episode: Episode, verdict: Verdict, context: Context
    ) -> bool:
        proposed = self._distinct(candidates)
        winner = await self.trials.best_of(proposed, self.best, episode.task)
        self.build.end_round(len(proposed), int(winner is not None))
        if winner:
            self._keep(*winner, episode, verdict, context)
        return winner is not None

    def _distinct(self, candidates: list[Candidate]) -> list[Candidate]:
        """One for each library that differs from the present one."""
        by_skills = {candidate.skills: candidate for candidate in candidates}
        return [candidate for skills, candidate in by_skills.items() if skills != self.best.skills]

    async def _proposal(self, episode: Episode, verdict: Verdict, context: Context, number: int) -> Candidate:
        library = self.best.library.fork()
        seed = seeds.derive(self.build.seed, "proposal", self.steps, number)
        lesson = await library.learn(episode, verdict, context, seed)
        self.build.counts.update(replies=1, malformed=lesson.malformed)
        limit = self.build.kit.config.library.max_tokens
        evicted = to_evict(library.repo.oldest_first(), limit, lambda skill: not skill.locked)
        for skill in evicted:
            library.forget(skill)
        edits = [*(edit for edit in lesson.edits if edit.ok), *(Edit("evicted", skill) for skill in evicted)]
        return Candidate(library, tuple(edits), lesson.reply.text if lesson.reply else "")

    def _keep(
        self, winner: Candidate, evidence: Evidence, episode: Episode, verdict: Verdict, context: Context
    ) -> None:
        before = self.best.library
        request = before.curator.request(episode, verdict, context.skills, 0, before.library_index())
        messages = [*request.messages, {"role": "assistant", "content": winner.reply}]
        self.demonstrations.append(json.dumps({"messages": messages}) + "\n")
        self.spared |= winner.skills - self.best.skills  # they have just been tried
        self.kept.append(Kept(self.steps, episode.task.text, winner.edits, evidence))
        self.build.write(DEMONSTRATIONS, "".join(self.demonstrations))
        self.build.write_json(EDITS, {"kept": list(map(asdict, self.kept))})
        self.best, self.method.skills = winner, winner.library.repo.oldest_first()
