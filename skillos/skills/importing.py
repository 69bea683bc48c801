"""`skillos skills import`: a published library as skills. It is Markdown, a playbook of bullets, or JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from skillos.core.files import read_text
from skillos.errors import InputError
from skillos.skills.repo import SkillRepo
from skillos.skills.skill import MAX_NAME_CHARS, Skill, portable_name

MAX_FILE_CHARS = 20_000_000
DESCRIPTION_CHARS = 300
TITLE_FIELDS = ("title", "name", "skill_name")

_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_PURPOSE = re.compile(r"^(?:- )?(?:when[\s_]to[\s_](?:apply|use)|description): *(.+)", re.I | re.M)
_PROSE = re.compile(r"^(?!#)(?:[-*] +)?(?:\[[\w-]+\] *)?(.*[^\W\d_].*)", re.M)
"""A line with words, less the bullet or the id that starts it."""


@dataclass(frozen=True)
class Section:
    headings: tuple[str, ...]
    """Its own comes last, after those that it stands under."""
    text: str
    """With its own heading."""


def import_library(file: Path, folder: Path, split: bool = False) -> list[Skill]:
    """Add the file's skills to the folder. If one would replace another skill, none is added."""
    skills = read_library(file, split)
    repo = SkillRepo.load(folder) if folder.exists() else SkillRepo()
    for skill in skills:
        if repo.get(skill.name) == skill:
            continue
        if repo.taken(skill.name):
            raise InputError(f"{folder} has another skill named '{skill.name}'; rename {file}, or that skill")
        repo.change(None, skill)
    repo.save(folder)
    return skills


def read_library(file: Path, split: bool = False) -> list[Skill]:
    """One skill, or with `split` one for each heading or JSON entry. Every name starts with the file's."""
    text = read_text(file, MAX_FILE_CHARS)
    is_json = file.suffix.lower() in (".json", ".jsonl")
    sections = list(_json_sections(file, text) if is_json else _markdown_sections(text))
    if not any(section.text.strip() for section in sections):
        raise InputError(f"{file} is empty")
    names: set[str] = set()
    try:
        if split:
            parts = _with_bodies(sections)
            return [Skill.create(_name(file, each, names), _description(each), each.text) for each in parts]
        contents = ", ".join(each.headings[-1] for each in sections if each.headings)
        about = f"{file.stem}: {contents}" if contents else _description(sections[0])
        return [Skill.create(file.stem, _shortened(about), "".join(each.text for each in sections))]
    except InputError as error:
        raise InputError(f"{file}: {error}" + ("" if split else "; try split=true")) from None


def _markdown_sections(text: str) -> Iterator[Section]:
    above: dict[int, str] = {}
    lines: list[str] = []
    fence = ""
    for line in text.splitlines(keepends=True):
        if mark := _FENCE.match(line):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        elif not fence and (heading := _HEADING.match(line)):
            yield Section(tuple(above.values()), "".join(lines))
            level, lines = len(heading[1]), []
            above = {n: title for n, title in above.items() if n < level} | {
                level: heading[2].rstrip("#: \t")
            }
        lines.append(line)
    yield Section(tuple(above.values()), "".join(lines))


def _json_sections(file: Path, text: str) -> list[Section]:
    documents = text.split("\n") if file.suffix.lower() == ".jsonl" else [text]
    try:  # numbers stay as they were typed
        values = [json.loads(each, parse_float=str) for each in documents if each.strip()]
        json.dumps(values, ensure_ascii=False).encode()
        return list(_entries(values if len(documents) > 1 or not values else values[0], ()))
    except UnicodeEncodeError:
        raise InputError(f"{file} holds half of a character, as a cut emoji does") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None


def _entries(value: Any, headings: tuple[str, ...]) -> Iterator[Section]:
    """An object with fields of its own is an entry. A list of objects, or an object of such, is a chapter."""
    fields = _fields(value)
    has_list = any(isinstance(each, list) and _is_nested(each) for each in fields.values())
    is_entry = (
        isinstance(value, dict) and headings and not has_list and not all(map(_is_nested, value.values()))
    )
    own = {key: each for key, each in fields.items() if is_entry or not _is_nested(each)}
    title = f"{'#' * min(len(headings), 6)} {headings[-1]}\n" if headings else ""
    lines = (f"- {key}: {_plain(each)}\n" for key, each in own.items())
    yield Section(headings, "".join([title, *lines, "\n"]))
    for key, each in fields.items():
        if key not in own:
            yield from _entries(each, (*headings, _title(each, key) if isinstance(value, list) else key))


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {str(number): each for number, each in enumerate(value if isinstance(value, list) else [value], 1)}


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict) for v in value))


def _title(entry: Any, number: str) -> str:
    fields = _fields(entry)
    keys = (key for key in (*TITLE_FIELDS, *(key for key in fields if key.endswith("id"))) if fields.get(key))
    return " ".join(str(next((fields[key] for key in keys), number)).split())


def _plain(value: Any) -> str:
    if isinstance(value, list) and value:
        return "".join(f"\n  - {_plain(each)}" for each in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _with_bodies(sections: Sequence[Section]) -> list[Section]:
    """A heading with nothing under it is no skill, so it joins the next section, or at the end the last."""
    parts, waiting = [], ""
    for section in sections:
        waiting += section.text
        if (section.text.partition("\n")[2] if section.headings else section.text).strip():
            parts.append(replace(section, text=waiting))
            waiting = ""
    last = parts.pop() if parts else Section((), "")
    return [*parts, replace(last, text=last.text + waiting)]


def _name(file: Path, section: Section, taken: set[str]) -> str:
    """Adds the name to `taken`."""
    name = portable_name(" ".join([file.stem, *section.headings[-1:]]))
    if name in taken:
        stem = name[: MAX_NAME_CHARS - 7].rstrip("-")
        name = next(numbered for n in count(2) if (numbered := f"{stem}-{n}") not in taken)
    taken.add(name)
    return name


def _description(section: Section) -> str:
    """Its headings, and then its stated purpose or else its first words."""
    words = _PURPOSE.search(section.text) or _PROSE.search(section.text)
    topic = ", ".join(section.headings).replace("_", " ")
    return _shortened(": ".join(filter(None, [topic, words and words[1]])) or section.text)


def _shortened(text: str) -> str:
    return text if len(text) <= DESCRIPTION_CHARS else text[:DESCRIPTION_CHARS].rsplit(" ", 1)[0] + "…"
