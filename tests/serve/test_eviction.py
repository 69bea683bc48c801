"""`library.max_tokens` in a served folder."""

import pytest

from tests.helpers import content, delete, insert, update
from tests.serve.support import write

BODY = "word " * 72
"""With its front matter a skill takes a little over 100 tokens."""


def names(folder):
    return sorted(file.parent.name for file in folder.glob("*/SKILL.md"))


async def test_the_oldest_skill_goes_to_the_history_and_can_be_brought_back(served, run, tmp_path):
    script = [
        insert("a", body=BODY),
        insert("b", body=BODY),
        update("a", new_content=content(body=f"{BODY}!")),
    ]
    server = served([*script, insert("c", body=BODY)], library={"max_tokens": 250})
    for _ in range(4):
        await server.tell(recall_id="r1.a")
    assert names(tmp_path) == ["a", "c"] and "b  (over library.max_tokens)" in run("skills", "log", tmp_path)
    (await server.http.post("/v1/edits/5/revert")).raise_for_status()
    await server.curation.step()
    assert names(tmp_path) == ["b", "c"]


async def test_what_a_person_wrote_edited_or_locked_is_never_evicted(served, tmp_path):
    write(tmp_path, "by-hand", content(body=BODY))
    first = update("by-hand", new_content=content(body=f"{BODY}!"))
    first += "".join(insert(name, body=BODY) for name in ("edited", "locked", "plain"))
    server = served(first)
    await server.tell(recall_id="r1.by-hand")
    server.stop()
    write(tmp_path, "edited", content(body=f"{BODY} Mine."))
    write(tmp_path, "locked", f'---\ndescription: d\nmetadata: {{locked: "true"}}\n---\n{BODY}')
    server = served(
        update("edited", new_content=content(body=f"{BODY} Mine too.")), library={"max_tokens": 50}
    )
    assert (await server.tell(recall_id="r1.edited"))["edits"][0]["ok"]
    assert names(tmp_path) == ["by-hand", "edited", "locked"]


@pytest.mark.parametrize(("limit", "merged"), [(1000, True), (None, False)])
async def test_under_a_limit_the_curator_may_rewrite_its_own_unread_skill(served, tmp_path, limit, merged):
    by_hand = write(tmp_path, "by-hand", content("Use for taxes", "Add up."))
    rewrites = [update(name, new_content=content(body="Merged.")) for name in ("mine", "by-hand")]
    server = served([insert("mine", "Use for tyres"), "".join(rewrites)], library={"max_tokens": limit})
    await server.tell()
    assert [edit["ok"] for edit in (await server.tell())["edits"]] == [merged, False]
    assert ("Merged." in (tmp_path / "mine/SKILL.md").read_text()) == merged
    assert "Add up." in by_hand.read_text()


async def test_the_curator_sees_every_skills_uses_and_may_retire_its_own_unread(served, tmp_path):
    write(tmp_path, "by-hand")
    script = [insert("mine"), "Nothing.", delete("mine") + delete("by-hand")]
    server = served(script, library={"max_tokens": 1000})
    await server.tell("taxes")
    await server.tell(recall_id="r1.mine", success=False)
    edits = (await server.tell("taxes"))["edits"]
    assert (
        "used in 1 tasks, of which 0 succeeded"
        in server.curator.prompts[-1].partition("- mine")[2].split("\n")[0]
    )
    assert [edit["ok"] for edit in edits] == [True, False] and "- by-hand" in server.curator.prompts[-1]
