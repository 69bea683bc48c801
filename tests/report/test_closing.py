from skillos.config import Config
from skillos.report.closing import closing
from skillos.skills import Edit, Skill
from skillos.stream.method import Lesson
from skillos.stream.records import Entry
from tests.evaluate.world import record


def wrote(method, position, body):
    lesson = Lesson((Edit("insert_skill", after=Skill("a", "d", body)),))
    return Entry(
        "test", method, "routing", "m", 0, record(position, True, text=f"Task {position}", lesson=lesson)
    )


def test_it_shows_the_first_task_on_which_training_changed_the_skill_and_a_command():
    entries = [
        wrote(row, n, body)
        for row, bodies in {"untrained": "abc", "trained": "axy"}.items()
        for n, body in enumerate(bodies)
    ]
    text = "\n".join(closing(entries, Config(), "runs/a run"))
    assert "Task 1" in text and "Before GRPO: b\n  After:       x" in text
    assert text.endswith("skillos serve 'curator=runs/a run' repo=skills")
