"""The math grader against GSM8K's graded model answers, and on DeepMath's answers against themselves.

python scripts/bench_grader.py GSM8K_SOLUTIONS.jsonl DEEPMATH_TABLE [--every 1]
"""

import argparse
import asyncio
import json
import tempfile
from collections import Counter
from pathlib import Path

from skillos.envs import make
from skillos.errors import Fault
from skillos.files import Log
from skillos.tables import read_table

Case = tuple[str, str, bool]
"""A reference, an answer, and whether the answer is right."""


def gsm8k_cases(path: Path) -> list[Case]:
    def last_line(solution: str) -> str:
        return solution.strip().splitlines()[-1].removeprefix("A:").strip()

    return [
        (last_line(row["ground_truth"]), last_line(graded["solution"]), graded["is_correct"])
        for row in Log(path)
        for graded in row.values()
        if isinstance(graded, dict)
    ]


def deepmath_cases(path: Path) -> list[Case]:
    return [(row["answer"], row["answer"], True) for row in read_table(path, {"answer": ["final_answer"]})]


async def agreement(cases: list[Case]) -> dict[str, float]:
    """Through the environment, as an episode is graded. A time-out counts as a disagreement."""
    distinct, counts = Counter(cases), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        table = Log(Path(folder) / "cases.jsonl")
        table.append({"question": "?", "answer": reference} for reference, _, _ in distinct)
        async with make("math", path=table.path) as env:
            for task, ((_, answer, right), times) in zip(env.tasks("all"), distinct.items(), strict=True):
                async with env.open(task) as game:
                    try:
                        counts["agreed"] += times * (
                            (await game.step(f"\\boxed{{{answer}}}")).success == right
                        )
                    except Fault:
                        counts["faults"] += times
    return {"answers": len(cases), "agreement": counts["agreed"] / len(cases), "faults": counts["faults"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gsm8k", type=Path)
    parser.add_argument("deepmath", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every nth answer")
    args = parser.parse_args()
    sets = {"gsm8k": gsm8k_cases(args.gsm8k), "deepmath": deepmath_cases(args.deepmath)}
    print(json.dumps({name: asyncio.run(agreement(cases[:: args.every])) for name, cases in sets.items()}))
