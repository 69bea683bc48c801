"""The result table: for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
REPLAY_HEADER = (
    *("Method", "Replay", "95% interval", "Gain", "Interval"),
    *("Agreement %", "95% interval", "Gain", "Interval", "Words", "Tasks"),
)
REPLAY = (
    "Replay is the executor's log-probability of a known solution in nats per action, and agreement the share"
    " of its steps that the executor would choose. Both are proxies, not success. Gains are over none, and *"
    " marks a Holm-corrected p < 0.05. Words is the length of a recalled skill's body."
)
UNPLAYED = (
    "No game was played: each method read walkthroughs or logged episodes in place of the executor's own."
)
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
PROXY_COLUMNS = tuple(
    f"{name}{end}" for name in ("replay", "agreement") for end in ("", "_ci_low", "_ci_high")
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


class Grid(NamedTuple):
    """A table as text."""

    title: str
    header: Sequence[str]
    cells: list[list[str]]


@dataclass(frozen=True)
class Table:
    """The results of one benchmark and executor."""

    run: str
    env: str
    executor: str
    results: Sequence[Row]
    comparisons: Sequence[Row]
    replay_comparisons: Sequence[Row] = ()
    agreement_comparisons: Sequence[Row] = ()

    @property
    def unplayed(self) -> bool:
        return any(row["episodes"] and row["success"] is None for row in self.results)

    @property
    def grids(self) -> list[Grid]:
        success = [] if self.unplayed else [Grid(self.title, HEADER, self.cells)]
        return [*success, self.replay] if self.replay else success

    @property
    def replay(self) -> Grid | None:
        if all(row.get("replay") is None for row in self.results):
            return None
        cells = [
            [
                _line(label),
                *_proxy(result, "replay", replay, scale=1, digits=2),
                *_proxy(result, "agreement", agreement, scale=100, digits=1),
                _number(result.get("skill_words"), 1, ".1f"),
                str(result.get("episodes", "")),
            ]
            for (label, result, replay), (_, _, agreement) in zip(
                self._lines(self.replay_comparisons), self._lines(self.agreement_comparisons), strict=True
            )
        ]
        return Grid(f"{self.title}, by replay", REPLAY_HEADER, cells)

    @property
    def title(self) -> str:
        return _line(f"{self.run}: " * bool(self.run) + f"{self.env}, executor {self.executor}")

    @property
    def lines(self) -> list[tuple[str, Row, Row]]:
        return self._lines(self.comparisons)

    def _lines(self, comparisons: Sequence[Row]) -> list[tuple[str, Row, Row]]:
        """Each line's label, result and comparison. One against a further control has no result."""
        gains = {row["method"]: row for row in comparisons if row["control"] == CONTROL}
        others = [row for row in comparisons if row["control"] != CONTROL]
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

    compared = [
        grouped(summary.get(f"{kind}comparisons", ()), place) for kind in ("", "replay_", "agreement_")
    ]
    found = grouped([*summary["results"], *summary["macro"]], place)
    return [Table(run, *key, rows, *(part.get(key, []) for part in compared)) for key, rows in found.items()]


def notes(tables: Sequence[Table]) -> list[str]:
    rows = [row for table in tables for row in table.comparisons]
    proxies = [row for table in tables for row in table.replay_comparisons]
    applies = {
        **dict.fromkeys(NOTES, bool(rows)),
        MALFORMED: any(row.get("replies") for table in tables if not table.unplayed for row in table.results),
        REPLAY: any(table.replay for table in tables),
        UNPLAYED: any(table.unplayed for table in tables),
        CONDITIONAL: any(row["conditional"] for row in (*rows, *proxies)),
    }
    return [note for note in applies if applies[note]]


def percent(share: float | None, spec: str = ".1f") -> str:
    return _number(share, 100, spec)


def grids(tables: Sequence[Table]) -> list[Grid]:
    return [grid for table in tables for grid in table.grids]


def show(tables: Sequence[Table]) -> None:
    """Padded by hand, since a rich table cuts figures short to fit a narrow terminal or a log file."""
    for table in grids(tables):
        rows = [table.header, *table.cells]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        console.print(f"\n{table.title}", style="bold")
        for label, *cells in rows:
            console.print("  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip())
    console.print("", *notes(tables), sep="\n")


def as_csv(tables: Sequence[Table]) -> str:
    """One line per method, in full precision, with shares from 0 to 1."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["run", *COLUMNS, *(f"gain_{key}" for key in GAIN_COLUMNS), *PROXY_COLUMNS])
    for table in tables:
        for _, result, gain in table.lines[: len(table.results)]:
            cells = [table.run, *map(result.get, COLUMNS), *map(gain.get, GAIN_COLUMNS)]
            writer.writerow(map(_inert, [*cells, *map(result.get, PROXY_COLUMNS)]))
    return text.getvalue()


def as_markdown(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", text)

    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    def block(grid: Grid) -> str:
        rule = "|---|" + "--:|" * (len(grid.header) - 1)
        return "\n".join([f"**{escaped(grid.title)}**\n", row(grid.header), rule, *map(row, grid.cells)])

    blocks = map(block, grids(tables))
    return "\n\n".join([*blocks, *map(escaped, notes(tables))]) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    """A `tabular` for the booktabs package."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def row(cells: Iterable[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    lines = []
    for header, alike in (grouped(grids(tables), lambda grid: grid.header) or {HEADER: []}).items():
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", row(header)]
        for grid in alike:
            title = rf"\multicolumn{{{len(header)}}}{{l}}{{\textit{{{escaped(grid.title)}}}}} \\"
            lines += [r"\midrule", title, *map(row, grid.cells)]
        lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*lines, *(f"% {note}" for note in notes(tables)), ""])


FORMATS = {".csv": as_csv, ".md": as_markdown, ".tex": as_latex}


def _gain(gain: Row) -> list[str]:
    if not gain:
        return [""] * 4
    return [
        percent(gain["difference"], "+.1f") + _marks(gain),
        _interval(gain, "+.1f"),
        f"{gain['p']:.3f}" if gain["p"] >= 0.001 else "<0.001",
        percent(gain["detectable"]) or ">100",
    ]


def _proxy(result: Row, name: str, gain: Row, scale: float, digits: int) -> list[str]:
    spec = f".{digits}f"
    return [
        _number(result.get(name), scale, spec),
        _interval(result, spec, scale, f"{name}_"),
        _number(gain["difference"], scale, f"+{spec}") + _marks(gain) if gain else "",
        _interval(gain, f"+{spec}", scale),
    ]


def _marks(gain: Row) -> str:
    return ("*" if gain["significant"] else "") + ("†" if gain["conditional"] else "")


def _number(value: float | None, scale: float, spec: str) -> str:
    return "" if value is None else format(scale * value, spec)


def _interval(row: Row, spec: str, scale: float = 100, prefix: str = "") -> str:
    low, high = (_number(row.get(prefix + end), scale, spec) for end in ("ci_low", "ci_high"))
    return low and f"{low} to {high}"


def _line(text: str) -> str:
    """One line with no control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else " " for c in text)


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", _line(value)) if isinstance(value, str) else value
