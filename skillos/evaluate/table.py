"""The result table: for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillos.evaluate.compare import CONTROL
from skillos.evaluate.figures import grouped
from skillos.progress import console

Row = Mapping[str, Any]

HEADER = (
    *("Method", "Success %", "95% interval", "Gain", "Interval", "p", "Detectable"),
    *("Tasks", "Missing", "Malformed %"),
)
NOTES = [
    "Gain is in points over none on the same tasks. * marks p < 0.05. Its interval and p are Holm-corrected.",
    "Detectable is the smallest true gain that a run like this would find four times in five.",
]
MALFORMED = "Malformed is the share of the curator's or builder's replies that could not be used as written."
CONDITIONAL = "† From a bootstrap over tasks, so conditional on the one library that this run used."
COLUMNS = (
    *("env", "executor", "method", "step", "success", "ci_low", "ci_high", "episodes", "missing"),
    *("family_success", "score", "steps", "k", "avg_at_k", "pass_at_k", "unparsable", "malformed"),
    *(
        "tokens_per_task",
        "repo_size",
        "with_skill",
        "success_with_skill",
        "skills_retrieved",
        "skills_per_task",
    ),
)
GAIN_COLUMNS = ("difference", "ci_low", "ci_high", "p", "detectable", "pairs", "conditional")
LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "†": r"\dag{}",
}


@dataclass(frozen=True)
class Table:
    """The results of one benchmark and executor."""

    run: str
    env: str
    executor: str
    results: Sequence[Row]
    comparisons: Sequence[Row]

    @property
    def title(self) -> str:
        return _line(f"{self.run}: " * bool(self.run) + f"{self.env}, executor {self.executor}")

    @property
    def lines(self) -> list[tuple[str, Row, Row]]:
        """Each line's label, result and comparison. One against a second control has no result."""
        gains = {row["method"]: row for row in self.comparisons if row["control"] == CONTROL}
        others = [row for row in self.comparisons if row["control"] != CONTROL]
        return [(row["method"], row, gains.get(row["method"], {})) for row in self.results] + [
            (f"{row['method']} over {row['control']}", {}, row) for row in others
        ]

    @property
    def cells(self) -> list[list[str]]:
        return [
            [
                _line(label),
                percent(result.get("success")),
                _interval(result, ".1f"),
                *_gain(gain),
                *(str(result.get(key, "")) for key in ("episodes", "missing")),
                percent(result.get("malformed")),
            ]
            for label, result, gain in self.lines
        ]


def tables_of(summary: Row, run: str = "") -> list[Table]:
    """`run` names the run, where tables of several stand together."""

    def place(row: Row) -> tuple[str, str]:
        return row["env"], row["executor"]

    compared = grouped(summary["comparisons"], place)
    found = grouped([*summary["results"], *summary["macro"]], place)
    return [Table(run, *key, rows, compared.get(key, [])) for key, rows in found.items()]


def notes(tables: Sequence[Table]) -> list[str]:
    rows = [row for table in tables for row in table.comparisons]
    written = any(row.get("replies") for table in tables for row in table.results)
    return (
        NOTES * bool(rows) + [MALFORMED] * written + [CONDITIONAL] * any(row["conditional"] for row in rows)
    )


def percent(share: float | None, spec: str = ".1f") -> str:
    return "" if share is None else format(100 * share, spec)


def show(tables: Sequence[Table]) -> None:
    """Padded by hand, since a rich table cuts figures short to fit a narrow terminal or a log file."""
    for table in tables:
        rows = [HEADER, *table.cells]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        console.print(f"\n{table.title}", style="bold")
        for label, *cells in rows:
            console.print("  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip())
    console.print("", *notes(tables), sep="\n")


def as_csv(tables: Sequence[Table]) -> str:
    """One line per method, in full precision, with shares from 0 to 1."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["run", *COLUMNS, *(f"gain_{key}" for key in GAIN_COLUMNS)])
    for table in tables:
        for _, result, gain in table.lines[: len(table.results)]:
            cells = [table.run, *map(result.get, COLUMNS), *map(gain.get, GAIN_COLUMNS)]
            writer.writerow(map(_inert, cells))
    return text.getvalue()


def as_markdown(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", text)

    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    rule = "|---|" + "--:|" * (len(HEADER) - 1)
    blocks = [
        "\n".join([f"**{escaped(table.title)}**\n", row(HEADER), rule, *map(row, table.cells)])
        for table in tables
    ]
    return "\n\n".join([*blocks, *map(escaped, notes(tables))]) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    """A `tabular` for the booktabs package."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def row(cells: Iterable[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    lines = [rf"\begin{{tabular}}{{l{'r' * (len(HEADER) - 1)}}}", r"\toprule", row(HEADER)]
    for table in tables:
        title = rf"\multicolumn{{{len(HEADER)}}}{{l}}{{\textit{{{escaped(table.title)}}}}} \\"
        lines += [r"\midrule", title, *map(row, table.cells)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", *(f"% {note}" for note in notes(tables)), ""])


FORMATS = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}


def _gain(gain: Row) -> list[str]:
    if not gain:
        return [""] * 4
    return [
        percent(gain["difference"], "+.1f") + "*" * gain["significant"] + "†" * gain["conditional"],
        _interval(gain, "+.1f"),
        f"{gain['p']:.3f}" if gain["p"] >= 0.001 else "<0.001",
        percent(gain["detectable"]) or ">100",
    ]


def _interval(row: Row, spec: str) -> str:
    low, high = (percent(row.get(end), spec) for end in ("ci_low", "ci_high"))
    return low and f"{low} to {high}"


def _line(text: str) -> str:
    """One line with no control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in text)


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", _line(value)) if isinstance(value, str) else value
