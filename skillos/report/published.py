"""The SkillOS paper's figures (arXiv 2605.06614), to stand beside ours."""

from typing import Any

from skillos.report.view import View

METHODS = ("No memory", "ReasoningBank", "MemP", "SkillOS, untrained", "SkillOS, Gemini curator", "SkillOS")
EXECUTORS = ("Qwen3-8B", "Qwen3-32B", "Gemini-2.5-Pro")
SUCCESS = {
    "alfworld": (
        (47.9, 55.7, 49.7, 53.1, 50.7, 61.2),
        (54.5, 61.4, 55.7, 59.8, 63.6, 68.6),
        (66.4, 71.4, 74.3, 70.7, 79.3, 80.2),
    ),
    "webshop": (
        (9.8, 11.4, 12.0, 13.6, 13.2, 16.5),
        (12.2, 11.2, 10.1, 12.3, 13.2, 16.5),
        (38.4, 40.2, 39.8, 39.6, 41.0, 41.3),
    ),
    "aime24": (
        (76.0, 75.4, 75.6, 75.6, 73.3, 80.0),
        (81.4, 81.1, 82.2, 80.0, 77.8, 85.6),
        (85.6, 85.6, 83.3, 87.8, 90.0, 92.2),
    ),
    "aime25": (
        (71.1, 73.2, 71.1, 71.9, 71.3, 76.7),
        (72.2, 75.6, 76.7, 75.6, 74.4, 81.1),
        (80.0, 84.4, 76.7, 83.3, 85.6, 86.7),
    ),
    "gpqa": (
        (61.8, 60.3, 60.6, 59.3, 57.6, 64.6),
        (68.4, 66.9, 66.5, 67.7, 66.2, 72.4),
        (79.9, 80.4, 81.8, 82.8, 80.7, 86.8),
    ),
}
"""In percent, for each executor and then each method."""


def section(view: View) -> dict[str, Any] | None:
    envs = dict.fromkeys(row.env for row in view.summary.results if row.env in SUCCESS)
    lines = {
        env: [(name, *rates) for name, rates in zip(EXECUTORS, SUCCESS[env], strict=True)] for env in envs
    }
    return {"header": ("Executor", *METHODS), "envs": lines} if lines else None
