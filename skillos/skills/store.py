"""Skills on disk, in folders that also hold other people's files."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Collection
from pathlib import Path

from skillos.errors import InputError
from skillos.files import read_text, write_text
from skillos.skills.skill import MAX_SKILL_CHARS, Skill, slug


def is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"


def skill_files(root: Path) -> list[Path]:
    """Agents share skills by symbolic links, so those are followed: last, and to each folder once."""
    if not root.is_dir():
        raise InputError(f"there is no folder {root}")
    found, visited, waiting = [], set(), deque([str(root)])
    while waiting:
        with contextlib.suppress(OSError):  # a folder may vanish as we look, or be closed to us
            status = os.stat(folder := waiting.popleft())  # noqa: PTH116
            if (status.st_dev, status.st_ino) in visited:
                continue
            visited.add((status.st_dev, status.st_ino))
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
                    waiting.append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    waiting.appendleft(entry.path)
                elif is_skill_file(entry.name):
                    found.append(entry.path)
    return [Path(file) for file in sorted(found)]


def read_skill(file: Path) -> Skill:
    if not file.is_file():
        raise InputError(f"{file} is not a regular file, or is a link to none")
    text = read_text(file, MAX_SKILL_CHARS)
    try:
        return Skill.parse(text, file.parent.name)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def name_clash(file: Path, name: str, owner: Path) -> InputError:
    return InputError(f"{file}: the name '{name}' is already used by {owner}")


def bring_companions(old: Path, new: Path, move: bool) -> None:
    """Take along the scripts and notes beside a skill, but not other skills."""
    for path in list(old.parent.glob("*")):
        target = new.parent / path.name
        holds_skill = is_skill_file(path.name) or (path.is_dir() and skill_files(path))
        if holds_skill or target.exists() or new.is_relative_to(path):
            continue
        new.parent.mkdir(exist_ok=True)
        if move:
            path.rename(target)
        elif path.is_dir():
            shutil.copytree(path, target, symlinks=True)
        else:
            shutil.copy2(path, target, follow_symlinks=False)


def remove_skill(file: Path, root: Path) -> None:
    file.unlink(missing_ok=True)
    if file.parent != root:
        with contextlib.suppress(OSError):  # the folder stays if anything else is in it
            file.parent.rmdir()


def _in_the_way(place: Path) -> bool:
    """A new skill cannot go where a file is, nor through a link, which may lead anywhere."""
    return place.is_symlink() or place.is_file()


class Store:
    """Remembers which files a repository has read or written, so that saving touches no others."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.reserved: set[str] = set()
        """Names that a new skill must not take: of files, links, and broken or differently named skills."""
        self._seen: dict[Path, Skill] = {}
        self._homes: dict[str, Path] = {}

    def load(self, root: Path) -> list[Skill]:
        for file in skill_files(root.resolve()):
            try:
                self._admit(file, read_skill(file))
            except InputError as error:
                self.problems.append(str(error))
            if file not in self._seen or self._seen[file].name != file.parent.name:
                self.reserved.add(slug(file.parent.name))
        self.reserved.update(place.name for place in root.iterdir() if _in_the_way(place))
        return list(self._seen.values())

    def follow(self, old_name: str, new_name: str | None) -> None:
        """Note a rename, so that the files beside the skill go with it, or a deletion."""
        if (home := self._homes.pop(old_name, None)) and new_name:
            self._homes[new_name] = home

    def save(self, root: Path, skills: Collection[Skill]) -> None:
        root = root.resolve()
        root.mkdir(parents=True, exist_ok=True)
        ours = {skill.name: file for file, skill in self._seen.items() if file.is_relative_to(root)}
        files = {skill.name: ours.get(skill.name) or root / skill.name / "SKILL.md" for skill in skills}
        for name in files.keys() - ours.keys():
            if _in_the_way(root / name):
                raise InputError(f"cannot save the skill '{name}': {root / name} is a file or a link")
        for skill in skills:
            file, home = files[skill.name], self._homes.get(skill.name)
            if home and home != file:
                bring_companions(home, file, move=home.parent.is_relative_to(root))
            if self._seen.get(file) != skill or not file.exists():
                write_text(file, skill.text)
            self._seen[file], self._homes[skill.name] = skill, file
        for file in set(ours.values()) - set(files.values()):
            del self._seen[file]
            remove_skill(file, root)

    def _admit(self, file: Path, skill: Skill) -> None:
        if skill.name in self._homes:
            raise name_clash(file, skill.name, self._homes[skill.name])
        self._seen[file], self._homes[skill.name] = skill, file
