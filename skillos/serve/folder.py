"""A folder of skills that other people edit too, and the search index that follows it."""

import asyncio
import logging
import os
import time
from dataclasses import replace
from pathlib import Path

from skillos.errors import InputError
from skillos.skills import Skill, SkillRepo
from skillos.skills.layout import skill_files
from skillos.skills.skill import slug
from skillos.skills.store import name_clash, read_skill

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0
SWEEP_SHARE = 0.1
"""The most of one core that looking for outside edits may take."""

Stamp = tuple[int, int, int] | None


class Folder:
    """The files are the truth: `repo` changes only by reading them."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.repo = SkillRepo()
        self.homes: dict[str, Path] = {}
        self.problems: dict[Path, str] = {}
        self._names: dict[Path, str] = {}
        """What each file is served as."""
        self._declared: dict[Path, str] = {}
        self._namesakes: dict[str, dict[Path, Skill]] = {}
        """The skills whose files give each name."""
        self._stamps: dict[Path, Stamp] = {}
        for file in skill_files(self.root):
            self.refresh(file)

    def current(self, name: str) -> Skill | None:
        """The skill as it is on disk at this moment."""
        if name in self.homes:
            self.refresh(self.homes[name])
        return self.repo.get(name)

    def place_for(self, name: str) -> Path:
        return self.root / name / "SKILL.md"

    def occupied(self, name: str) -> bool:
        """Whether something other than the skill of that name is where a new one would go."""
        place = self.place_for(name).parent
        is_its_own = name in self.homes and self.homes[name].parent == place
        return len(self._namesakes.get(name, ())) > 1 or (os.path.lexists(place) and not is_its_own)

    def is_namesake(self, file: Path) -> bool:
        return len(self._namesakes[self._declared[file]]) > 1

    def refresh(self, file: Path) -> None:
        stamp = _stamp(file)
        if stamp and stamp == self._stamps.get(file):
            return
        self._stamps.pop(file, None)
        known_problem = self.problems.pop(file, None)
        names = {self._declared.pop(file)} if file in self._declared else set()
        for name in names:
            del self._namesakes[name][file]
        freed = self._withdraw(file)
        if stamp:
            self._stamps[file] = stamp
            names |= self._read(file, known_problem)
        for name in names:
            self._offer(name)
        if freed and freed not in self.homes:  # a file that was refused for having this name may now have it
            self._stamps.update(dict.fromkeys(self.problems))

    async def follow(self) -> None:
        """Pick up outside edits for ever. Polling works on network drives too, where notifications do not."""
        cost = 0.0
        while True:
            await asyncio.sleep(max(SWEEP_SECONDS, cost / SWEEP_SHARE))
            changed, cost = await asyncio.to_thread(self._changed, dict(self._stamps))
            for file in changed:
                self.refresh(file)
                await asyncio.sleep(0)

    def _changed(self, known: dict[Path, Stamp]) -> tuple[list[Path], float]:
        """The files that look different, those that are gone first so that a moved skill keeps its name."""
        started = time.thread_time()
        found = {file: _stamp(file) for file in skill_files(self.root)} if self.root.is_dir() else {}
        changed = [*known.keys() - found.keys(), *(file for file in found if found[file] != known.get(file))]
        return changed, time.thread_time() - started

    def _read(self, file: Path, known_problem: str | None) -> set[str]:
        try:
            skill = read_skill(file)
        except (InputError, OSError) as error:  # it may vanish as we look
            self._skip(file, str(error), known_problem)
            return set()
        self._declared[file] = skill.name
        self._namesakes.setdefault(skill.name, {})[file] = skill
        return {skill.name}

    def _offer(self, name: str) -> None:
        """Skills that share a name are all served, each under its path, such as `payments-deploy`."""
        namesakes = self._namesakes[name]
        for file in namesakes:
            self._withdraw(file)
        for file, skill in sorted(namesakes.items()):
            known_problem = self.problems.pop(file, None)
            if len(namesakes) > 1:
                skill = replace(skill, name=slug(str(file.parent.relative_to(self.root))) or name)
            if skill.name in self.homes:
                self._skip(file, str(name_clash(file, skill.name, self.homes[skill.name])), known_problem)
            else:
                self.repo.change(None, skill)
                self.homes[skill.name], self._names[file] = file, skill.name

    def _withdraw(self, file: Path) -> str | None:
        if name := self._names.pop(file, None):
            self.repo.change(self.repo[name], None)
            del self.homes[name]
        return name

    def _skip(self, file: Path, problem: str, known_problem: str | None) -> None:
        self.problems[file] = problem
        if problem != known_problem:
            log.warning("skipped %s", problem)


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
