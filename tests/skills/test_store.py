import os
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from skills_ref import validate

from skillos import InputError, Skill, SkillRepo
from skillos.skills.calls import format_call
from skillos.skills.skill import slug
from tests.helpers import content, delete, insert, update


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def listing(root):
    return {file.relative_to(root).as_posix() for file in root.rglob("*") if file.is_file()}


def names(repo):
    return [skill.name for skill in repo]


def edit(root, text):
    repo = SkillRepo.load(root)
    oks = [result.ok for result in repo.apply(text)]
    repo.save(root)
    return oks


def test_every_real_skill_loads_and_survives_a_save(real_data, tmp_path):
    root = real_data("skills")
    repo = SkillRepo.load(root)
    assert (len(repo), repo.problems) == (193, [])
    SkillRepo(repo).save(tmp_path)
    assert list(SkillRepo.load(tmp_path)) == list(repo)
    for file in root.rglob("SKILL.md"):
        theirs = yaml.safe_load(file.read_text().split("---\n")[1])
        ours = yaml.safe_load(repo[slug(theirs["name"])].text.split("---\n")[1])
        assert ours == theirs | {
            "name": slug(theirs["name"]),
            "description": " ".join(theirs["description"].split()),
        }


def test_other_files_survive_and_a_rename_lasts(tmp_path):
    others = {"README.md", "notes/todo.txt", "gone/mine.txt"}
    skills = ["old/SKILL.md", "gone/SKILL.md", "bare/SKILL.md", "deep/er/skill.md"]
    lay_out(tmp_path, dict.fromkeys([*others, *skills, "old/scripts/run.sh"], content()))
    changes = update("old", new_name="new") + delete("gone") + delete("bare")
    assert edit(tmp_path, changes + update("er", new_content=content(body="New."))) == [True] * 4
    assert listing(tmp_path) == others | {"new/SKILL.md", "new/scripts/run.sh", "deep/er/skill.md"}
    assert not (tmp_path / "old").exists() and not (tmp_path / "bare").exists()
    assert names(repo := SkillRepo.load(tmp_path)) == ["er", "new"] and repo["er"].body == "New."


def test_saving_leaves_alone_what_it_did_not_change(tmp_path):
    lay_out(tmp_path, {"a/SKILL.md": (by_hand := b"---\r\n# mine\r\ndescription: d\r\n---\r\nBody")})
    repo = SkillRepo.load(tmp_path)
    lay_out(tmp_path, {"later/SKILL.md": content()})
    repo.save(tmp_path)
    assert (tmp_path / "a" / "SKILL.md").read_bytes() == by_hand and (
        tmp_path / "later" / "SKILL.md"
    ).exists()


def test_saving_elsewhere_copies_the_files_beside_a_skill(tmp_path):
    lay_out(tmp_path / "from", files := {"a/SKILL.md": content(), "a/scripts/run.sh": "true"})
    SkillRepo.load(tmp_path / "from").save(tmp_path / "to")
    assert listing(tmp_path / "from") == listing(tmp_path / "to") == files.keys()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("No front matter.", "front matter"),
        ("", "front matter"),
        ("---\ndescription: 'open\n---\nBody", "not valid YAML"),
        (content("crème").encode("latin-1"), "not UTF-8"),
        (content().encode("utf-16"), "not UTF-8"),
        ("---\nname: A\ndescription: d\n---\nBody", "'a' is already used by"),
    ],
)
def test_a_broken_skill_is_named_and_kept_and_stops_no_other(tmp_path, caplog, text, cause):
    lay_out(tmp_path, {"a/SKILL.md": content(), "broken/SKILL.md": text, "z/SKILL.md": content()})
    before = (file := tmp_path / "broken" / "SKILL.md").read_bytes()
    repo = SkillRepo.load(tmp_path)
    [problem] = repo.problems
    assert names(repo) == ["a", "z"] and str(file) in problem and cause in problem and problem in caplog.text
    assert edit(tmp_path, insert("broken")) == [False] and file.read_bytes() == before


def test_links_are_followed_once_and_what_is_no_file_is_named(tmp_path):
    lay_out(tmp_path, {"root/own/SKILL.md": content(), "shared/SKILL.md": content(), "root/pipe/x": ""})
    root = tmp_path / "root"
    for link, target in {
        "again": "own",
        "linked": "../shared",
        "own/up": "..",
        "own/up2": "..",
        "me": "me",
    }.items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "pipe" / "SKILL.md")
    repo = SkillRepo.load(root)
    assert names(repo) == ["linked", "own"] and len(repo.problems) == 1 and "pipe" in repo.problems[0]


def test_a_new_skill_takes_no_files_place_and_goes_through_no_link(tmp_path):
    lay_out(tmp_path, {"root/license": "MIT", "outside/x": ""})
    (tmp_path / "root" / "docs").symlink_to(tmp_path / "outside")
    assert edit(tmp_path / "root", insert("license") + insert("docs")) == [False, False]
    with pytest.raises(InputError, match="is a file or a link"):
        SkillRepo([Skill("docs", "d", "Body")]).save(tmp_path / "root")
    with pytest.raises(InputError, match="not a skill's name"):
        SkillRepo([Skill("../outside", "d", "Body")])
    assert listing(tmp_path) == {"root/license", "outside/x"}


@pytest.mark.parametrize(
    "change", [delete("a"), update("a", new_name="b"), update("a", new_content=content("d"))]
)
@pytest.mark.parametrize("link", ["a", "a/SKILL.md"])
def test_saving_changes_nothing_through_a_link(tmp_path, link, change):
    lay_out(tmp_path, {"outside/a/SKILL.md": content()})
    (tmp_path / "root" / link).parent.mkdir(parents=True)
    (tmp_path / "root" / link).symlink_to(tmp_path / "outside" / link)
    with pytest.raises(InputError, match="is a link to"):
        edit(tmp_path / "root", insert("other") + change)
    assert (tmp_path / "outside/a/SKILL.md").read_text() == content()
    assert names(SkillRepo.load(tmp_path / "root")) == ["a"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_edit_keeps_comments_modes_and_the_teams_folder(tmp_path, end):
    text = "---\n# Ask Finance\nname: old\ndescription: >\n  A\n\n  b\n# why\nlicense: MIT  # so\n---\nOld.\n"
    lay_out(tmp_path, {"team/old/SKILL.md": text.replace("\n", end)})
    (tmp_path / "team/old/SKILL.md").chmod(0o600)
    (tmp_path / "team/old").chmod(0o700)
    assert edit(tmp_path, update("old", new_name="new", new_content=content("One", "New."))) == [True]
    expected = "---\n# Ask Finance\nname: new\ndescription: One\n# why\nlicense: MIT  # so\n---\nNew.\n"
    file = tmp_path / "team/new/SKILL.md"
    assert file.read_bytes().decode() == expected.replace("\n", end)
    assert [path.stat().st_mode & 0o777 for path in (file, file.parent)] == [0o600, 0o700]


def test_retired_vendored_and_sample_skills_are_not_live(tmp_path):
    dead = [".archive/live", ".git/x", "node_modules/p/skills/y", "live/examples/z", "live/.old"]
    lay_out(tmp_path, {f"{folder}/SKILL.md": content() for folder in [*dead, "live", "examples/kept"]})
    repo = SkillRepo.load(tmp_path)
    assert (names(repo), repo.problems) == (["kept", "live"], [])
    assert edit(tmp_path, update("live", new_name="moved")) == [True]
    assert (tmp_path / "moved/examples/z/SKILL.md").exists() and not (tmp_path / "live").exists()


def test_a_missing_folder_is_not_an_empty_repository(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        SkillRepo.load(tmp_path / "absent")


def pieces(*awkward, most):
    return st.lists(st.sampled_from(awkward) | st.text(max_size=3), min_size=1, max_size=most).map("".join)


NAME = st.sampled_from(["a", "A", "b", "a b"]) | pieces(
    "..", "/", "\\", "a", "-", "\0", "~", "É", "x" * 70, most=5
)
LINE = pieces(
    "---", "--", "...", ": ", " #", "'", '"', "\\", "\r", "\n ", "\x85", "\ufeff", "&a ", "w", most=5
)
CONTENT = st.builds(content, LINE, LINE) | st.builds(content, st.just("d"), LINE) | LINE
CALL = st.one_of(
    st.builds(
        lambda name, text: format_call("insert_skill", {"skill_name": name, "content": text}), NAME, CONTENT
    ),
    st.builds(insert, NAME),
    st.builds(update, st.sampled_from("ab"), new_name=st.none() | NAME, new_content=st.none() | CONTENT),
    st.builds(delete, NAME),
)
NOISE = st.sampled_from(["<think>", "</think>", "<tool_call>", "</tool_call>"]) | st.text(max_size=9)
CUT = st.builds(lambda call, end: call[:end], CALL, st.integers(0, 120))


@settings(max_examples=120)
@given(st.lists(st.lists(st.one_of(CALL, CALL, CUT, NOISE), max_size=5).map("".join), max_size=3))
def test_any_text_leaves_a_valid_repository_inside_its_folder(replies):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "deep", "root")
        expected = {name: Skill(name, "First", "Body") for name in "ab"}
        repo = SkillRepo(expected.values())
        for reply in ["", *replies]:
            for result in filter(lambda result: result.ok, repo.apply(reply)):
                if result.before:
                    assert expected.pop(result.before.name) == result.before
                if result.after:
                    assert expected.setdefault(result.after.name, result.after) is result.after
            repo.save(root)
        assert {skill.name: skill for skill in repo} == expected
        assert list(SkillRepo.load(root)) == list(repo)
        assert listing(Path(folder)) == {f"deep/root/{name}/SKILL.md" for name in expected}
        assert [validate(root / name) for name in expected] == [[]] * len(expected)


@given(st.text())
def test_a_name_on_disk_is_always_one_that_the_repository_takes(name):
    assert slug(slug(name)) == slug(name) and not set(slug(name)) & set("/\\.\0")
