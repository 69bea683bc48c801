"""One HTML page, with nothing outside it, for training runs, evaluations and sweeps."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from skillos.errors import InputError
from skillos.evaluate import table
from skillos.evaluate.report import attribution, curves, details, published, results, sweep, training
from skillos.evaluate.report.episodes import viewer
from skillos.evaluate.report.view import View
from skillos.files import write_text

__all__ = ["View", "write_page", "write_report"]

SECTIONS = (results, curves, training, details, attribution, published)
"""A run's sections in order. Each module's `section(view)` gives the values of the template of its name,
or None if the run has nothing for it."""

_jinja = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_jinja.filters["percent"] = table.percent


def write_report(folders: Sequence[str | Path], out: str | Path) -> list[table.Table]:
    """Write the page of these runs and sweeps, or only their tables if `out` ends in .csv, .md or .tex."""
    out = Path(out)
    if out.suffix not in (".html", *table.FORMATS):
        raise InputError(f"{out}: the name must end in .html, {', '.join(table.FORMATS)}")
    paths = list(dict.fromkeys(map(Path, folders)))
    sweeps = [sweep.Sweep(path) for path in paths if (path / sweep.FILE).exists()]
    views = [View(path) for path in paths if not (path / sweep.FILE).exists()]
    every = [*views, *(view for found in sweeps for view in found.views.values())]
    tables = [t for view in every for t in table.tables_of(view.summary, str(view.path) * (len(every) > 1))]
    if out.suffix == ".html":
        write_page(views, out, sweeps)
    else:
        write_text(out, table.FORMATS[out.suffix](tables))
    return tables


def write_page(views: Sequence[View], out: Path, sweeps: Sequence[sweep.Sweep] = ()) -> None:
    def rendered(name: str, values: dict | None) -> list[tuple[str, str]]:
        return [(name, _jinja.get_template(f"{name}.html").render(values))] if values else []

    runs = [
        (view, [part for m in SECTIONS for part in rendered(m.__name__.rpartition(".")[2], m.section(view))])
        for view in views
    ]
    paths = [found.path for found in sweeps] + [view.path for view in views]
    page = _jinja.get_template("page.html").render(
        title=", ".join(path.resolve().name for path in paths),
        sweeps=sweeps,
        overlay=training.overlay({str(view.path): view for view in views}) if len(views) > 1 else [],
        runs=runs,
        viewer=viewer(views),
    )
    write_text(out, page.encode(errors="replace").decode())  # a model may write half of a surrogate pair
