import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from skillos.envs import Task
from skillos.errors import Fault, InputError, Stopped
from skillos.grouping.annotate import Annotator
from tests.helpers import Scripted, models

SAMPLE = Path(__file__).parents[1] / "samples" / "annotations.jsonl"
LISTS = {
    "topics": ["algebra"],
    "skills": ["factoring"],
    "concepts": ["roots"],
    "strategies": [],
    "pitfalls": [],
}
GOOD = json.dumps(LISTS)
TASKS = [Task(str(n), f"problem {n}.") for n in range(200)]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "annotations.jsonl"


def annotator(cache, model, name="m"):
    return Annotator(models({"annotator": {"model": name, "concurrency": 4}}, annotator=model), cache)


async def test_phrases_are_tidied_and_the_schema_is_sent(cache):
    skills = ["  Factoring ", "factoring", "", "find the two roots of this equation", "Long\nDivision"]
    model = Scripted(f"Here it is:\n```json\n{json.dumps(LISTS | {'skills': skills})}\n```")
    [attributes] = (await annotator(cache, model).annotate(TASKS[:1])).values()
    assert attributes.skills == ["factoring", "long division"]
    assert set(model.requests[0].schema["required"]) == set(LISTS)


@pytest.mark.parametrize("bad", ["no", '{"topics": ["a"]}', json.dumps(LISTS | {"skills": []})])
async def test_an_answer_off_the_schema_is_asked_again_then_counted(cache, bad):
    first = annotator(cache, Scripted([bad, GOOD, bad, bad]))
    assert list(await first.annotate(TASKS[:2])) == TASKS[:1]
    assert +first.counts == {"annotated": 1, "malformed": 1}


async def test_nothing_is_asked_twice_unless_the_model_or_the_text_changes(cache):
    model = Scripted(GOOD)
    await annotator(cache, model).annotate([*TASKS[:3], Task("copy", TASKS[0].text)])
    assert len(model.requests) == 3
    found = await annotator(cache, model).annotate([Task("moved", TASKS[1].text), Task("0", "edited")])
    assert (len(found), len(model.requests)) == (2, 4)
    await annotator(cache, model, "another").annotate(TASKS[:3])
    assert len(model.requests) == 7


async def test_an_outage_stops_early_and_the_next_run_asks_only_for_the_rest(cache):
    failing = Scripted([GOOD] * 60 + [Fault("no answer")] * 140)
    with pytest.raises(Stopped, match="no answer"):
        await annotator(cache, failing).annotate(TASKS)
    assert len(failing.requests) < 100
    with cache.open("a") as file:
        file.write('{"format": 1, "key": "cut sh')
    model = Scripted(GOOD)
    assert len(await annotator(cache, model).annotate(TASKS)) == 200
    assert len(model.requests) == 140
    assert len([json.loads(line) for line in cache.read_text().splitlines()]) == 200


async def test_a_model_that_never_keeps_to_the_schema_is_given_up_early(cache):
    model = Scripted("no")
    with pytest.raises(InputError, match=r"grouping\.by=embedding"):
        await annotator(cache, model).annotate(TASKS)
    assert len(model.requests) < 120


async def test_a_stored_cache_is_read(cache):
    shutil.copy(SAMPLE, cache)
    [attributes] = (await annotator(cache, Scripted([])).annotate(TASKS[:1])).values()
    assert attributes.model_dump() == LISTS


@pytest.mark.parametrize("line", ['{"label": "mine"}', "[]", '{"format": 1, "key": "k", "attributes": {}}'])
async def test_another_file_of_that_name_is_left_alone(cache, line):
    cache.write_text(f"{line}\nlast")
    with pytest.raises(InputError, match=r"annotations\.jsonl( is not a cache|, line 1)"):
        await annotator(cache, Scripted(GOOD)).annotate(TASKS)
    assert cache.read_text() == f"{line}\nlast"


async def test_two_processes_do_not_pay_for_the_same_answers(cache):
    with FileLock(cache.with_name(f".{cache.name}.lock")), pytest.raises(InputError, match="another process"):
        await annotator(cache, Scripted(GOOD)).annotate(TASKS)
