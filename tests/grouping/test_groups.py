import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from skillos.config.grouping import Grouping
from skillos.envs import Task
from skillos.errors import InputError
from skillos.grouping import Groups

SAMPLE = Path(__file__).parents[1] / "samples" / "groups.json"
TASKS = [Task(str(n), f"task {n}", "abc"[n % 3]) for n in range(60)]


def ids(group):
    return [task.id for task in group]


def stored(path=SAMPLE, tasks=TASKS, by="embedding", seed=0):
    return Groups(tasks, Grouping(by=by, path=path), seed)


def test_a_group_holds_distinct_tasks_of_one_family():
    groups = Groups(TASKS, Grouping(), 0)
    for number in range(50):
        assert len(set(groups[number])) == 10
        assert len({task.family for task in groups[number]}) == 1


def test_random_groups_mix_families():
    assert len({task.family for task in Groups(TASKS, Grouping(by="random", size=30), 0)[0]}) == 3


def test_the_draws_are_the_same_in_every_release():
    assert ids(Groups(TASKS, Grouping(size=3), 0)[5]) == ["9", "33", "30"]
    assert ids(Groups(TASKS, Grouping(size=3, families=2), 1)[0]) == ["50", "39", "41"]


def test_sizes_are_drawn_evenly_from_the_range():
    groups = Groups(TASKS, Grouping(min_size=5, size=12), 0)
    sizes = Counter(len(groups[number]) for number in range(800))
    assert sorted(sizes) == list(range(5, 13))
    assert min(sizes.values()) > 60


def test_sizes_out_of_order_are_refused():
    with pytest.raises(InputError, match="min_size=12 is above size=10"):
        Grouping.parse({"min_size": 12})


def test_too_few_tasks():
    with pytest.raises(InputError, match="too few training tasks"):
        Groups(TASKS, Grouping(size=21), 0)


def test_each_epoch_gives_every_stored_group_once_in_its_own_order():
    groups = stored()
    epochs = [[ids(groups[3 * epoch + n]) for n in range(3)] for epoch in range(8)]
    assert all(sorted(epoch) == [["0", "3"], ["4", "1", "7"], ["8", "2"]] for epoch in epochs)
    assert len({str(epoch) for epoch in epochs}) > 1
    assert ids(stored()[22]) == epochs[7][1]


def test_a_stored_group_may_not_hold_a_held_out_task():
    with pytest.raises(InputError, match="'7' is not a training task"):
        stored(tasks=[task for task in TASKS if task.id != "7"])


def test_a_row_added_to_the_table_does_not_pass_for_the_same_tasks():
    with pytest.raises(InputError, match="has another text now"):
        stored(tasks=[replace(task, id=str(int(task.id) - 1)) for task in TASKS])


def test_the_random_ablation_does_not_silently_train_on_the_file():
    with pytest.raises(InputError, match=r"holds groups by embedding, but grouping\.by=random"):
        stored(by="random")


def test_without_a_file_the_message_says_how_to_make_one(tmp_path):
    for path in (None, tmp_path / "absent.json"):
        with pytest.raises(InputError, match="skillos group"):
            stored(path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "groups.json"
    path.write_text(SAMPLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert stored(path)[0] == stored()[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "upgrade"),
        ({"format": "1"}, "not a whole number"),
        ({"groups": []}, "not a group file"),
        ({"groups": [{"tasks": ["0"]}]}, "at least 2"),
        ({"digests": {}}, "another text"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, message):
    path = tmp_path / "groups.json"
    path.write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(InputError, match=message):
        stored(path)


def test_a_slip_in_an_edited_file_is_named_by_its_line(tmp_path):
    (path := tmp_path / "groups.json").write_text('{\n"format": 1\n"by": "embedding"}')
    with pytest.raises(InputError, match="line 3: Expecting ','"):
        stored(path)


@pytest.mark.parametrize("text", ["", "[]", "text,category", "[" * 100_000], ids=len)
def test_another_kind_of_file_is_refused(tmp_path, text):
    (tmp_path / "other").write_text(text)
    with pytest.raises(InputError, match="not a group file"):
        stored(tmp_path / "other")
