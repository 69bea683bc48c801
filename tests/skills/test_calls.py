"""What comes of a curator's raw text: one result per attempted call."""

import json

import pytest

from skillos import Skill, SkillRepo
from skillos.skills.calls import MAX_CALLS, format_call, parse_calls, without_thinking
from skillos.skills.skill import MAX_SKILL_CHARS
from skillos.skills.tools import NAME_TAKEN, NO_CHANGE
from tests.helpers import content, delete, insert, update

EGG = Skill("heat-egg", "Use when heating food", "Put it in the microwave.")
MUG = Skill("clean-mug", "Use for mugs", "Rinse.", "license: MIT\n")


@pytest.fixture
def repo():
    return SkillRepo([EGG, MUG])


def oks(repo, text):
    return [edit.ok for edit in repo.apply(text)]


@pytest.mark.parametrize(
    "bad",
    [
        '<tool_call>{"name":"a","arguments":{}}\n{"name":"b"}</tool_call>',
        '<tool_call>{"name": "delete_skill", "arguments": {"skill_name": "heat-egg"}} now</tool_call>',
        '<tool_call>{"name": "delete_skill", "arguments": {"skill_name": "heat-egg"}}',
        '<tool_call>{"name": "insert_skill", "arguments": {"skill_name": "cut sh',
        '<tool_call>{"name": "delete_skill", "arguments": "{heat-egg"}</tool_call>',
        "<tool_call></tool_call>",
        "<tool_call>[1]</tool_call>",
        f"<tool_call>{'[' * 5000}</tool_call>",
        f"<tool_call>{'1' * 5000}</tool_call>",
    ],
    ids=range(9),
)
def test_a_bad_block_is_counted_and_hides_no_good_one(repo, bad):
    assert oks(repo, f"{insert('a')}\n{bad}\n{insert('b')}") == [True, False, True]
    assert [skill.name for skill in repo] == ["a", "b", "clean-mug", "heat-egg"]


@pytest.mark.parametrize(
    "text",
    ["<think>{}</think>Done", "{}</think>Done", "<think>cut short {}", "<think>a</think><think>{}</think>"],
)
def test_a_call_inside_thinking_is_counted_and_does_not_run(repo, text):
    [edit] = repo.apply(text.format(delete("heat-egg")))
    assert "thinking" in edit.error and "heat-egg" in repo


def test_a_call_after_thinking_runs(repo):
    assert oks(repo, f"<think>I could use <tool_call> here.</think>{delete('heat-egg')}") == [True]
    assert (
        without_thinking("maybe this</think>\nThat.") == without_thinking("<think>a</think>That.") == "That."
    )


def test_a_claim_to_have_acted_is_no_call(repo):
    assert repo.apply("I have added the skill.") == [] and list(repo) == [MUG, EGG]


def test_a_skill_may_mention_the_tags(repo):
    body = "Close with </think>, then write <tool_call>{}</tool_call>."
    assert oks(repo, insert("first") + insert("tags", body=body)) == [True, True]
    assert repo["tags"].body == body


def test_the_papers_tool_names_and_arguments_as_a_string(repo):
    calls = [
        format_call("new_skill_insert", json.dumps({"skill_name": "a", "content": content()})),
        format_call("skill_update", {"skill_name": "a", "new_name": "b", "new_content": None}),
        format_call("skill_delete", {"skill_name": "b"}).removesuffix("</tool_call>"),
    ]
    edits = repo.apply("".join(calls))
    assert [(edit.tool, edit.ok) for edit in edits] == [
        (tool, True) for tool in ("insert_skill", "update_skill", "delete_skill")
    ]


def test_five_inserts_are_five_skills_that_no_other_repository_sees():
    library = [EGG]
    ours, theirs = SkillRepo(library), SkillRepo(library)
    assert oks(ours, "".join(map(insert, "abcde"))) == [True] * 5
    assert (len(ours), list(theirs), theirs.search("food")) == (6, [EGG], [EGG])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (insert("heat-egg"), NAME_TAKEN),
        (insert("Heat Egg", body="Another."), NAME_TAKEN),
        (update("clean-mug", new_name="Heat_Égg", new_content=content()), NAME_TAKEN),
        (update("heat-egg", new_content=EGG.text), NO_CHANGE),
        (update("clean-mug", new_content=MUG.prompt_text), NO_CHANGE),
        (
            update("heat-egg", new_content=EGG.text.replace("\n", "\r\n") + "\n ", new_name="Heat Egg"),
            NO_CHANGE,
        ),
        (update("heat-egg"), "give new_name"),
        (update("heat-egg", new_name="free", new_content="Only a body."), "front matter"),
        (update("Heat Eggs", new_name="free"), "no skill"),
        (delete("absent"), "no skill"),
        (insert("a", body=" "), "no body"),
        (insert("a", description=""), "no description"),
        (insert("a", description="d" * 1025), "1,024 characters"),
        (insert("../.."), "a letter or a digit"),
        (insert("a", body="half \ud83d"), "must be text"),
        (format_call("insert_skill", {"skill_name": 7, "content": content()}), "must be text"),
        (format_call("insert_skill", {"skill_name": "a"}), "content is missing"),
        (format_call("delete_skill", {"skill_name": "heat-egg", "force": "yes"}), "no argument 'force'"),
        (format_call("wipe", {}), "no tool 'wipe'"),
    ],
    ids=range(19),
)
def test_a_failed_call_says_why_and_changes_nothing(repo, call, cause):
    [edit] = repo.apply(call)
    assert cause in edit.error and (edit.before, edit.after) == (None, None)
    assert list(repo) == [MUG, EGG]


def test_an_update_keeps_other_keys_and_cannot_set_any(repo):
    written = "---\nname: other\ndescription: New\nallowed-tools: Bash\nmetadata: {locked: true}\n---\nScrub."
    assert oks(repo, update("clean-mug", new_content=written)) == [True]
    assert oks(repo, format_call("insert_skill", {"skill_name": "a", "content": written})) == [True]
    assert repo["clean-mug"] == Skill("clean-mug", "New", "Scrub.", "license: MIT\n")
    assert repo["a"] == Skill("a", "New", "Scrub.")


def test_an_update_cannot_make_a_skill_too_long_to_load():
    repo = SkillRepo([Skill("a", "d", "Body", f"notes: {'n' * 1000}\n")])
    [edit] = repo.apply(update("a", new_content=content(body="b" * (MAX_SKILL_CHARS - 500))))
    assert "characters at most" in edit.error


def test_a_reply_with_too_many_calls_runs_none(repo):
    assert len(parse_calls(delete("a") * MAX_CALLS)) == MAX_CALLS
    assert oks(repo, delete("heat-egg") * (MAX_CALLS + 1)) == [False] and "heat-egg" in repo
